"""An env or a log whose numbers lie far from 0 is learned as the same one near 0 is."""

from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from lightning.pytorch.callbacks import LambdaCallback
from torch.utils._pytree import tree_map

from lightning_rl import BC, DQN, MAPPO, PPO, TD3, TDM, TSRL, EnvData, MultiAgentData, OfflineData, load
from lightning_rl.experiments.export import export_policy
from tests.agents.envs import Scripted
from tests.helpers import assert_same_weights, fit, tiny

pytestmark = pytest.mark.filterwarnings("error:.*(float32|declared bounds)")
FAR = 1_700_000_000


class Sides(gym.Env):
    """Say on which side of `offset` the observed number lies. An episode starts on it."""

    def __init__(self, offset, dtype=np.float64, bounded=False, nested=False, masked=False):
        self.offset, self.dtype, self.nested, self.masked = offset, dtype, nested, masked
        low, high = (offset - 2, offset + 2) if bounded else (-np.inf, np.inf)
        box = spaces.Box(low, high, (1,), dtype)
        self.observation_space = spaces.Dict(a=spaces.Tuple([spaces.Discrete(2), box])) if nested else box
        self.action_space = spaces.Discrete(2)

    def shown(self, side):
        self.side, number = side, np.array([self.offset + side], self.dtype)
        return {"a": (1, number)} if self.nested else number

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.shown(0), {"action_mask": np.ones(2, bool)} if self.masked else {}

    def step(self, action):
        reward, info = float(action == (self.side > 0)), {"action_mask": np.ones(2, bool)} if self.masked else {}
        return self.shown(int(self.np_random.choice([-1, 1]))), reward, False, False, info


class AsTensors(VectorWrapper):
    def reset(self, *, seed=None, options=None):
        obs, info = self.env.reset(seed=seed)
        return tree_map(torch.tensor, obs), info

    def step(self, actions):
        *arrays, info = self.env.step(actions.numpy())
        return *tree_map(torch.tensor, arrays), info


def batch_of(make, num_envs, tensors=False):
    envs = SyncVectorEnv([lambda: gym.wrappers.TimeLimit(make(), 7)] * num_envs)
    return AsTensors(envs) if tensors else envs


def data_for(make, steps=40, batched=None, **options):
    if batched is None:
        return EnvData(make, steps, max_episode_steps=7, eval_episodes=1, **options)
    return EnvData(partial(batch_of, make, tensors=batched), steps, vectorized=True, num_envs=2, eval_episodes=1)


def exported(agent, *inputs):
    export_policy(agent, "policy.pt2")
    return torch.export.load("policy.pt2").module()(*map(torch.tensor, inputs)).numpy()


@pytest.mark.parametrize(
    ("kind", "offset", "env", "options"),
    [
        (PPO, FAR, {}, {}),
        (DQN, -FAR, {"bounded": True, "nested": True}, {"num_envs": 2}),
        (PPO, 2**60, {"dtype": np.int64}, {"batched": False}),
        (PPO, FAR, {"nested": True}, {"batched": True}),
        (PPO, FAR, {"masked": True, "dtype": np.int32}, {"action_masks": True}),
    ],
)
def test_an_offset_changes_nothing_that_is_learned(kind, offset, env, options):
    near, far = (fit(tiny(kind), data_for(partial(Sides, at, **env), **options), f"run{at}") for at in (0, offset))
    assert_same_weights(near.state_dict(), far.state_dict())
    assert near.progress.evaluations == far.progress.evaluations
    mask = {"action_mask": [1, 1]} if env.get("masked") else {}
    seen = [load(f"run{at}").policy().inspect(Sides(at, **env).shown(1), **mask) for at in (0, offset)]
    np.testing.assert_equal(*seen)


def test_a_run_resumes_and_exports_with_its_origin():
    def run(steps, folder, **options):
        return fit(tiny(PPO), data_for(partial(Steered, FAR), steps), folder, **options)

    run(20, "run")
    resumed, whole = run(40, "run", ckpt_path="run/checkpoints/last.ckpt"), run(40, "whole")
    assert_same_weights(resumed.state_dict(), whole.state_dict())
    obs = FAR + np.array([[-0.5], [0.5]])
    np.testing.assert_allclose(actions := exported(resumed, obs), whole.policy()(obs), atol=1e-7)
    assert actions[0] != actions[1]


def test_several_agents_share_an_origin():
    class Timed(Scripted):
        def observation_space(self, agent):
            return spaces.Box(-np.inf, np.inf, (1,), np.float64)

        def observe(self, name):
            return np.array([offset + self.time], float)

    agents = []
    for offset in (0, FAR):  # noqa: B007
        agents.append(fit(tiny(PPO), MultiAgentData(Timed, 20, eval_episodes=1)))
    assert_same_weights(*(agent.state_dict() for agent in agents))


class Clocked(Scripted):
    def __init__(self, offset):
        super().__init__({"A": (0, 2, "terminated"), "B": (1, 4, "truncated")})
        self.offset = offset

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def observe(self, name):
        return np.array([self.offset + self.time], float)

    def state(self):
        return [self.offset - self.time / 2, 3.0]


