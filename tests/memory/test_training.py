"""Memory with the rest of the library."""

from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest

from lightning_rl import ALH, DQN, PPO, SAC, SGEE, TD3, TRPO, EnvData, InputError, load
from lightning_rl.experiments.export import export_policy
from tests.helpers import assert_same_run, fit, tiny
from tests.masks.envs import Gated, gated_batch
from tests.test_contract import ACTIONS, OBSERVATIONS, break_move_and_resume
from tests.toy_envs import Sampled

SMALL_CNN = {"name": "cnn", "layers": [[2, 3, 3]]}


def sampled(observations, actions):
    return partial(Sampled, OBSERVATIONS[observations], ACTIONS[actions])


@pytest.mark.parametrize(
    ("kind", "settings", "env", "options"),
    [
        (PPO, {"recurrent_reward": True, "target_kl": 1.0}, partial(Gated, "obs", "Dict"), {"action_masks": True}),
        (PPO, {"encoder": SMALL_CNN}, sampled("stack", "MultiDiscrete"), {}),
        (DQN, {"n_step": 3, "buffer_size": 50}, gated_batch, {"action_masks": True, "vectorized": True}),
        (DQN, {"encoder": SMALL_CNN}, sampled("stack", "Discrete"), {}),
        (TD3, {"noise_correlation": 0.5}, sampled("tuple", "Box"), {}),
        (SAC, {"recurrent_reward": True, "encoder": SMALL_CNN}, sampled("dict", "Box"), {}),
    ],
)
@pytest.mark.usefixtures("interpreted")
def test_compiles_resumes_exactly_and_inspects(kind, settings, env, options, tmp_path, recwarn):
    make_agent = partial(tiny, kind, recurrent=4, recurrent_steps=4, compile=True, **settings)
    make_data = partial(EnvData, env, steps=80, num_envs=2, eval_every=40, eval_episodes=1, **options)
    agent = fit(make_agent(), make_data(), tmp_path / "whole")
    assert [str(each.message) for each in recwarn if "eagerly" in str(each.message)] == []
    assert all((each.traced is None) == ("encoder" in settings) for each in agent.acting.prepared.values())
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (3,)))

    policy, obs = load(tmp_path / "whole").policy(), agent.observations.space.sample()
    obs = obs | {"action_mask": np.ones_like(obs["action_mask"])} if "action_masks" in options else obs
    first = policy.inspect(obs)["value"]
    policy(obs, reward=5.0)  # a reward from before the episode is not read
    assert policy.inspect(obs)["value"] == pytest.approx(first, abs=1e-5)
    policy(obs)
    assert policy.inspect(obs)["value"] != first


def test_an_exported_policy_carries_its_memory_and_obeys_masks(tmp_path):
    agent = fit(tiny(DQN, recurrent=4), EnvData(Gated, steps=40, action_masks=True, eval_episodes=0))
    inputs, _ = export_policy(agent, tmp_path / "policy.onnx")
    assert [port.name for port in inputs] == ["obs", "action_mask", "memory"]
    session, policy = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), agent.policy()
    random, memory = np.random.default_rng(0), np.zeros((5, agent.memory_size), np.float32)
    for _ in range(3):
        obs, mask = random.random((5, 2), np.float32), random.random((5, 4)).argsort() < 2
        action, memory = session.run(None, {"obs": obs, "action_mask": mask, "memory": memory})
        assert action.tolist() == policy(obs, action_mask=mask).tolist()
        np.testing.assert_allclose(memory, policy.memory, atol=1e-5)


class Cue(gym.Env):
    """Pays for repeating, on the fourth step, the sign that only the first one showed."""

    observation_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, discrete):
        self.action_space = gym.spaces.Discrete(2) if discrete else gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.count = self.np_random.choice([-1, 1]), 0
        return np.float32([self.sign, 0]), {}

    def step(self, action):
        self.count += 1
        answer = 2 * action - 1 if np.ndim(action) == 0 else action[0]
        reward = 1 - (answer - self.sign) ** 2 if self.count == 4 else 0
        return np.float32([0, self.count == 3]), float(reward), self.count == 4, False, {}


REPLAY = {"updates": 8, "recurrent_burn_in": 0, "warmup_steps": 400, "tau": 0.1}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (PPO, {"rollout_steps": 64, "passes": 6}),
        (DQN, REPLAY | {"tau": 1.0}),
        (TD3, REPLAY | {"policy_delay": 1, "exploration_noise": 0.5, "lr": 2e-3, "critic_lr": 0.01}),
        (SAC, REPLAY | {"temperature": 0.05}),
    ],
)
def test_learns_what_only_memory_can(kind, settings):
    """Without memory the best return is 0."""
    agent = tiny(
        kind, recurrent=16, recurrent_steps=4, hidden=[32], gamma=0.5, batch_size=64, **{"lr": 0.01} | settings
    )
    fit(agent, EnvData(partial(Cue, kind in (PPO, DQN)), steps=1500 if kind is PPO else 700, eval_episodes=20))
    assert agent.progress.evaluations[-1][1] > 0.8


def test_what_cannot_remember_is_refused_by_name():
    for kind in (ALH, SGEE, TRPO):
        with pytest.raises(InputError, match=f"{kind.__name__} has no option 'recurrent'"):
            kind(recurrent=8)
    with pytest.raises(InputError, match="recurrent_steps needs a memory"):
        fit(PPO(recurrent_steps=8), EnvData("CartPole-v1"))
    log = {"observations": np.eye(4), "actions": [0, 1, 0, 1], "rewards": np.ones(4), "terminals": np.ones(4)}
    with pytest.raises(InputError, match="recurrent cannot be combined with a dataset"):
        fit(DQN(recurrent=8), EnvData("CartPole-v1", dataset=log))
