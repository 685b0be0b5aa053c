"""DDPG and TD3."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

from lightning_rl import DDPG, TD3
from lightning_rl.networks.target import Target
from tests.algorithms.parts import (
    assert_near,
    built,
    changed,
    fix_critics,
    fix_output,
    floats,
    linear_critics,
    transitions,
    weights_of,
)


def test_the_target_bootstraps_unless_terminated():
    agent = built(DDPG)
    fix_critics(agent.target_critics.network, 10)
    assert_near(agent.td_target(transitions(2, reward=floats(1, 1), discount=floats(0.99, 0))), (10.9, 1))


def test_a_target_weight_trails_its_source():
    agent = built(DDPG, lr=0)
    fix_critics(agent.critics, 1)
    fix_critics(agent.target_critics.network, 0)
    for _ in range(2):
        agent.optimize(transitions())
    assert_near(agent.target_critics.network.biases[-1].sum(), 0.009975, 1e-8)


def test_a_target_copies_buffers():
    source = nn.BatchNorm1d(1)
    target = Target(source)
    source.running_mean.fill_(7)
    target.follow(0.005)
    assert target.network.running_mean.item() == 7


def test_the_actor_step_leaves_the_critic_alone():
    agent = built(DDPG)
    before = weights_of(agent)
    agent.minimize(agent.actor_loss(transitions()), agent.actor_optimizer, name="actor")
    assert changed(agent, before) == {"actor"}


def test_each_dimension_maps_to_its_own_bounds():
    agent = built(DDPG, actions=Box(np.float32([0, -2]), np.float32([1, 6])))
    fix_output(agent.actor, 0, 0)
    assert agent.policy()(np.zeros(2, np.float32)).tolist() == [0.5, 2]


@pytest.mark.parametrize("warming_up", [False, True])
def test_correlated_noise_has_the_given_deviation_and_correlation_and_ends_with_the_episode(warming_up):
    agent = built(DDPG, exploration_noise=0.1, noise_correlation=0.8, warmup_action="policy")
    fix_output(agent.actor, 0)
    policy, obs = agent.policy(explore=True, seed=0), np.zeros((5000, 2), np.float32)
    policy.warming_up = warming_up
    *_, before, after = (policy(obs)[:, 0] for _ in range(20))
    assert (after.std(), np.corrcoef(before, after)[0, 1]) == pytest.approx((0.1, 0.8), rel=0.03)
    policy.reset()
    fresh = policy(obs)[:, 0]
    assert (fresh.std(), np.corrcoef(after, fresh)[0, 1] / 10) == pytest.approx((0.06, 0), abs=0.003)
    assert not agent.policy()(obs).any()


def test_td3_fits_both_critics_to_the_lower_target_and_climbs_the_first():
    agent = built(TD3)
    fix_critics(agent.target_critics.network, 5, 3)
    fix_critics(agent.critics, 4, 1)
    batch = transitions(2, reward=floats(1, 1), discount=floats(1, 0))
    assert_near(agent.td_target(batch), (4, 1))
    assert_near(agent.critic_loss(batch), 9)  # (0 + 9) / 2 + (9 + 0) / 2
    assert_near(agent.actor_loss(batch), -4)


def test_td3_clips_its_target_noise_and_then_the_action():
    agent = built(TD3, hidden=[], target_noise=100)
    fix_output(agent.target_actor, np.arctanh(0.7))
    linear_critics(agent.target_critics.network, (0, 0, 1, 0), (0, 0, 1, 0))  # Q' = a
    target = agent.td_target(transitions(100, reward=torch.zeros(100), discount=torch.ones(100)))
    assert (float(target.min()), float(target.max())) == pytest.approx((0.2, 1))


def test_td3_moves_the_actor_and_the_targets_on_every_second_update():
    agent = built(TD3)
    for expected in ({"critics"}, {"critics", "actor", "target_actor", "target_critics"}) * 2:
        before = weights_of(agent)
        agent.optimize(transitions())
        assert changed(agent, before) == expected
