"""ReBRAC, and the logged next action that it reads."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lightning_rl import InputError, OfflineData, ReBRAC, load
from lightning_rl.data.batches import extended
from tests.algorithms.parts import assert_near, box, built, fix_critics, fix_output, floats, linear_critics, transitions
from tests.helpers import fit, tiny


def short_log(**settings):
    """Rows 0 to 2 terminate, 3 and 4 are cut off, and 5 and 6 end the file. An action is its row's number."""
    numbers = np.arange(7.0)[:, None]
    log = {"observations": numbers, "next_observations": numbers + 1, "actions": numbers, "rewards": np.full(7, 4.0)}
    flags = {"terminals": numbers[:, 0] == 2, "timeouts": numbers[:, 0] == 4}
    return OfflineData(log | flags, action_range=(0, 10), **{"held_out": 0} | settings)


def test_the_target_pays_for_leaving_the_logged_next_action():
    agent = built(ReBRAC, actions=box(2), critic_penalty=2, target_noise=0)
    fix_critics(agent.target_critics.network, 3, 5)
    fix_output(agent.target_actor, 0, 0)
    batch = transitions(3, actions=2, reward=floats(1, 1, 1), discount=floats(0.99, 0, 0.99))
    logged = {"next_action": floats((-0.1, -0.2)).expand(3, 2), "has_next_action": torch.tensor([True, False, False])}
    assert_near(agent.td_target(extended(batch, logged)), (3.871, 1, 3.97))


def test_the_penalty_and_the_value_see_the_same_noisy_action():
    agent = built(ReBRAC, hidden=[], critic_penalty=1)
    fix_output(agent.target_actor, 0)
    linear_critics(agent.target_critics.network, (0, 0, 1, 0), (0, 0, 1, 0))  # Q = ã, so y = ã − (ã − 1/2)²
    batch = transitions(reward=torch.zeros(8), discount=torch.ones(8))
    logged = {"next_action": torch.full((8, 1), 0.5), "has_next_action": torch.ones(8, dtype=torch.bool)}
    torch.manual_seed(1)
    action = agent.next_action(batch.next_obs)[:, 0]
    torch.manual_seed(1)
    assert_close(agent.td_target(extended(batch, logged)), action - (action - 0.5).square())


@pytest.mark.parametrize("scale", [1, 1000])
def test_the_actor_climbs_the_lower_critic_and_its_penalty_sums_over_actions(scale):
    agent = built(ReBRAC, actions=box(2), hidden=[], actor_penalty=3)
    bias = fix_output(agent.actor, 0, 0).bias
    linear_critics(agent.critics, (0, 0, 0, 0, 1e6), (scale, 0, scale, 0, 0))  # the lower one is scale · (s₀ + a₀)
    loss = agent.actor_loss(transitions(2, obs=floats((3, 0), (-1, 0)), action=floats((0.1, 0.2), (0.1, 0.2))))
    assert_near(loss, -1 / 2 + 3 * 0.05)
    assert_near(torch.autograd.grad(loss, bias)[0], [-1 / 2 - 0.6, -1.2])


def test_only_the_critics_are_normalised_and_after_their_activation():
    agent, obs = built(ReBRAC, hidden=[64]), torch.randn(5, 2)
    assert agent.actor(obs).abs().max() < 0.05
    with torch.no_grad():
        agent.critics.weights[-1].fill_(1)  # the sum of normalised features is 0
        agent.critics.biases[-1].zero_()
    assert_near(agent.critics(obs, torch.zeros(5, 1)), np.zeros((2, 5)), 1e-4)
    assert not any("Norm" in type(module).__name__ for module in agent.actor.modules())


def test_the_next_action_never_comes_from_another_episode():
    rows = tiny(ReBRAC).prepare(short_log()).rows.gather(np.arange(7))
    assert rows.has_next_action.tolist() == [True, True, False, True, False, True, False]
    assert_near(rows.next_action[rows.has_next_action, 0], np.array([1, 2, 4, 6]) / 5 - 1)
    assert "next_action" not in tiny(ReBRAC, critic_penalty=0).prepare(short_log()).rows.gather(np.arange(7))


def test_rewards_get_the_chosen_size_once():
    agent = tiny(ReBRAC, normalize_reward=True, reward_size=0.03)
    for folder in ("first", "run"):
        fit(agent, short_log(steps=2), folder)
        assert_near(agent.transitions(agent.run.stream.rows.gather(np.arange(2))).reward, (0.03, 0.03))
    assert_near(load("run").reward_scaler.scale, [0.03 / 4])
    with pytest.raises(InputError, match="without normalize_reward"):
        ReBRAC(reward_size=0.03, normalize_reward=False)


def test_every_second_row_is_drawn_uniformly_and_the_others_from_the_best_episode():
    agent = tiny(ReBRAC, return_temperature=0.01, uniform_critic_rows=True)
    stream = agent.prepare(short_log())
    drawn = stream.pipeline.sample(stream.rows, 1, 14_000, np.random.default_rng(0)).vector[:, 0].long()
    assert drawn[::2].unique().tolist() == [0, 1, 2]
    assert_near(drawn[1::2].bincount() / 7000, np.full(7, 1 / 7), 0.02)


@pytest.mark.parametrize(("temperature", "cloning"), [(0.1, 0.25), (None, 0.625)])
def test_the_actor_leaves_the_uniform_rows_to_the_critics(temperature, cloning):
    agent = built(ReBRAC, return_temperature=temperature, uniform_critic_rows=True, actor_penalty=1)
    fix_output(agent.actor, 0)
    fix_critics(agent.critics, 3, 5)
    assert_near(agent.actor_loss(transitions(4, action=floats(0.5, 1, 0.5, 1)[:, None])), cloning - 1)


def test_a_minibatch_that_cannot_be_halved_is_refused():
    with pytest.raises(InputError, match="even batch_size"):
        ReBRAC(return_temperature=0.1, uniform_critic_rows=True, batch_size=7)
