"""The warning about a policy that acts as its log never did."""

import warnings

import numpy as np
import pytest
import torch

from lightning_rl import BC, IQL, TD3BC, OfflineData
from lightning_rl.algorithms.offline.straying import warn_of_straying
from tests.algorithms.parts import fix_output
from tests.helpers import fit, tiny
from tests.test_contract import KINDS, is_offline

FAR = "far from the log"


def tank_log(controller, rows=1000):
    """A tank that should stand at 120, and starts anywhere. A good controller soon earns rewards near 0."""
    random, table = np.random.default_rng(0), []
    for row in range(rows):
        level = table[-1][-1] if row % 25 else random.uniform(60, 160)
        inflow = np.clip(controller(level, random), 0, 40)
        table.append((level, inflow, 0.9 * level + inflow))
    level, inflow, reached = np.array(table).T[..., None]
    log = {"observations": level, "actions": inflow, "next_observations": reached}
    return log | {"rewards": -abs(reached[:, 0] - 120) / 100, "terminals": np.zeros(rows)}


def near_perfect(level, random):
    return 12 + 0.5 * (120 - level) + random.normal(0, 0.1)


def complaints(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return [str(each.message) for each in caught if FAR in str(each.message)]


def complaints_about(outputs, actions, observations=None, **settings):
    """For a policy whose last layer always gives these outputs."""
    rows = len(actions)
    observations = np.linspace(-1, 1, rows)[:, None] if observations is None else observations
    log = {"observations": observations, "actions": actions, "rewards": np.zeros(rows), "timeouts": np.zeros(rows)}
    agent = tiny(BC)
    stream = agent.prepare(OfflineData(log | {"terminals": np.ones(rows)}, held_out=0, **settings))
    fix_output(agent.actor, *outputs)
    return complaints(lambda: warn_of_straying(agent, stream))


@pytest.mark.parametrize(("kind", "strays"), [(TD3BC, True), (BC, False), (IQL, False)])
def test_a_near_perfect_log_is_copied_or_else_warned_of(kind, strays):
    agent = kind(hidden=[32, 32], batch_size=64, lr=3e-3)
    said = complaints(lambda: fit(agent, OfflineData(tank_log(near_perfect), steps=300)))
    assert (abs(agent.policy()([120.0])[0] - 12) > 2, len(said)) == (strays, strays)


@pytest.mark.parametrize("kind", [kind for kind in KINDS.values() if is_offline(kind) and kind.has_policy])
def test_every_offline_policy_is_checked(kind):
    log = tank_log(near_perfect)
    if "Box" not in kind.action_spaces:
        log["actions"] = (log["actions"][:, 0] // 5).astype(int)
    with pytest.warns(UserWarning, match=FAR):
        fit(tiny(kind, **{"tdm_steps": 1} if "tdm" in kind.setting_types else {}), OfflineData(log, steps=2))


def test_any_action_is_near_a_log_of_random_ones():
    assert not complaints_about([9], np.random.default_rng(0).uniform(-1, 1, (500, 1)))


@pytest.mark.parametrize(("output", "strays"), [(0.01, False), (0.1, True)])
def test_a_log_whose_action_never_varies(output, strays):
    assert len(complaints_about([output], np.zeros((500, 1)), action_range=(-1, 1))) == strays


def test_one_action_among_several_is_named_in_the_logs_units():
    actions = np.c_[np.random.default_rng(0).uniform(0, 40, (500, 3)), np.full(500, 12.0)]
    [said] = complaints_about([0, 0, 0, 0], actions, action_range=(0, 40))
    assert "action 3 (counting from 0) is typically 8 from" in said


def test_a_controller_of_many_readings_is_recognised_from_few_rows():
    readings = np.random.default_rng(0).normal(size=(1000, 30))
    assert complaints_about([0], readings.mean(axis=1, keepdims=True), readings, action_range=(-1, 1))


def test_choices_stray_only_where_the_log_is_consistent():
    [said] = complaints_about([1, 0], (np.arange(500) >= 250).astype(int), action_choices=True)
    assert "another choice" in said
    assert not complaints_about([1, 0], np.random.default_rng(0).integers(2, size=500), action_choices=True)


def test_the_check_leaves_the_run_as_it_was():
    with pytest.warns(UserWarning, match=FAR):
        agent = fit(tiny(BC), OfflineData(tank_log(near_perfect), steps=2))
    stream, state = agent.train().run.stream, torch.get_rng_state()
    drawn = stream.context.random.bit_generator.state
    assert complaints(lambda: warn_of_straying(agent, stream))
    assert torch.equal(state, torch.get_rng_state())
    assert drawn == stream.context.random.bit_generator.state
    assert agent.actor.training
