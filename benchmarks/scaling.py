"""Do two trials on two cores, and slow envs in subprocesses, pay as they should? Run it on an idle machine.

python benchmarks/scaling.py [trials] [envs]
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym

from lightning_rl.cli.main import main as command_line
from lightning_rl.runs.folder import RunPaths

TARGETS = {"trials": 1.7, "envs": 5.0}
PPO = ["--model=PPO", "--model.compile=false", "--data.eval_episodes=0"]


class Sleepy(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        time.sleep(0.005)
        return self.env.step(action)


def trials_speedup(folder: Path, steps: int) -> float:
    """The same two trials, one after the other and then together, by the clock around the whole command."""

    def seconds(name: str, jobs: int, budget: int) -> float:
        started = time.perf_counter()
        options = ["--seeds", "0", "1", f"--jobs={jobs}", f"--data.steps={budget}", f"--out={folder / name}"]
        command_line(["trials", *PPO, "--data.env=CartPole-v1", *options])
        return time.perf_counter() - started

    seconds("imports", 2, 1)  # these happen once, however many trials follow
    apart, together = seconds("apart", 1, steps), seconds("together", 2, steps)
    print(f"Two trials of {steps:,} steps: {apart:.1f} s one at a time, {together:.1f} s together.")
    return apart / together


def envs_speedup(folder: Path, steps: int) -> float:
    """Steps a second of a whole PPO run, learning included."""

    def rate(subprocesses: bool) -> float:
        out = folder / f"subprocesses_{subprocesses}"
        envs = ["--data.env=CartPole-v1", "--data.wrappers=[__main__:Sleepy]", "--data.num_envs=8"]
        options = ["--model.rollout_steps=128", "--model.batch_size=256", f"--data.subprocesses={subprocesses}"]
        command_line(["fit", *PPO, *envs, *options, f"--data.steps={steps}", f"--out={out}"])
        summary = json.loads(RunPaths(out).summary.read_text())
        return float(summary["steps"] / summary["seconds"])

    outside, inside = rate(True), rate(False)
    print(f"8 envs that sleep 5 ms: {inside:.0f} steps/s in process, {outside:.0f} steps/s in subprocesses.")
    return outside / inside


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="trials or envs; by default both")
    parser.add_argument("--trial_steps", type=int, default=20_000)
    parser.add_argument("--env_steps", type=int, default=4096)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(TARGETS):
        parser.error(f"there is no part {unknown.pop()}")
    parts = {"trials": (trials_speedup, options.trial_steps), "envs": (envs_speedup, options.env_steps)}
    with tempfile.TemporaryDirectory() as folder:
        speedups = {name: parts[name][0](Path(folder), parts[name][1]) for name in options.parts or parts}
    for name, speedup in speedups.items():
        print(f"{name}: {speedup:.2f} times, against a target of {TARGETS[name]}")
    sys.exit(any(speedup < TARGETS[name] for name, speedup in speedups.items()))


if __name__ == "__main__":
    main()
