"""The usual reward of a gamble points one way, and its mean the other."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from lightning_rl import BTR, DAC, DQN, PPO, PQN, TD7, TRPO, XQC, EnvData, FlashSAC, OptionCritic, load
from lightning_rl.data.batches import Rows
from tests.algorithms.parts import assert_near, built, floats
from tests.helpers import ROOT, fit, tiny
from tests.toy_envs import Counter, Sampled

ONE_STEP = {"batch_size": 256, "passes": 1}
REPLAY = {"warmup_steps": 1000, "updates": 6, "batch_size": 512, "lr": {"start": 0.05, "end": 0}}


class Gamble(VectorEnv):
    """Action 0 pays nothing. Action 1 pays `-sign`, except that one pull in `rarity` brings its mean to `sign`."""

    def __init__(self, num_envs, sign, rarity, continuous=False):
        self.num_envs, self.sign, self.rarity, self.continuous, self.pulls = num_envs, sign, rarity, continuous, 0
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = spaces.Box(-1, 1, (1,))
        self.single_action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.obs = np.zeros((num_envs, 1), np.float32)

    def reset(self, *, seed=None, options=None):
        return self.obs, {}

    def step(self, action):
        pulled = np.ones(self.num_envs, bool) if self.continuous else action == 1
        counts = self.pulls + pulled.cumsum()
        self.pulls, over = counts[-1], np.ones(self.num_envs, bool)
        reward = self.sign * pulled * (2.0 * self.rarity * (counts % self.rarity == 1) - 1)
        return self.obs, reward, over, ~over, {"final_obs": self.obs}


def after_gambling(agent, envs, steps, **env_kwargs):
    data = EnvData(partial(Gamble, **env_kwargs), vectorized=True, num_envs=envs, steps=steps, eval_episodes=0)
    return fit(agent, data).policy().inspect(np.zeros(1, np.float32))


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (PPO, ONE_STEP),
        (TRPO, ONE_STEP),
        (DAC, ONE_STEP | {"options": 1}),
        (OptionCritic, {"options": 1, "optimizer_kind": "adam"}),
    ],
)
def test_a_policy_follows_the_mean_though_most_rollouts_lack_the_rare_reward(kind, settings, sign):
    agent = tiny(kind, rollout_steps=1, lr=0.02, **settings)
    shown = after_gambling(agent, 256, 256 * 16, sign=sign, rarity=500)
    assert sign * (shown["action_probabilities"][1] - 0.5) > 0.05


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (DQN, REPLAY),
        (BTR, REPLAY | {"munchausen": 0, "quantiles": 4, "updates": 18}),
        (PQN, {"rollout_steps": 1, "batch_size": 500, "passes": 2, "lr": {"start": 0.1, "end": 0}, "epsilon": 1}),
    ],
)
def test_action_values_are_the_mean(kind, settings):
    shown = after_gambling(tiny(kind, **settings), 1000, 10_000, sign=1, rarity=50)
    assert shown["q_values"] == pytest.approx([0, 1], abs=0.4)


@pytest.mark.parametrize(("kind", "settings"), [(TD7, {}), (XQC, {"temperature": 1e-6, "atoms": 3})])
def test_critics_are_the_mean(kind, settings):
    shown = after_gambling(tiny(kind, **REPLAY | settings), 1000, 10_000, sign=-1, rarity=100, continuous=True)
    assert shown["value"] == pytest.approx(-1, abs=0.5)


@pytest.mark.parametrize("kind", [FlashSAC, XQC])
@pytest.mark.parametrize(
    ("rewards", "discounts", "highest_value"),
    [((1,) * 10, (0.5,) * 10, 2), ((-10, 15), (0.5, 0), 15)],
    ids=["past time limits", "a payoff after its cost"],
)
def test_the_atoms_hold_the_highest_value(kind, rewards, discounts, highest_value):
    agent, discount = built(kind, gamma=0.5), floats(*discounts)[:, None]
    [spec] = agent.make_columns(EnvData(Counter))
    end = (discount == 0) | (0 not in discounts)
    columns = spec.source.record(Rows(reward=floats(*rewards)[:, None], discount=discount, end=end))
    agent.reward_scaler.update(columns["running_return"])
    assert agent.reward_scaler(floats(highest_value)) < 1.001 * agent.value_limit


def test_a_quiet_rollout_counts_for_its_share_of_a_peak_that_fades():
    agent = built(PPO, advantage_memory=0.5, normalize_reward=False)
    shares = [agent.share_of_peak(size) for size in floats(0, 8, 1, 1, 3)]
    assert_near(torch.stack(shares), (1, 1, 0.25, 0.5, 1))


@pytest.mark.parametrize(("kind", "setting", "value"), [(PPO, "obs_clip", 10), (XQC, "return_bound", None)])
def test_a_run_that_starts_from_an_earlier_releases_keeps_its_scales(kind, setting, value):
    run = ROOT / "tests/released/format_2" / kind.__name__
    stored = load(run)
    agent = kind(hidden=stored.hidden).init_from(run)
    agent.prepare(EnvData(lambda: Sampled(stored.observations.space, stored.actions.space)))
    assert getattr(agent, setting) == value
