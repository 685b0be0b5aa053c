import numpy as np
import pandas as pd
import pytest

from lightning_rl.data.datasets import read_dataset
from lightning_rl.spaces.observations import lost_offsets
from tests.datasets.logs import small_log
from tests.datasets.test_arrays import write_hdf5

pytestmark = pytest.mark.filterwarnings("error")
STEPS, RANDOM = np.arange(2000), np.random.default_rng(0)
LOST = {
    "Unix seconds": 1.7e9 + STEPS,
    "two rows": 1.7e9 + STEPS[:2],
    "whole seconds": 1_700_000_000 + STEPS,
    "Unix minutes": 1.7e9 + 60 * STEPS,
    "Unix nanoseconds": 1_700_000_000_000_000_000 + STEPS,
    "a countdown without a sign": np.uint64(2**63 + 2000) - STEPS.astype(np.uint64),
    "a longitude": 148.85837 + 1e-7 * STEPS,
    "noise on an offset": -1e9 + RANDOM.normal(size=2000),
    "a gap in the readings": np.where(STEPS == 5, 0, 1.7e9 + STEPS),
}
KEPT = {
    "noise": RANDOM.normal(size=2000),
    "large noise": 1e12 * RANDOM.normal(size=2000),
    "tiny noise": 1e-12 * RANDOM.normal(size=2000),
    "a constant": np.full(2000, 1.7e9 + 1),
    "a counter": STEPS,
    "Unix days": 1.7e9 + 86_400 * STEPS,
    "air pressure": 101_325 + RANDOM.normal(size=2000).cumsum(),
    "coming to rest": 120 + 0.05 * 0.98**STEPS,
    "decay to nothing": 0.5**STEPS,
    "what float32 holds exactly": 2.0**30 + 128 * STEPS,
    "truth values": STEPS % 2 == 0,
    "one row": np.array([1.7e9]),
    "infinities": np.full(2000, np.inf),
}


@pytest.mark.parametrize("name", LOST)
def test_lost_differences_are_found(name):
    column = LOST[name]
    assert lost_offsets(np.column_stack([np.ones_like(column), column])).tolist() == [0, round(float(column[0]))]


@pytest.mark.parametrize("name", KEPT)
def test_ordinary_columns_pass(name):
    assert lost_offsets(KEPT[name][:, None]).tolist() == [0]


@pytest.mark.parametrize("rows", [8, 40_000])
def test_a_table_keeps_them(rows):
    steps = np.arange(rows)
    table = pd.DataFrame({"level": np.sin(steps), "time": 1_700_000_000 + steps, "actions": 0.5, "rewards": 1})
    table.assign(episode=10**12 + steps // 4, room=293.15).to_csv("log.csv", index=False)
    dataset = read_dataset("log.csv", columns={"observations": ["level", "time"]})
    assert np.array_equal(dataset.observations[:, 1], table.time)
    assert read_dataset("log.csv", columns={"observations": ["level", "room"]}).observations.dtype == np.float32


@pytest.mark.parametrize("source", ["dict", "log.npz", "log.hdf5"])
def test_arrays_keep_them_but_for_rewards(source):
    log = small_log(observations=np.arange(8.0)[:, None] + [0, 1.7e9, 0], rewards=1e10 + np.arange(8))
    np.savez("log.npz", **log)
    if source == "log.hdf5":
        write_hdf5(source, log)
    with pytest.warns(UserWarning, match="rewards differ by so little"):
        dataset = read_dataset(log if source == "dict" else source)
    assert np.array_equal(dataset.observations, log["observations"])
