"""Learning does not depend on the units of rewards and observations, and the scaling holds still."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.testing import assert_close

import lightning_rl
from lightning_rl import DQN, PPO, SAC, EnvData, MultiAgentData, OfflineData
from lightning_rl.envs.bundled.bit_flipping import BitFlipping
from lightning_rl.networks.normalizers import ROOM, SETTLING, RunningMoments
from lightning_rl.networks.reward_scalers import BaselineRewardScaler
from tests.agents.envs import Twins
from tests.algorithms.parts import assert_near, floats
from tests.helpers import fit, tiny

HUGE = 2.0**20


class Drift(gym.Env):
    """One observation and the rewards come in these units. The first steps pay nothing, and a flag rises late."""

    observation_space = Box(-np.inf, np.inf, (3,))

    def __init__(self, units, discrete):
        self.units, self.discrete, self.actions = units, discrete, []
        self.action_space = Discrete(3) if discrete else Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.normal(), 0
        return self.observe(), {}

    def observe(self):
        return np.float32([self.place * self.units, self.time, (len(self.actions) > 25) * self.units])

    def step(self, action):
        self.actions.append(move := action - 1.0 if self.discrete else float(action[0]))
        self.place, self.time = self.place + move, self.time + 1
        reward = (3 - abs(self.place)) * (len(self.actions) > 12) / self.units
        return self.observe(), reward, abs(self.place) > 2, self.time == 7, {}


def log_of(env):
    env.action_space.seed(0)
    obs, rows = env.reset(seed=0)[0], []
    for _ in range(60):
        action = env.action_space.sample()
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((obs, action, reward, following, terminated, truncated))
        obs = env.reset()[0] if terminated or truncated else following
    names = "observations", "actions", "rewards", "next_observations", "terminals", "timeouts"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def learned(kind, units, settings):
    make = partial(Drift, units, "Box" not in kind.action_spaces)
    if issubclass(kind, lightning_rl.OfflineAgent):
        data = OfflineData(log_of(make()), steps=5, held_out=0)
    elif kind is lightning_rl.MAPPO:
        data = MultiAgentData(partial(Twins, make), steps=50, eval_episodes=0)
    else:
        data = EnvData(make, steps=50, eval_episodes=0)
    return dict(fit(tiny(kind, **settings), data).named_parameters())


READS_REWARDS = {"recurrent": 4, "recurrent_reward": True}
CASES = [(name, {}) for name in lightning_rl.ALGORITHMS if name not in ("VAE", "DAgger", "RandomBaseline", "TSRL")]
CASES += [("TSRL", {"tdm_steps": 4, "tdm_warmup_steps": 2}), ("PPO", READS_REWARDS), ("DQN", READS_REWARDS)]
CASES += [("SAC", {"warmup_steps": 0, "prioritized": 0.6, "n_step": 3})]


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_other_units_give_the_same_weights(name, settings):
    ours, theirs = (learned(getattr(lightning_rl, name), units, settings) for units in (HUGE, 1 / HUGE))
    assert ours
    assert_close(ours, theirs, rtol=0, atol=1e-6)


def test_plain_scaling_does_depend_on_the_units():
    ours, theirs = (learned(PPO, units, {"steady_scaling": False}) for units in (HUGE, 1 / HUGE))
    assert any((ours[name] - theirs[name]).abs().max() > 1e-4 for name in ours)


@pytest.fixture
def settled():
    torch.manual_seed(0)
    moments = RunningMoments(2, steady=True)
    moments.update(torch.randn(SETTLING, 2) * floats(3, 0) + floats(5, 7))
    return moments


def test_the_scaling_holds_still_while_a_policy_keeps_to_a_part_of_what_was_seen(settled):
    before = settled(floats(8, 7))
    for _ in range(5):
        settled.update(torch.randn(SETTLING, 2) * floats(2, 0) + floats(7, 7))
    assert torch.equal(settled(floats(8, 7)), before)


def test_after_a_wild_start_the_scale_narrows_around_where_the_policy_stays(settled):
    before = settled(floats(8, 7))
    rows = torch.randn(200 * SETTLING, 2) * floats(0.3, 0) + floats(8, 7)
    settled.update(rows)
    assert_near(settled(floats(8, 7)), before.tolist(), 0.02)
    assert settled(rows)[:, 0].std() > 0.4


def test_the_scale_gives_way_to_data_that_spreads_out(settled):
    rows = torch.randn(100 * SETTLING, 2) * floats(30, 0) + floats(5, 7)
    settled.update(rows)
    assert_near(settled(rows).std(dim=0), (ROOM, 0), 0.02)


def test_a_feature_that_was_constant_is_not_magnified_when_it_moves(settled):
    assert settled(floats(5, 9))[1] == 0
    for value in (9, 7, 7):
        settled.update(floats((5, value)))
    assert_near(settled(floats(5, 9))[1], 1, 1e-3)


@pytest.mark.parametrize(("moved", "least", "most"), [(50, 0.9, 1.1), (1, 50, 100)])
def test_a_feature_that_hardly_varied_is_measured_anew_when_it_moves_but_not_for_a_glitch(settled, moved, least, most):
    rows = floats((5, 7)).repeat(50, 1)
    rows[:moved, 0] = 1e4
    settled.update(rows)
    assert least < settled(rows)[0, 0] <= most


def scaler_after(rewards, discounts):
    scaler = BaselineRewardScaler(1.0)
    scaler.update(torch.stack([floats(*rewards), floats(*discounts)], dim=1))
    return scaler


def test_the_baseline_leaves_every_return_as_it_was_whenever_the_episode_ends():
    scaler = scaler_after((5, 7, 6, 2), (0.9, 0.9, 0.9, 0))
    assert scaler.center > 1
    for rewards in (floats(5), floats(5, 7, 6, 2)):
        discounts, weights = floats(*[0.9] * (len(rewards) - 1), 0), 0.9 ** torch.arange(len(rewards))
        assert_near(scaler.in_env_units(weights @ scaler(rewards, discounts)), [weights @ rewards], 1e-4)


@pytest.mark.parametrize("offset", [0, -1000])
def test_an_offset_on_every_reward_changes_nothing_where_no_episode_terminates(offset):
    rewards = floats(1, 3) + offset
    assert_near(scaler_after(rewards, (0.5, 0.5))(rewards, 0.5), (-1, 1))


@pytest.mark.parametrize(("reward", "scaled"), [(-0.1, -1), (0, 0)])
def test_rewards_that_are_all_alike_keep_their_sign(reward, scaled):
    assert_near(scaler_after([reward] * 3, [0.99] * 3)(floats(reward), 0.99), [scaled])


@pytest.mark.parametrize("recurrent", [None, 4])
def test_hindsight_learns_from_goals_that_were_never_paid(recurrent):
    class PaysSuccess(BitFlipping):
        def compute_reward(self, *arguments):
            return (super().compute_reward(*arguments) + 1) / HUGE

        def step(self, action):
            obs, _, _, truncated, info = super().step(action)
            return obs, self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info), False, truncated, info

    data = EnvData(partial(PaysSuccess, 20), steps=60, eval_episodes=0)
    agent = fit(tiny(DQN, hindsight=4, recurrent=recurrent), data)
    assert not any(episode.total_reward for episode in agent.progress.episodes)
    assert agent.reward_scaler.scale > HUGE / 10


def test_values_are_shown_in_the_envs_units():
    values = []
    for units in (1, HUGE):
        agent = fit(tiny(SAC), EnvData(partial(Drift, units, False), steps=40, eval_episodes=0))
        values.append(agent.policy().inspect(np.float32([0, 0, 0]))["value"] * units)
    assert values[0] == pytest.approx(values[1], rel=1e-4)


def test_a_memory_reads_no_reward_at_an_episodes_start_as_in_replay():
    agent = fit(tiny(DQN, **READS_REWARDS), EnvData(partial(Drift, 1, True), steps=40, eval_episodes=0))
    assert agent.reward_scaler.center != 0
    policy = agent.policy()
    policy(np.float32([0, 0, 0]))
    assert policy.memory[0, -1] == 0
    policy(np.float32([0, 1, 0]), reward=0.0)
    assert policy.memory[0, -1] != 0


def test_new_critics_measure_the_rewards_of_the_warm_up_too(tmp_path):
    data = partial(EnvData, partial(Drift, 1, False), steps=30, eval_episodes=0)
    fit(tiny(lightning_rl.DAgger), data()).save(tmp_path / "clone.ckpt")
    agent = fit(tiny(SAC).init_from(tmp_path / "clone.ckpt"), data())
    assert agent.reward_scaler.moments[0, 0] == 30
