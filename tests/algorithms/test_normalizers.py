import math

import pytest
import torch
from gymnasium.spaces import Box, Discrete, Tuple
from torch.testing import assert_close

from lightning_rl import PPO, EnvData
from lightning_rl.networks.normalizers import Preprocessor, RunningMoments
from lightning_rl.spaces.observations import Observations
from tests.algorithms.parts import assert_near, box, built, floats
from tests.helpers import fit, tiny
from tests.toy_envs import Counter

NO_PIXELS = torch.zeros(1, 0)


def test_merged_batches_give_the_moments_of_all_rows():
    torch.manual_seed(0)
    rows, moments = floats(1e4, -3) + floats(0.1, 50) * torch.randn(100, 2), RunningMoments(2)
    for part in rows.split([1, 60, 2, 37]):
        moments.update(part)
    assert_close(moments.center, rows.double().mean(dim=0).float())
    assert_close(moments.scale, 1 / rows.double().std(dim=0, correction=0).float())


def test_values_are_standardised_and_clipped_even_for_a_constant_feature():
    moments = RunningMoments(2)
    moments.update(floats((1, 5), (5, 5)))
    assert_near(moments(floats((7, 5), (-100, 6))), [[2, 0], [-51.5, 100]])


@pytest.mark.parametrize(("settings", "expected"), [({}, (20, 40)), ({"obs_clip": 10}, (10, 10))])
def test_the_values_of_a_rare_indicator_stay_apart(settings, expected):
    preprocessor = built(PPO, observations=box(1), normalize_obs=True, **settings).preprocessor
    rows = torch.cat([floats([1], [2]), torch.zeros(1998, 1)])
    preprocessor.observe(rows)
    assert_near(preprocessor(rows[:2], NO_PIXELS).flatten(), expected, 0.1)


@pytest.mark.parametrize(("returns", "scale"), [((0, 0), 1), ((2, 2), 5), ((-999, -1001), 0.01)])
def test_returns_that_do_not_vary_yet_give_no_huge_scale(returns, scale):
    scaler = built(PPO, steady_scaling=False).reward_scaler
    scaler.update(floats(*returns)[:, None])
    assert_near(scaler.scale, [scale])


@pytest.mark.parametrize(("settings", "largest"), [({}, -50), ({"scaled_reward_clip": 10}, -10)])
def test_plain_rewards_are_scaled_never_shifted_and_clipped_only_on_request(settings, largest):
    scaler = built(PPO, steady_scaling=False, **settings).reward_scaler
    scaler.update(floats((10,), (14,)))
    assert_near(scaler(floats(0, 3, -100)), (0, 1.5, largest))


def test_the_plain_reward_scale_follows_the_discounted_return_of_each_episode():
    agent = tiny(PPO, gamma=0.5, steady_scaling=False)
    fit(agent, EnvData(lambda: Counter(limit=2), steps=10, eval_episodes=0))
    assert_near(agent.reward_scaler.scale, [4])  # R is 1, 1.5, 1, 1.5, ...
    assert agent.progress.episodes[0].total_reward == 2


def test_finite_bounds_stand_in_until_there_are_statistics():
    preprocessor = Preprocessor(
        Observations(Box(floats(1000, -math.inf).numpy(), floats(1010, math.inf).numpy())), normalize=True
    )
    assert_near(preprocessor(floats((1010, 3)), NO_PIXELS), [[1, 3]])
    preprocessor.observe(floats((1000, 0), (1004, 2)))
    assert_near(preprocessor(floats((1010, 3)), NO_PIXELS), [[4, 2]])


def test_choices_are_one_hot_and_stay_out_of_the_statistics():
    preprocessor = Preprocessor(
        Observations(Tuple([Box(-9, 9, (1,)), Discrete(3, start=7), Discrete(2)])), normalize=True
    )
    preprocessor.observe(floats((0, 7, 0), (2, 9, 1)))
    assert_near(preprocessor(floats((3, 8, 0)), NO_PIXELS), [[2, 0, 1, 0, 1, 0]])
