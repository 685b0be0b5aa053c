from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_rl import OfflineData
from lightning_rl.data.datasets import read_dataset
from lightning_rl.data.datasets.blocks import BLOCK_ROWS
from lightning_rl.utils.errors import InputError
from tests.datasets.logs import NEXT_OBSERVATIONS, SMALL_LOG_PAIRS, pairs, small_log

pytestmark = pytest.mark.filterwarnings("error")
LOGS = Path(__file__).parents[3] / "shared" / "data"


def write_hdf5(path, log):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.update(log)


def test_successors_are_derived_within_episodes_without_a_copy():
    observations = small_log()["observations"].astype(np.float32)
    dataset = read_dataset(small_log(observations=observations))
    assert pairs(dataset) == SMALL_LOG_PAIRS
    assert dataset.successors is dataset.observations is observations
    assert dataset.successor_rows.tolist() == [1, 2, 2, 4, 5, 7]
    assert dataset.actions.tolist() == [[0], [10], [20], [30], [40], [60]]
    assert dataset.rewards.tolist() == [0, 1, 2, 3, 4, 6]
    assert np.flatnonzero(dataset.ends).tolist() == [2, 4, 5]


def test_listed_successors_keep_every_row_and_reveal_cuts():
    dataset = read_dataset(small_log(next_observations=NEXT_OBSERVATIONS, timeouts=None))
    assert pairs(dataset) == [(0, 1), (1, 2), (2, None), (10, 11), (11, 12), (12, 13), (20, 21), (21, 22)]
    assert np.flatnonzero(dataset.ends).tolist() == [2, 5, 7]


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"terminals": np.float32(np.arange(8) == 2)[:, None], "rewards": np.arange(8)[:, None]}, {}),
        ({"actions": list(range(0, 80, 10)), "notes": object()}, {}),
        ({"timeouts": None, "episode": list("aaabbbaa")}, {}),
        ({"timeouts": None, "episode": 10**12 + np.arange(8) // 3}, {}),
        ({"timeouts": None}, {"max_episode_steps": 3}),
        ({"terminals": None, "dones": np.arange(8) == 2}, {"columns": {"terminals": "dones"}}),
        ({"x": small_log()["observations"][:, 0], "y": small_log()["observations"][:, 1]},
         {"columns": {"observations": ["x", "y"]}}),
    ],
)  # fmt: skip
def test_other_ways_to_say_the_same(changes, options):
    assert read_dataset(small_log(**changes), **options).fingerprint() == read_dataset(small_log()).fingerprint()


def test_the_time_limit_counts_from_each_episodes_start():
    dataset = read_dataset(small_log(timeouts=None), max_episode_steps=4)
    assert dataset.rows.tolist() == [0, 1, 2, 3, 4, 5]


def test_unmarked_cuts_get_a_warning_unless_ruled_out():
    with pytest.warns(UserWarning, match="max_episode_steps"):
        read_dataset(small_log(timeouts=None))
    assert len(read_dataset(small_log(timeouts=None), columns={"timeouts": []})) == 7


def test_unmarked_cuts_are_at_the_envs_time_limit():
    log = {"observations": np.zeros((450, 3)), "actions": np.zeros(450), "rewards": np.zeros(450)}
    assert OfflineData(log, env="Pendulum-v1").transitions.episode_lengths().tolist() == [199, 199, 49]
    assert len(OfflineData(log, env="Pendulum-v1", columns={"timeouts": []}).transitions) == 449


def test_a_data_frame_is_named_arrays():
    frame = pd.DataFrame({key: v.reshape(8, -1)[:, 0] for key, v in small_log().items()})
    assert pairs(read_dataset(frame)) == SMALL_LOG_PAIRS


@pytest.mark.parametrize(("shape", "dtype"), [((8, 4, 4, 3), np.uint8), ((8, 4), np.float32)])
def test_only_images_stay_bytes(shape, dtype):
    assert read_dataset(small_log(observations=np.ones(shape, np.uint8))).observations.dtype == dtype


