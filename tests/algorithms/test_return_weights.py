"""Drawing logged rows by their episode's return."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest

from lightning_rl import BC, InputError, OfflineData
from lightning_rl.data.replay.return_weights import ReturnWeighted
from tests.helpers import assert_same_run, fit, tiny
from tests.test_contract import KINDS, break_move_and_resume, data_for, is_offline


def log_of(*episodes, terminate=False):
    """Each episode is (rows, return). An observation is its row's number, and an action its episode's."""
    lengths, returns = map(np.array, zip(*episodes, strict=True))
    numbers = np.arange(lengths.sum(), dtype=np.float32)[:, None]
    ends = np.isin(numbers[:, 0], lengths.cumsum() - 1)
    return {
        "observations": numbers,
        "next_observations": numbers + 1,
        "actions": np.repeat(np.arange(len(lengths)) + 0.5, lengths)[:, None],
        "rewards": np.repeat(returns / lengths, lengths),
        "terminals": ends & terminate,
        "timeouts": ends,
    }


def rows_of(*episodes, terminate=False, held_out=0):
    return OfflineData(log_of(*episodes, terminate=terminate), held_out=held_out).split(0.99)[0]


def chances(rows, temperature):
    drawn = ReturnWeighted(temperature).choose(rows, 1, 200_000, np.random.default_rng(0))
    return np.bincount(drawn, minlength=len(rows)) / len(drawn)


@pytest.mark.parametrize("terminate", [False, True])
def test_a_row_is_drawn_by_the_exponential_of_its_episodes_standing(terminate):
    rows = rows_of((3, 0), (1, 10), terminate=terminate)
    expected = np.array([1, 1, 1, math.e]) / (3 + math.e)
    assert chances(rows, 1) == pytest.approx(expected, abs=0.004)
    assert ReturnWeighted(1).effective_rows(rows) == pytest.approx(1 / np.square(expected).sum())


@pytest.mark.parametrize("episodes", [[(4, 8), (1, 8)], [(5, -5)]])
def test_equal_returns_are_drawn_uniformly(episodes):
    assert chances(rows_of(*episodes), 0.1) == pytest.approx([0.2] * 5, abs=0.004)


def test_a_tiny_temperature_keeps_only_the_best_episode():
    assert chances(rows_of((2, 1), (2, 3), (2, 2)), 1e-9) == pytest.approx([0, 0, 0.5, 0.5, 0, 0], abs=0.004)


def test_a_stray_row_does_not_flatten_the_weights():
    shares = np.add.reduceat(chances(rows_of((200, 1000), (1, 0), (200, 1100)), 1), [0, 200, 201])
    assert shares[2] / shares[0] == pytest.approx(math.e, rel=0.02)


@pytest.mark.parametrize(("terminate", "best"), [(False, 1), (True, 2)])
def test_a_short_episode_of_costs_is_best_only_if_it_really_ended(terminate, best):
    rows = rows_of((20, -100), (20, -90), (2, -12), terminate=terminate)
    assert np.add.reduceat(chances(rows, 0.001), [0, 20, 40])[best] == pytest.approx(1)


def test_held_out_rows_are_never_drawn_and_their_episodes_set_no_scale():
    rows = rows_of((2, 0), (4, 10), (2, 1000), held_out=0.5)
    assert chances(rows, 1) == pytest.approx(np.array([1, 1, math.e, math.e]) / (2 + 2 * math.e), abs=0.004)


def test_rows_that_are_left_out_shift_no_weights():
    rows = rows_of((3, 0), (1, 5), (2, 10), terminate=True).without_terminals()
    assert chances(rows, 1) == pytest.approx(np.array([1, 1, math.e]) / (2 + math.e), abs=0.004)


def test_the_chooser_keeps_nothing_for_each_row():
    rows, chooser = rows_of(*[(1000, total) for total in range(500)]), ReturnWeighted(0.1)
    tracemalloc.start()
    chooser.choose(rows, 1, 256, np.random.default_rng(0))
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < len(rows) / 10
    assert peak < 9 * len(rows)  # the rewards once, in double precision


def test_cloning_follows_the_better_of_two_controllers(capsys):
    log = log_of((100, 0), (100, 50)) | {"observations": np.zeros((200, 1)), "next_observations": np.zeros((200, 1))}
    for temperature, action in ((None, 1), (0.1, 1.5)):
        agent = BC(hidden=[], lr=0.03, return_temperature=temperature)
        fit(agent, OfflineData(log, steps=200, action_range=(0, 2), held_out=0))
        assert agent.policy()([0.0]) == pytest.approx([action], abs=0.05)
    assert capsys.readouterr().err.count("the 200 rows count as 100 effective rows") == 1


def test_weights_that_leave_a_few_rows_are_warned_of():
    with pytest.warns(UserWarning, match="count as 5 effective rows.*raise return_temperature"):
        fit(tiny(BC, return_temperature=0.01), OfflineData(log_of((5, 9), (200, 1)), steps=1, held_out=0))


@pytest.mark.parametrize("temperature", [0, -1, math.nan])
def test_the_temperature_must_be_positive(temperature):
    with pytest.raises(InputError, match="return_temperature cannot be"):
        BC(return_temperature=temperature)


@pytest.mark.parametrize("kind", [kind for kind in KINDS.values() if is_offline(kind)])
def test_every_offline_algorithm_draws_by_return(kind):
    data = data_for(kind, "stack" if kind is KINDS["VAE"] else "vector", kind.action_spaces[0])
    stream = tiny(kind, return_temperature=0.01).prepare(data)
    rewards = stream.pipeline.sample(stream.rows, 1, 100, np.random.default_rng(0)).reward
    assert rewards.min() > 39.5 / 59  # the last episode that is not held out


def test_a_weighted_run_resumes_exactly(tmp_path):
    make_agent, make_data = partial(tiny, BC, return_temperature=0.5), partial(data_for, BC, "vector", "Box")
    fit(make_agent(), make_data(), tmp_path / "whole")
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (2,)))