@pytest.mark.parametrize("state", ["auto", "observations", "summary"])
def test_a_global_state_has_an_origin_which_a_resumed_run_keeps(state):
    def run(offset, steps, folder=None, **options):
        data = MultiAgentData(partial(Clocked, offset), steps, global_state=state, eval_episodes=0)
        return fit(tiny(MAPPO), data, folder, **options)

    run(FAR, 20, "run")
    resumed = run(FAR, 40, "run", ckpt_path="run/checkpoints/last.ckpt")
    assert_same_weights(resumed.state_dict(), run(0, 40).state_dict())


def log_of(offset, action_offset=0):
    side = np.resize([0, 0.5, -0.5, -0.5, 0.5], 60)
    return pd.DataFrame({"clock": offset + side, "actions": action_offset + side, "rewards": side, "timeouts": 0})


class Steered(Sides):
    def __init__(self, offset, action_offset=0):
        super().__init__(offset)
        self.action_space = spaces.Box(action_offset - 0.5, action_offset + 0.5, (1,), np.float64)

    def step(self, action):
        return *super().step(0)[:1], float(action[0] - self.action_space.low[0]), False, False, {}


@pytest.mark.parametrize("labelled", [False, True])
def test_a_log_with_offsets_is_cloned_and_exported(labelled):
    log_of(FAR, -FAR).assign(mode="on").to_csv("log.csv")
    columns = {"observations": ["clock", "mode"][: 1 + labelled]}
    fit(tiny(BC, lr=0.01), OfflineData("log.csv", 200, columns=columns), "run")
    agent, clock = load("run"), FAR + np.array([-0.5, 0.5])
    actions = agent.policy()(pd.DataFrame({"clock": clock, "mode": "on"}))
    np.testing.assert_allclose(actions + FAR, [[-0.5], [0.5]], atol=0.1)
    inputs = (clock, [0, 0]) if labelled else (clock[:, None],)
    np.testing.assert_allclose(exported(agent, *inputs) + FAR, actions + FAR, atol=1e-5)


def test_what_follows_a_log_keeps_its_origin():
    def learned(at):
        log = {"dataset": log_of(at), "columns": {"observations": "clock"}}
        fit(tiny(BC), OfflineData(steps=2, **log)).save(f"bc{at}.ckpt")
        fit(tiny(TDM), OfflineData(steps=2, **log)).save(f"tdm{at}.ckpt")
        return [
            fit(tiny(TSRL, tdm=f"tdm{at}.ckpt"), OfflineData(steps=2, **log)),
            fit(tiny(TD3).init_from(f"bc{at}.ckpt"), data_for(partial(Steered, at + 1))),
            fit(tiny(TD3), data_for(partial(Steered, at + 1), **log)),
        ]

    for near, far in zip(learned(0), learned(FAR), strict=True):
        assert_same_weights(near.state_dict(), far.state_dict())


def test_trained_weights_act_as_before_from_a_new_origin():
    agent, obs, acted = fit(tiny(TD3), data_for(partial(Steered, 0))), [[-1e6], [3e5]], []
    agent.preprocessor.observe(1e6 * torch.randn(99, 1))
    before = agent.policy()(obs)
    first_cycle = LambdaCallback(on_train_batch_start=lambda *_: acted.append(agent.policy()(obs)))
    fit(agent, data_for(partial(Steered, 10**6), 10), callbacks=[first_cycle])
    assert agent.observations.pack([1e6 + 0.001])[0].item() == pytest.approx(0.001)
    np.testing.assert_allclose(acted[0], before, atol=1e-5)


def test_actions_keep_their_precision():
    near, far = (fit(tiny(TD3), data_for(partial(Steered, 0, at))).policy()([[-1.0], [1.0]]) for at in (0, FAR))
    np.testing.assert_allclose(far - FAR, near, atol=1e-4)


class Walk(gym.Env):
    def __init__(self, offset, dtype):
        point = spaces.Box(offset - 9, offset + 9, (1,), dtype)
        self.observation_space = spaces.Dict(achieved_goal=point, desired_goal=point)
        self.action_space, self.start = spaces.Discrete(2), np.array([offset], dtype)

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(axis=-1) + (achieved[..., 0] > self.start[0]) / 2

    def reset(self, *, seed=None, options=None):
        self.obs = {"achieved_goal": self.start, "desired_goal": self.start + 2}
        return self.obs, {}

    def step(self, action):
        self.obs = self.obs | {"achieved_goal": self.obs["achieved_goal"] + 2 * action - 1}
        return self.obs, self.compute_reward(*self.obs.values(), {}), False, False, {}


@pytest.mark.parametrize(("offset", "dtype"), [(FAR, np.float64), (2**60, np.int64)])
def test_hindsight_judges_the_envs_own_goals(offset, dtype):
    near, far = (fit(tiny(DQN, hindsight=4), data_for(partial(Walk, at, dtype))) for at in (0, offset))
    assert_same_weights(near.state_dict(), far.state_dict())


@pytest.mark.parametrize("name", ["Hopper-v5", "Humanoid-v5"])
def test_ordinary_numbers_stay_as_they_are(name):
    pytest.importorskip("mujoco")
    assert fit(tiny(PPO), EnvData(name, 10, eval_episodes=0)).observations.is_flat
