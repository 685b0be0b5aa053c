"""Columns without a role that seem to mark episodes."""

import numpy as np
import pandas as pd
import pytest

from lightning_rl import InputError
from lightning_rl.data.datasets import read_dataset
from tests.datasets.logs import SMALL_LOG_PAIRS, pairs, small_log
from tests.datasets.test_arrays import write_hdf5

ROW = np.arange(8)
# Each as it is if it also ends an episode at row 3, and as it is if it agrees with the log's flags.
MARKERS = {
    "episode_id": ([0, 0, 0, 1, 2, 2, 3, 3], [0, 0, 0, 1, 1, 1, 2, 2]),
    "Run ID": (list("aaabccdd"), list("aaabbbcc")),
    "env": ([0, 0, 0, 0, 1, 1, 1, 1], [0] * 8),
    "done": (ROW == 3, np.isin(ROW, [2, 5])),
    "infos/TimeLimit.truncated": (["yes" if row == 3 else "no" for row in ROW], ROW == 5),
    "is_first": (ROW == 4, ROW % 3 == 0),
    "step": ([0, 1, 2, 0, 0, 1, 0, 1], ROW % 3),
}


def stored(form, **extra):
    log = small_log(observations=small_log()["observations"][:, 0], actions=ROW / 2) | extra
    if form == "log.npz":
        np.savez(form, **log)
    elif form == "log.hdf5":
        write_hdf5(form, log)
    elif form == "log.csv":
        pd.DataFrame(log).to_csv(form, index=False)
    return {"dict": log, "frame": form == "frame" and pd.DataFrame(log)}.get(form, form)


@pytest.mark.parametrize("form", ["dict", "frame", "log.npz", "log.hdf5", "log.csv"])
def test_a_marker_is_refused_only_if_it_would_end_another_episode(form):
    for name, (differs, agrees) in MARKERS.items():
        with pytest.raises(InputError, match=f"'{name}' has no role, but seems to end an episode at row 3"):
            read_dataset(stored(form, **{name: differs}))
        assert pairs(read_dataset(stored(form, **{name: agrees}))) == SMALL_LOG_PAIRS


def test_a_marker_can_be_ignored():
    log = small_log(episode_id=ROW % 2)
    assert pairs(read_dataset(log, columns={"episode": []})) == SMALL_LOG_PAIRS
    assert pairs(read_dataset(log, strict_reading=False)) == SMALL_LOG_PAIRS


def test_a_batch_marks_episodes_only_if_nothing_else_does():
    assert pairs(read_dataset(small_log(batch=ROW // 2, timeout=np.full(8, 30)))) == SMALL_LOG_PAIRS
    with pytest.raises(InputError, match="add 'episode: batch'"):
        read_dataset(small_log(batch=ROW // 2, timeouts=None))


@pytest.mark.parametrize("bounds", [{"episode_lengths": [3, 3, 2]}, {"episode_ends": [3, 6, 8]}])
def test_an_array_with_an_entry_for_each_episode_is_a_marker(bounds):
    assert pairs(read_dataset(small_log(**bounds))) == SMALL_LOG_PAIRS
    with pytest.raises(InputError, match="at row 5"):
        read_dataset(small_log(timeouts=None, **bounds))


def test_markers_are_sorted_with_their_rows():
    log = {name: values[::-1] for name, values in small_log(at=ROW, episode_id=ROW // 3).items()}
    assert pairs(read_dataset(log, columns={"time": "at"})) == SMALL_LOG_PAIRS
