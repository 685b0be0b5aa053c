"""The record of what training saw, by itself."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

from lightning_rl.spaces.kinds import Masked, Slot
from lightning_rl.spaces.observations import Observations
from lightning_rl.spaces.seen import Columns, Seen


def box(*shape):
    return Box(-np.inf, np.inf, shape)


def after(rows, space=None, size=1000):
    rows = torch.tensor(rows).float()
    seen, columns = Seen(), Columns(Observations(space or box(rows.shape[1])))
    for part in rows.split(size):
        seen.add_steps(part, columns)
    return seen, columns


@pytest.mark.parametrize("size", [1, 30])
def test_about_a_hundredth_of_new_rows_is_unfamiliar_whatever_the_number_of_columns(size):
    rows = np.random.default_rng(0).standard_t(4, (60_000, size))
    seen, columns = after(rows[:50_000])
    assert 0.002 < seen.unfamiliar(rows[50_000:], columns).any(axis=1).mean() < 0.02


def test_early_exploration_and_a_faulty_reading_do_not_stretch_a_range():
    rows = np.random.default_rng(0).uniform(10, 20, (10_000, 1))
    rows[:3000] *= 100
    rows[-20:-10] = 9999
    seen, columns = after(rows)
    np.testing.assert_allclose(seen.bounds(columns), [[9.5], [20.5]], atol=0.15)
    rows[:3000], logged = rows[3000:6000] - 5, Seen()
    logged.add_log(torch.tensor(rows).float().split(4096), len(rows), columns)
    [low], [high] = logged.bounds(columns)
    assert 4 < low < 5 and 20 < high < 21


def test_grouping_and_storing_change_nothing():
    rows = np.random.default_rng(0).normal(size=(9000, 2))
    whole, columns = after(rows, size=9000)
    resumed = Seen(**after(rows[:5000], size=37)[0].state())
    resumed.add_steps(torch.tensor(rows[5000:]).float(), columns)
    assert resumed.state() == whole.state()


def test_a_discrete_value_is_familiar_if_it_ever_came_and_a_constant_only_as_it_was():
    rows = np.tile([0.1, 0, 0, -1], (5000, 1))
    rows[0] = 0.1, 1, 0, 1
    seen, columns = after(rows, Dict(a=box(), b=MultiBinary(2), c=Discrete(3, start=-1)))
    asked = np.array([[0.1, 1, 0, 1], [0.1001, 0, 1, 0]])
    assert seen.unfamiliar(asked, columns).tolist() == [[False] * 4, [True, False, True, True]]


@pytest.mark.parametrize(
    ("space", "names"),
    [
        (box(2), ["obs[0]", "obs[1]"]),
        (Masked(box(1, 2), 3), ["obs[0, 0]", "obs[0, 1]"]),
        (Tuple([box(), Discrete(2)]), ["obs.0", "obs.1"]),
        (Masked(Dict(arm=Dict(angle=box(2)), gear=Discrete(2)), 3), ["arm.angle[0]", "arm.angle[1]", "gear"]),
        (Masked(Slot(box(1), ["a", "b"], numbered=True), 3), ["obs", "agent_number"]),
        (Dict(camera=Box(0, 255, (8, 8, 1), np.uint8), speed=box(1)), ["speed"]),
    ],
)
def test_columns_are_named_as_the_env_has_them(space, names):
    columns = Columns(Observations(space))
    assert [columns.name(column) for _, at in columns.parts for column in at] == names
