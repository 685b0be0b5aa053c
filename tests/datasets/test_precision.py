import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from lightning_rl.data.datasets import read_dataset
from lightning_rl.envs.spaces.precision import collapsed_columns
from tests.datasets.logs import small_log
from tests.datasets.test_arrays import write_hdf5

pytestmark = pytest.mark.filterwarnings("error")
STEPS, RANDOM = np.arange(2000), np.random.default_rng(0)
LOST = {
    "Unix seconds": 1.7e9 + STEPS,
    "two rows": 1.7e9 + STEPS[:2],
    "whole seconds": 1_700_000_000 + STEPS,
    "Unix minutes": 1.7e9 + 60 * STEPS,
    "a clock with gaps of a day": 1.7e9 + STEPS % 50 + 86_400 * (STEPS // 50),
    "Unix nanoseconds": 1_700_000_000_000_000_000 + STEPS,
    "a countdown without a sign": np.uint64(2**63 + 2000) - STEPS.astype(np.uint64),
    "a latitude": 48.85837 + 1e-7 * STEPS,
    "noise on an offset": -1e9 + RANDOM.normal(size=2000),
    "a gap in the readings": np.where(STEPS == 5, np.nan, 1.7e9 + STEPS),
}
KEPT = {
    "noise": RANDOM.normal(size=2000),
    "large noise": 1e12 * RANDOM.normal(size=2000),
    "tiny noise": 1e-12 * RANDOM.normal(size=2000),
    "a constant": np.full(2000, 1.7e9 + 1),
    "a constant but for rounding": np.where(STEPS % 2, 0.1 + 0.2, 0.3) * 1024,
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
    assert collapsed_columns(np.column_stack([np.ones_like(column), column])).tolist() == [1]


@pytest.mark.parametrize("name", KEPT)
def test_ordinary_columns_pass(name):
    assert collapsed_columns(KEPT[name][:, None]).tolist() == []


@pytest.mark.parametrize("name", ["Hopper", "HalfCheetah", "Ant", "Humanoid", "Reacher", "Pusher"])
@pytest.mark.parametrize("force", [0, 1])
def test_mujoco_states_pass(name, force):
    pytest.importorskip("mujoco")
    with gym.make(f"{name}-v5") as env:
        env.action_space.seed(0)
        states = np.array([env.reset(seed=0)[0], *(env.step(force * env.action_space.sample())[0] for _ in range(400))])
    for rows in (8, 50, 400):
        assert collapsed_columns(states[:rows]).tolist() == []


@pytest.mark.parametrize("rows", [8, 40_000])
def test_a_table_names_the_column(rows):
    steps = np.arange(rows)
    table = pd.DataFrame({"level": np.sin(steps), "time": 1_700_000_000 + steps, "actions": 0.5, "rewards": 1})
    table.assign(episode=10**12 + steps // 4).to_csv("log.csv", index=False)
    with pytest.warns(UserWarning, match=r"rows in the column 'time', near 1.7e\+09\. Subtract an offset"):
        read_dataset("log.csv", columns={"observations": ["level", "time"]})
    read_dataset("log.csv", columns={"observations": "level"})


@pytest.mark.parametrize("source", ["dict", "log.npz", "log.hdf5"])
def test_arrays_name_the_index(source):
    log = small_log(observations=np.arange(8.0)[:, None] + [0, 1.7e9, 0], rewards=1e10 + np.arange(8))
    np.savez("log.npz", **log)
    if source == "log.hdf5":
        write_hdf5(source, log)
    with pytest.warns(UserWarning, match=r"in column 1 \(counting from 0\) of observations, near \S+; rewards, near"):
        read_dataset(log if source == "dict" else source)
