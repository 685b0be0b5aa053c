"""Peak memory of training on a large log, as a multiple of the log's arrays. Linux only.

Usage: python benchmarks/dataset_memory.py [ROWS]

The peak is the whole process's, from before the log is loaded to the end of a short run. A run on a tiny log comes
first, so that what torch and Lightning need for themselves is not counted.
"""

import logging
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from lightning import Trainer

from lightning_rl import CQL, IQL, OfflineData

SHAPES = {"Hopper": (11, 3), "CartPole": (4, 0), "Pendulum": (3, 1)}  # observations and actions; 0 for a choice


def make_log(rows: int, observations: int, actions: int) -> dict[str, np.ndarray]:
    random, terminals, timeouts = np.random.default_rng(0), np.zeros(rows, bool), np.zeros(rows, bool)
    terminals[699::700], timeouts[999::1000] = True, True
    return {
        "observations": random.random((rows, observations), dtype=np.float32),
        "actions": random.random((rows, actions), dtype=np.float32) if actions else random.integers(2, size=rows),
        "rewards": random.random(rows, dtype=np.float32),
        "terminals": terminals,
        "timeouts": timeouts,
    }


def memory(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def train(source: Any, *, discrete: bool) -> None:
    agent = (CQL if discrete else IQL)(hidden=[64, 64], return_temperature=0.5, compile=False)
    quiet: dict[str, Any] = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    Trainer(accelerator="cpu", enable_model_summary=False, **quiet).fit(agent, OfflineData(source, steps=100))


def peak_of(task: str, rows: int, path: Path | None) -> int:
    shape = SHAPES[task]
    train(make_log(5000, *shape), discrete=not shape[1])
    before = memory("VmRSS")
    train(path or make_log(rows, *shape), discrete=not shape[1])
    return memory("VmHWM") - before


def write(task: str, rows: int, path: Path) -> int:
    log = make_log(rows, *SHAPES[task])
    with h5py.File(path, "w") as file:
        file.update(log)
    return sum(values.nbytes for values in log.values())


def apart(function: Callable[..., int], *arguments: Any) -> int:
    """In a new process, since a process's peak memory only ever rises."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")  # the logs are noise
    print(f"| {rows:,} rows as wide as | Arrays | Peak, from arrays | Peak, from HDF5 |", flush=True)
    for task in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            size = apart(write, task, rows, path := Path(folder, "log.hdf5"))
            peaks = [apart(peak_of, task, rows, source) for source in (None, path)]
        cells = " | ".join(f"{peak / 1e6:.0f} MB, {peak / size:.2f} times" for peak in peaks)
        print(f"| {task} | {size / 1e6:.0f} MB | {cells} |", flush=True)


if __name__ == "__main__":
    main()
