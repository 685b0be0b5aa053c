"""CPU time per step and peak memory at ten times the steps, buffer rows, envs or dataset rows; and what saving costs.

Each run is a fork of this process, on one thread. It reads memory from /proc, so it needs Linux.

    python benchmarks/growth.py
"""

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from lightning_rl import BC, DQN, PPO, TD3, EnvData, OfflineData
from lightning_rl.callbacks import RunCheckpoint
from tests.helpers import fit, rows_of

SMALL: dict[str, Any] = {"hidden": [64, 64], "compile": False}
OBSERVED, ACTED = 11, 3  # as in Hopper
BLOCK = 10_000
SAVING_TARGET = 0.02


class Clock(Callback):
    """From the end of the first cycle, which pays for what is set up on first use, to the end of the last."""

    def __init__(self) -> None:
        self.first: tuple[float, int] | None = None

    def on_train_batch_end(self, trainer: Any, agent: Any, *_: Any) -> None:
        self.last = time.process_time(), agent.progress.steps
        self.first = self.first or self.last

    def per_step(self) -> float:
        assert self.first
        return (self.last[0] - self.first[0]) / (self.last[1] - self.first[1])


class FillBuffer(Callback):
    def on_train_start(self, trainer: Any, agent: Any) -> None:
        buffer = agent.run.stream.buffer
        vector, pixels = torch.randn(BLOCK, OBSERVED), torch.empty(BLOCK, 0, dtype=torch.uint8)
        rows = rows_of(vector, pixels, torch.rand(BLOCK, ACTED), torch.rand(BLOCK), torch.rand(BLOCK), vector, pixels)
        while len(buffer) < buffer.capacity:
            buffer.add(rows)


class TimedSaves(RunCheckpoint):
    """Saves after every cycle, and notes how long the default rule would then wait."""

    def __init__(self) -> None:
        super().__init__(every=1)
        self.timings: list[tuple[float, float, float]] = []

    def _save(self, trainer: Any, agent: Any) -> None:
        wall, cpu = time.monotonic(), time.process_time()
        super()._save(trainer, agent)
        self.timings.append((time.monotonic() - wall, time.process_time() - cpu, self._next_time - time.monotonic()))


# Each case returns an agent, its data, callbacks, and the bytes of data that it must hold.
Setup = tuple[Any, Any, list[Callback], int]


def steps_case(steps: int) -> Setup:
    agent = DQN(**SMALL, buffer_size=5000, warmup_steps=0, batch_size=32, updates=2, epsilon=1.0)
    return agent, EnvData("CartPole-v1", steps=steps, eval_episodes=0), [], 0


def buffer_case(rows: int, steps: int = 600) -> Setup:
    agent = TD3(**SMALL, buffer_size=rows, warmup_steps=0)
    size = rows * (4 * (2 * OBSERVED + ACTED + 2) + 1)
    return agent, EnvData("Hopper-v5", steps=steps, eval_episodes=0), [FillBuffer()], size


def envs_case(envs: int) -> Setup:
    agent = PPO(**SMALL, rollout_steps=32, batch_size=256, passes=2)
    return agent, EnvData("CartPole-v1", steps=25_600, num_envs=envs, eval_episodes=0), [], 0


def dataset_case(rows: int) -> Setup:
    random = np.random.default_rng(0)
    log = {
        "observations": random.random((rows, OBSERVED), np.float32),
        "actions": random.random((rows, ACTED), np.float32),
        "rewards": random.random(rows, np.float32),
        "terminals": np.zeros(rows, bool),
        "timeouts": np.arange(rows) % 1000 == 999,
    }
    return BC(**SMALL), OfflineData(log, steps=1500), [], sum(column.nbytes for column in log.values())


CASES: dict[str, tuple[Callable[[int], Setup], int]] = {
    "Steps (DQN, CartPole)": (steps_case, 10_000),
    "Buffer rows (TD3, Hopper)": (buffer_case, 100_000),
    "Envs (PPO, CartPole)": (envs_case, 8),
    "Dataset rows (BC)": (dataset_case, 100_000),
}


def measure(case: Callable[[int], Setup], size: int) -> tuple[float, float, float]:
    """Microseconds per step, and megabytes of peak memory and of data."""
    agent, data, callbacks, data_bytes = case(size)
    with tempfile.TemporaryDirectory() as folder:
        fit(agent, data, folder, callbacks=[*callbacks, clock := Clock()])
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return 1e6 * clock.per_step(), int(peak) * 1024 / 1e6, data_bytes / 1e6


def measure_saves() -> tuple[float, ...]:
    """The file's megabytes; and the median seconds, CPU seconds and wait until the next save."""
    agent, data, callbacks, _ = buffer_case(1_000_000, steps=250)
    with tempfile.TemporaryDirectory() as folder:
        fit(agent, data, folder, callbacks=[*callbacks, saves := TimedSaves()])
        size = Path(saves.last_model_path).stat().st_size / 1e6
    return size, *map(statistics.median, zip(*saves.timings, strict=True))


def in_fork(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    torch.set_num_threads(1)
    measure(steps_case, 100)  # so that the forks import nothing
    print("| What grows | Sizes | CPU µs per step | More memory | More data |\n|---|---|---|---|---|")
    for name, (case, size) in CASES.items():
        small, large = (in_fork(measure, case, each) for each in (size, 10 * size))
        print(
            f"| {name} | {size:,} → {10 * size:,} | {small[0]:,.0f} → {large[0]:,.0f} "
            f"| {large[1] - small[1]:.0f} MB | {large[2] - small[2]:.0f} MB |",
            flush=True,
        )
    size, seconds, cpu_seconds, wait = in_fork(measure_saves)
    print(
        f"\nSaving a million rows ({size:.0f} MB) takes {seconds:.2f} s ({cpu_seconds:.2f} s of CPU), and the next "
        f"is due {wait:.0f} s later: {seconds / (seconds + wait):.2%} of a run (target: under {SAVING_TARGET:.0%})."
    )


if __name__ == "__main__":
    main()