def test_cuts_and_bad_values_are_found_at_block_borders():
    steps = np.arange(BLOCK_ROWS + 9.0)
    log = {"observations": steps, "next_observations": steps + 1, "actions": steps, "rewards": steps.copy()}
    log["next_observations"][BLOCK_ROWS - 1 : BLOCK_ROWS + 1] = -1
    assert read_dataset(log).episode_lengths().tolist() == [BLOCK_ROWS, 1, 8]
    log["rewards"][BLOCK_ROWS + 2] = np.nan
    with pytest.raises(InputError, match=f"rewards, row {BLOCK_ROWS + 2} "):
        read_dataset(log)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": np.arange(7)}, "rewards has 7 rows, but observations has 8"),
        ({"actions": [0, 0, 0, np.nan, 0, 0, 0, 0]}, "actions, row 3 .* found nan"),
        ({"rewards": [0, 1e300, 0, 0, 0, 0, 0, 0]}, "rewards, row 1 .* fits float32"),
        ({"terminals": np.full(8, 0.5)}, "terminals, row 0 .* found 0.5"),
        ({"rewards": None, "reward": np.arange(8)}, "no 'rewards'.* Did you mean reward?"),
        ({"rewards": np.ones((8, 2))}, "rewards needs one value a row"),
        ({"next_observations": np.ones((8, 3))}, r"next_observations .*\(8, 3\)"),
        ({"terminals": None, "dones": np.arange(8) == 2}, "terminals: dones"),
        ({"timeouts": None, "Episode ID": np.arange(8) // 3}, "episode: Episode ID"),
        ({"episode": np.arange(8) % 2}, "interleaved"),
        ({"episode": [0, np.nan, 0, 0, 0, 0, 0, 0]}, "episode, row 1"),
        ({"actions": list("abcdefgh")}, "actions must hold numbers"),
        ({"actions": [[1], [1, 2]]}, "actions is not a plain array"),
        ({"observations": []}, "observations must be an array"),
        ({"timeouts": np.ones(8), "terminals": None}, "No row has a successor"),
    ],
)
def test_bad_arrays(changes, message):
    with pytest.raises(InputError, match=message):
        read_dataset(small_log(**changes))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"reward": "rewards"}}, "Did you mean rewards"),
        ({"columns": {"actions": []}}, "nothing for actions"),
        ({"csv": {"decimal": ","}}, "only for files"),
        ({"max_episode_steps": 0}, "at least 1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        read_dataset(small_log(), **options)


@pytest.mark.parametrize(("name", "write"), [("log.hdf5", write_hdf5), ("log.npz", lambda p, log: np.savez(p, **log))])
def test_files(tmp_path, name, write):
    path = tmp_path / name
    write(path, small_log(**{"infos/qpos": np.ones(3), "metadata/algorithm": b"SAC"}))
    assert read_dataset(path).fingerprint() == read_dataset(small_log()).fingerprint()
    write(path, small_log(rewards=np.where(np.arange(8) == 4, 1e300, 0)))
    with pytest.raises(InputError, match=f"{name}: rewards, row 4"):
        read_dataset(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match=f"{name}: .*(truncated|intact)"):
        read_dataset(path)


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    np.savez(tmp_path / "extra.npz", **small_log(infos=[Trap()]))
    np.savez(tmp_path / "used.npz", **small_log(actions=[Trap()] * 8))
    assert pairs(read_dataset(tmp_path / "extra.npz")) == SMALL_LOG_PAIRS
    with pytest.raises(InputError, match="actions is not a plain array"):
        read_dataset(tmp_path / "used.npz")
    assert not (tmp_path / "unpickled").exists()


def test_unknown_sources(tmp_path):
    (tmp_path / "log.pkl").touch()
    for source, message in ((tmp_path / "log.pkl", "ends in one of"), (tmp_path / "a.npz", "No such"), (3, "got int")):
        with pytest.raises(InputError, match=message):
            read_dataset(source)


@pytest.mark.parametrize(
    ("name", "rows", "episodes"),
    [("hopper-medium", 9013, 21), ("halfcheetah-medium", 8991, 18), ("walker2d-medium-replay", 10394, 40)],
)
def test_d4rl_logs_with_and_without_timeouts(name, rows, episodes):
    pytest.importorskip("h5py")
    path = LOGS / f"{name}-v2-10k.hdf5"
    if not path.exists():
        pytest.skip("needs D4RL logs")
    full = read_dataset(path)
    assert (len(full), full.ends.sum()) == (rows, episodes)
    assert read_dataset(path, columns={"timeouts": []}).fingerprint() == full.fingerprint()
    derived = read_dataset(path, columns={"next_observations": []})
    assert len(derived) == rows - (full.ends & ~full.terminals).sum()
    going = ~derived.terminals
    assert np.array_equal(derived.successors[derived.successor_rows[going]], full.successors[derived.rows[going]])
