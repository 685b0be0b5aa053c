"""BC, TD3+BC and IQL."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete

from lightning_rl import ALHBC, BC, IQL, SAC, TD3, TD3BC, OfflineAgent
from lightning_rl.functional.objectives import expectile_loss
from tests.algorithms.parts import (
    assert_near,
    box,
    built,
    changed,
    fix_critics,
    fix_output,
    floats,
    linear_critics,
    measured,
    transitions,
    weights_of,
)
from tests.helpers import fit, tiny
from tests.test_contract import data_for


def test_bc_regresses_continuous_actions():
    agent = built(BC, actions=box(2))
    fix_output(agent.actor, np.arctanh(0.5), 0)
    assert measured(agent, transitions(2, action=floats((1, 0), (0.5, -1)))) == pytest.approx({"loss/actor": 0.3125})


def test_bc_classifies_discrete_actions():
    agent = built(BC, actions=Discrete(2))
    fix_output(agent.actor, 0, math.log(3))
    assert measured(agent, transitions(2, action=torch.tensor([0, 1])))["loss/actor"] == pytest.approx(0.836988)
    assert agent.act(torch.zeros(1, 2), explore=False).tolist() == [1]


@pytest.mark.parametrize("scale", [1, 1000])
def test_td3bc_weighs_the_first_critic_by_its_own_size(scale):
    agent = built(TD3BC, hidden=[], max_leeway=None)
    bias = fix_output(agent.actor, 0).bias
    linear_critics(agent.critics, (scale, 0, scale, 0), (0, 0, 0, -1e6))  # Q₁ = scale · (s₀ + a)
    loss = agent.actor_loss(transitions(2, obs=floats((3, 0), (-1, 0)), action=floats((0.5,), (0.1,))))
    assert_near(loss, -2.5 * 1 / 2 + 0.13)
    assert_near(torch.autograd.grad(loss, bias)[0], [-2.5 / 2 - 0.6])  # none of it through λ


def test_alhbc_has_the_same_actor_loss_and_delay():
    agent = built(ALHBC, policy_delay=2)
    fix_output(agent.actor, 0)
    fix_critics(agent.critics, 7, -3)
    assert measured(agent, transitions(action=torch.full((8, 1), 0.5)))["loss/actor"] == pytest.approx(-2.25)
    assert agent.due(1) == {"actor_due": False, "hypothesis_due": False}
    assert agent.due(10) == {"actor_due": True, "hypothesis_due": True}


def test_expectile_loss():
    assert_near(expectile_loss(floats(2, -1), 0.7), 1.55)


@pytest.mark.parametrize(
    ("lower_q", "value_loss", "weight"), [(1.5, 0.175, 4.481689), (0, 0.3, 0.049787), (101, 7000, 100)]
)
def test_iql_losses(lower_q, value_loss, weight):
    agent = built(IQL, max_leeway=None)
    fix_critics(agent.target_critics.network, 200, lower_q)
    fix_critics(agent.critics, 2, 4)
    fix_output(agent.value, 1)
    fix_output(agent.actor, 0)
    batch = transitions(2, action=floats((1,), (-1,)), reward=floats(1, 1), discount=floats(0.5, 0))
    expected = {
        "loss/value": value_loss,
        "loss/critic": (0.25 + 1) / 2 + (6.25 + 9) / 2,  # towards 1.5 and 1
        "loss/actor": weight * 1.418939,
        "iql/weight": weight,
    }
    assert measured(agent, batch) == pytest.approx(expected, rel=1e-5)


def test_an_iql_update_moves_every_network():
    agent = built(IQL)
    before = weights_of(agent)
    agent.optimize(transitions())
    assert changed(agent, before) == {"value", "critics", "target_critics", "actor", "log_std"}


@pytest.mark.parametrize("online", [SAC, TD3])
def test_offline_agent_as_first_parent_makes_an_off_policy_algorithm_learn_from_a_log(online):
    class Mine(OfflineAgent, online):
        pass

    assert fit(tiny(Mine), data_for(Mine, "vector", "Box")).progress.updates == 130
