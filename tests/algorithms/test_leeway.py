"""Values move an offline policy only as far as its log has tried other actions."""

import numpy as np
import pytest
import torch

from lightning_rl import ALHBC, CQL, IQL, TD3BC, TSRL, OfflineData, ReBRAC
from lightning_rl.functional.objectives import leeway, tethered
from tests.algorithms.parts import assert_near, floats, transitions
from tests.helpers import fit, tiny

QUICK = {"hidden": [32, 32], "batch_size": 64, "lr": 3e-3}


def controller(level):
    return np.clip(12 + 0.5 * (120 - level), 0, 40)


def tank_log(rows=1000):
    """A tank that should stand at 120, and starts anywhere. Its controller soon earns rewards near 0."""
    random, table = np.random.default_rng(0), []
    for row in range(rows):
        level = table[-1][-1] if row % 25 else random.uniform(60, 160)
        table.append((level, controller(level), 0.9 * level + controller(level)))
    level, inflow, reached = np.array(table).T[..., None]
    log = {"observations": level, "actions": inflow, "next_observations": reached}
    return log | {"rewards": -abs(reached[:, 0] - 120) / 100, "terminals": np.zeros(rows)}


def one_state_log(actions, rewards):
    log = {"observations": np.zeros((len(actions), 1)), "actions": actions, "rewards": rewards}
    return log | {"terminals": np.ones(len(actions)), "timeouts": np.zeros(len(actions))}


@pytest.mark.parametrize("kind", [TD3BC, ALHBC, TSRL, ReBRAC, IQL])
def test_a_deterministic_controller_is_copied(kind):
    policy = fit(tiny(kind, **QUICK), OfflineData(tank_log(), steps=200)).policy()
    levels = np.array([[110.0], [120.0], [130.0]])
    np.testing.assert_allclose(policy(levels), controller(levels), atol=1)


def test_the_leeway_is_the_share_of_variance_that_the_state_leaves_open():
    logged = floats(-1, 1)[:, None].expand(2, 3)
    assert_near(leeway(logged * floats(1, 0.5, 0), logged, 0.9), (0, 0.25, 0.9))


@pytest.mark.parametrize(("pull", "gradient"), [(0.1, (0.6, -0.4)), (9, (0.625, -0.375)), (-9, (0.375, -0.625))])
def test_only_a_pull_beyond_the_leeway_is_cut(pull, gradient):
    logged, predicted = floats(-1, 1)[:, None], floats(-0.5, 0.5)[:, None].requires_grad_()
    action = tethered(predicted, logged, 1, 0.95)
    ((action - logged).square().mean() + pull * action.sum()).backward()
    assert_near(predicted.grad[:, 0], gradient)


@pytest.mark.filterwarnings("error:The update runs eagerly")
def test_a_tethered_update_compiles(interpreted):
    eager, compiled = (fit(tiny(TD3BC, compile=each), OfflineData(tank_log(), steps=20)) for each in (False, True))
    assert compiled.run.compiled
    torch.testing.assert_close(compiled.actor.state_dict(), eager.actor.state_dict())


@pytest.mark.parametrize(("size", "shares", "caution"), [(0.5, 0.5, 1), (20, 0.5, 20), (20, 0.75, 80)])
def test_cql_is_more_cautious_with_large_values_and_predictable_choices(size, shares, caution):
    values = size + (1 - torch.eye(2)) * np.log(1 / shares - 1)
    assert_near(CQL().caution(transitions(2, action=torch.tensor([0, 1])), values), caution, 1e-3)


@pytest.mark.parametrize("kind", [IQL, CQL])
def test_rare_rewards_keep_their_ratio(kind):
    actions = np.arange(1000) % 2 if kind is CQL else np.linspace(-1, 1, 1000)[:, None]
    agent = tiny(kind)
    stream = agent.prepare(OfflineData(one_state_log(actions, np.r_[1, 2, np.zeros(998)]), held_out=0))
    assert_near(agent.transitions(stream.rows.gather(np.arange(2))).reward, (200**0.5, 800**0.5), 1e-3)


def test_cql_takes_the_choice_with_the_higher_mean():
    actions = np.arange(1000) % 2
    log = one_state_log(actions, np.where(actions, 100 * (np.arange(1000) % 10 == 1), 5))
    assert fit(tiny(CQL, **QUICK), OfflineData(log, steps=100)).policy()([0.0]) == 1
