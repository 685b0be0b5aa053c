"""Fine-tuning in an env that has what the log lacked: other observations, other rewards and other choices."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightning_rl import BC, CQL, DQN, IQL, PPO, SAC, TD3, TD3BC, EnvData, OfflineData, load
from tests.fine_tuning.parts import OBSERVATIONS, actions_of, log_of, online
from tests.helpers import assert_same_weights, fit, tiny

RHYTHM = {"batch_size": 32, "warmup_steps": 40, "update_every": 10, "critic_warmup": 20}


class Oven(gym.Env):
    """Observes the room and a recipe. Recipes above 250 need the high end of the actions, and the others the low."""

    observation_space = spaces.Box(0, 300, (2,))

    def __init__(self, discrete=False):
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform((15, 230), (25, 270)).astype(np.float32)
        return self.obs, {}

    def step(self, action):
        return self.obs, -abs(float(np.sum(action)) - (self.obs[1] > 250)), True, False, {}


def oven_log(spread=0.0, reward=-0.5, discrete=False):
    """Of recipes around 180."""
    random = np.random.default_rng(0)
    return {
        "observations": random.uniform((15, 180 - spread), (25, 180 + spread), (200, 2)),
        "actions": random.integers(2, size=200) if discrete else np.linspace(0, 1, 200)[:, None],
        "rewards": np.full(200, reward),
        "terminals": np.ones(200),
        "timeouts": np.zeros(200),
    }


def offline_file(kind, log, **settings):
    fit(tiny(kind, **{"hidden": [32]} | settings), OfflineData(log, 20, held_out=0)).save("offline.ckpt")
    return "offline.ckpt"


@pytest.mark.parametrize(
    ("source", "spread", "reward", "mixes"),
    [(TD3BC, 0, -0.5, False), (IQL, 0.01, 0, True), (CQL, 2, 1e-6, False)],
)
def test_a_tuned_policy_follows_a_feature_that_hardly_varied_in_the_log(source, spread, reward, mixes):
    log, kind = oven_log(spread, reward, discrete=source is CQL), DQN if source is CQL else TD3
    file, noise = offline_file(source, log), {} if source is CQL else {"exploration_noise": 0.7, "noise_color": 0}
    data = EnvData(partial(Oven, source is CQL), 300, eval_episodes=0, dataset=log if mixes else None)
    agent = fit(kind(**RHYTHM, **noise, lr=3e-3).init_from(file), data)
    low, high = agent.policy()([[20, 233], [20, 267]]).ravel()
    assert high - low > 0.4
    assert agent.preprocessor.normalizer.scale[0] == load(file).preprocessor.normalizer.scale[0]


def test_renewed_statistics_resume_exactly():
    file, make = offline_file(IQL, oven_log(reward=1e-6)), partial(TD3, **RHYTHM, updates=2)
    data = partial(EnvData, Oven, eval_episodes=0)
    whole = fit(make().init_from(file), data(80))
    fit(make().init_from(file), data(60), "run")
    assert_same_weights(fit(make(), data(80), ckpt_path="run/checkpoints/last.ckpt").state_dict(), whole.state_dict())
    assert 1 < whole.reward_scaler.scale < 4


def test_an_offline_policy_ignores_what_its_log_held_fixed_until_a_log_varies_it():
    recipes = [[20, 180], [20, 180.5], [20, 210]]
    assert np.ptp(load(offline_file(BC, oven_log())).policy()(recipes)) < 1e-6
    agent = fit(tiny(BC, hidden=[32]).init_from("offline.ckpt"), OfflineData(oven_log(spread=30), 1))
    seen = agent.preprocessor.normalizer(torch.tensor(recipes))
    assert seen[:, 1].tolist() == pytest.approx([0, 0, 3**0.5], abs=0.25)


@pytest.mark.parametrize(
    ("source", "settings", "logged", "listed"),
    [
        (CQL, {}, [0, 2, 3], None),
        (CQL, {"duelling": True}, [0, 1, 2], None),
        (BC, {}, [1, 2, 3], [3, 2, 1, 0]),
        (BC, {}, [1, 2, 3, 4], [4, 3, 2, 1]),
        (CQL, {}, ["low", "mid", "high"], ["off", "low", "mid", "high"]),
    ],
)
def test_fine_tuning_starts_with_the_logs_choices_and_finds_the_others(source, settings, logged, listed):
    log = log_of(choices=3)
    log["actions"] = np.array(logged)[(log["observations"][:, 0] * len(logged) // 6).astype(int)]
    offline = fit(tiny(source, lr=0.02, **settings), OfflineData(log, 50, held_out=0, action_choices=True))
    offline.save("offline.ckpt")
    labels = np.array(listed or range(4))
    best = next((action for action, label in enumerate(labels) if label not in logged), 0)
    data = partial(online, env_kwargs={"choices": 4, "best": best}, action_choices=listed)
    agent = fit(DQN(**RHYTHM, lr=0.03, gamma=0, epsilon=1.0).init_from("offline.ckpt"), data(10))
    np.testing.assert_array_equal(labels[actions_of(agent)], actions_of(offline))
    assert fit(agent, data(200)).policy()([7.0]) == best


# Plainly, the returns are 300 and 150 in turn. Steadily, Φ is 120, which leaves 240 and -120.
@pytest.mark.parametrize(("steady", "size"), [(False, 75), (True, 36_000**0.5)])
def test_a_mixed_in_log_primes_the_scale_of_rewards(steady, size):
    log = log_of() | {"rewards": np.tile([300.0, 0], 30), "terminals": np.arange(60) % 2}
    agent = tiny(SAC, steady_scaling=steady, gamma=0.5)
    agent.prepare(online(dataset=log))
    assert agent.reward_scaler.scale.item() == pytest.approx(1 / size)


@pytest.mark.parametrize("kind", [PPO, SAC, BC])
def test_a_policy_keeps_its_activation_and_its_clipping(kind):
    data = partial(OfflineData, log_of(), held_out=0) if kind is BC else online
    first = fit(tiny(kind, activation="gelu", obs_clip=0.5), data(10))
    first.save("first.ckpt")
    agent = tiny(kind).init_from("first.ckpt")
    agent.prepare(data(10))
    np.testing.assert_array_equal(agent.policy()(OBSERVATIONS), first.policy()(OBSERVATIONS))
    fit(agent, data(10), "run")
    assert fit(tiny(kind), data(20), ckpt_path="run/checkpoints/last.ckpt").activation == "gelu"
