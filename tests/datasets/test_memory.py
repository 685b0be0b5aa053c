import tracemalloc

import numpy as np
import pytest

from lightning_rl import IQL, OfflineData
from lightning_rl.data.datasets import read_dataset
from lightning_rl.data.datasets.blocks import BLOCK_ROWS
from tests.helpers import tiny

ROWS = 500_000


@pytest.mark.parametrize("in_file", [False, True])
def test_a_log_of_hoppers_width_needs_at_most_half_as_much_again(in_file):
    random, steps = np.random.default_rng(0), np.arange(ROWS)
    log = {
        "observations": random.random((ROWS, 11), dtype=np.float32),
        "actions": random.random((ROWS, 3), dtype=np.float32),
        "rewards": random.random(ROWS, dtype=np.float32),
        "terminals": steps % 700 == 699,
        "timeouts": steps % 1000 == 999,
    }
    size, rewards, agent = sum(values.nbytes for values in log.values()), log["rewards"].copy(), tiny(IQL)
    np.savez("log.npz", **log)
    agent.prepare(OfflineData({name: values[:100] for name, values in log.items()}))  # for what it imports
    tracemalloc.start()
    try:
        agent.prepare(OfflineData("log.npz" if in_file else log, max_episode_steps=400)).rows.episodes()
        peak = tracemalloc.get_traced_memory()[1] + (0 if in_file else size)
    finally:
        tracemalloc.stop()
    assert size < peak < 1.5 * size
    assert np.array_equal(log["rewards"], rewards)


def test_time_limits_and_returns_carry_across_blocks():
    steps = np.arange(2 * BLOCK_ROWS + 5.0)
    log = {"observations": steps, "next_observations": steps + 1, "actions": steps, "rewards": np.ones(len(steps))}
    dataset = read_dataset(log | {"terminals": steps == 6}, max_episode_steps=30)
    assert dataset.episode_returns().tolist() == [7] + [30] * ((len(steps) - 7) // 30) + [(len(steps) - 7) % 30]
