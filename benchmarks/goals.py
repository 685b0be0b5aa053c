"""Hindsight replay: scores with and without it, or speed against Stable-Baselines3's HerReplayBuffer.

    python benchmarks/goals.py [TASK ...] --out runs/goals [fit options]
    python benchmarks/goals.py [TASK ...] --out runs/goals --speed

A score is that of the final checkpoint, over 100 episodes that training never saw. The same command resumes.
Speed is env steps for each second of CPU time, on one thread, once a library is warm.
"""

import contextlib
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from threadpoolctl import threadpool_limits

from benchmarks.score_parts.commands import make_parser, train
from benchmarks.speed import ours, peers
from benchmarks.speed.cases import SMALL, Case
from lightning_rl import EnvData, load
from lightning_rl.acting.player import PlayPlan
from lightning_rl.utils.config_files import read_yaml

FETCH = "examples.fetch:FetchReach-v4"
TWENTY_BITS = ["--data.env_kwargs={bits: 20}", "--data.steps=20_000", "--data.eval_every=5000"]
TASKS = {  # the config, and options for it
    "bits": ("dqn/bit_flipping", []),
    "random-bits": ("dqn/bit_flipping", ["--data.env_kwargs={random_goal: true}"]),
    "20-bits": ("dqn/bit_flipping", TWENTY_BITS),
    "maze": ("sac/pointmaze", []),
    "fetch": ("sac/fetch_reach", [f"--data.env={FETCH}"]),
}
CASES = {
    "bits": Case("DQN", "lightning_rl/BitFlipping-v0", (128, 128), 128, 50, 50, hindsight=4),
    "maze": Case("SAC", "gymnasium_robotics:PointMaze_UMaze-v3", SMALL, 256, 50, 25, hindsight=4),
    "fetch": Case("SAC", FETCH, SMALL, 256, 50, 50, hindsight=4),
}
EPISODES, TURNS, TURN_SECONDS = 100, 3, 1.5


class Timed(Exception):
    """No library has a common way to stop mid-run."""


class Stopwatch:
    """Stands in for speed.py's turns. CPU time does not count what other programs take, so nobody has to wait."""

    def __init__(self, case: Case) -> None:
        self.case, self.rates = case, []
        self.since: tuple[int, float] | None = None

    def started(self) -> None:
        pass

    def tick(self, steps: int) -> None:
        now = time.process_time()
        if self.since is not None and now - self.since[1] >= TURN_SECONDS:
            self.rates.append((steps - self.since[0]) / (now - self.since[1]))
            self.since = None
        if len(self.rates) == TURNS:
            raise Timed
        if self.since is None and steps >= self.case.warm_steps:
            self.since = steps, now


def rate(name: str, case: Case) -> float:
    stopwatch: Any = Stopwatch(case)
    with threadpool_limits(1), contextlib.suppress(Timed), contextlib.redirect_stdout(sys.stderr):
        (peers if name == "sb3" else ours).train(name, case, "cpu", stopwatch)
    return statistics.median(stopwatch.rates)


def print_speeds(tasks: list[str]) -> None:
    print("| Task | Stable-Baselines3 | Compiled | Eager |\n|---|---|---|---|")
    for task in (task for task in tasks if task in CASES):
        theirs, *rates = (rate(name, CASES[task]) for name in ("sb3", "compiled", "eager"))
        cells = [f"{each:,.0f} ({each / theirs:.1f} times)" for each in rates]
        print(f"| {task} | {theirs:,.0f} | {' | '.join(cells)} |", flush=True)


def score(run: Path) -> tuple[float, float]:
    """The mean return, and the percentage of episodes that end at the goal."""
    settings = read_yaml(run / "config.yaml")["data"]["init_args"]
    data = EnvData(**{name: settings[name] for name in ("env", "env_kwargs", "log_info")})
    data.test_plan = PlayPlan(EPISODES, renews_envs=False)
    means = load(run / "checkpoints/last.ckpt").evaluator.test(data)
    return means["test/return"], 100 * next(mean for tag, mean in means.items() if tag.endswith("success"))


def cell(values: tuple[float, ...], digits: int) -> str:
    return f"{statistics.median(values):.{digits}f} ({', '.join(f'{value:.{digits}f}' for value in values)})"


def main() -> None:
    parser = make_parser(__doc__, seeds=3)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=f"any of: {', '.join(TASKS)}")
    parser.add_argument("--hindsight", type=int, nargs="+", default=[4, 0], help="(default: 4, and 0 as the control)")
    parser.add_argument("--speed", action="store_true")
    arguments, options = parser.parse_known_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"there is no task {', '.join(unknown)}")
    if arguments.speed:
        arguments.out.mkdir(parents=True, exist_ok=True)
        os.chdir(arguments.out)
        print_speeds(arguments.tasks)
        return
    print("| Task | `hindsight` | Return | Success, % |\n|---|---|---|---|")
    for task in arguments.tasks:
        config, own = TASKS[task]
        for ratio in arguments.hindsight:
            given = [*own, f"--model.hindsight={ratio}", *options]
            runs = train([config], arguments.out / f"{task}_{ratio}", arguments, given)[config]
            returns, successes = zip(*map(score, runs), strict=True)
            print(f"| {task} | {ratio} | {cell(returns, 1)} | {cell(successes, 0)} |", flush=True)


if __name__ == "__main__":
    main()
