"""Keeping trials going, with one progress bar, until they are done or a signal stops them all; also a set of seeds."""

import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from lightning_rl.callbacks.progress_bar import LAYOUT
from lightning_rl.callbacks.signals import DeferredSignals, Interrupted
from lightning_rl.experiments.trials.ranking import Row, require_no_other_summary, write_ranking
from lightning_rl.experiments.trials.trial import LOG, MethodConfig, PlannedTrial
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.messages import log

POLL_SECONDS = 0.1


class Job(Protocol):
    def poll(self) -> int | None:
        """Bring the trial's folder up to date. Returns the exit status once there is one."""

    def stop(self) -> None:
        """Ask the trial to save and end."""

    def kill(self) -> None: ...


class Runner(Protocol):
    jobs: int
    stack: int  # trials that share a process

    def start(self, trial: PlannedTrial) -> Job: ...


def run_trials(
    trials: Iterable[PlannedTrial],
    runner: Runner,
    *,
    count: int,
    steps: int,
    on_end: Callable[[PlannedTrial, str | None], None],
    is_hopeless: Callable[[PlannedTrial], bool] = lambda trial: False,
) -> None:
    """Take a trial from `trials` whenever there is room for one.

    Args:
        count: How many trials there are, for the progress bar.
        steps: How many steps they have left in all, for the progress bar.
        on_end: Is told of each trial that ended, other than by a signal, and why it failed if it did.
        is_hopeless: Is asked again and again whether to stop a running trial early.
    """
    waiting, signals, display = iter(trials), DeferredSignals(), _Display(count, steps)
    running: dict[Job, PlannedTrial] = {}
    stopped: set[Job] = set()
    signals.hold()
    try:
        while True:
            while not signals.received and len(running) < runner.jobs and (trial := next(waiting, None)):
                display.follow(trial)
                running[runner.start(trial)] = trial
            if not running:
                break
            time.sleep(POLL_SECONDS)
            for job, trial in list(running.items()):
                status = job.poll()
                with suppress(PermissionError):  # Windows refuses to open a summary while it is being replaced
                    display.follow(trial)
                if status is not None:
                    del running[job]
                    if trial.is_finished or not signals.received:
                        display.finish(trial)
                        as_meant = trial.is_finished or job in stopped
                        on_end(trial, None if as_meant else trial.explain_failure(status))
                elif job not in stopped and (signals.received or is_hopeless(trial)):
                    stopped.add(job)
                    job.stop()
    finally:
        for job in running:  # after a second Ctrl-C or an error of ours; their last checkpoints stay
            job.kill()
        signals.release()
        display.bar.close()
    if signals.received:
        log.info(f"Stopped by {signal.Signals(signals.received).name}. The same command goes on from here.")
        raise Interrupted(128 + signals.received)


def report_failure(trial: PlannedTrial, reason: str) -> None:
    log.warning(f"{trial.name} failed: {reason} (see {trial.folder / LOG})")


class _Display:
    def __init__(self, count: int, steps: int) -> None:
        self.count, self.ended = count, 0
        self.seen: dict[str, int] = {}
        self.bar = tqdm(
            desc=f"0/{count} trials",
            total=steps,
            unit="",
            unit_scale=True,
            bar_format=LAYOUT,
            dynamic_ncols=True,
            miniters=0,
            smoothing=0,  # trials report in bursts, once an evaluation
            mininterval=0.5 if sys.stderr.isatty() else 30,
            disable=not steps,
        )

    def follow(self, trial: PlannedTrial) -> None:
        steps = min(trial.summary.get("steps", 0), trial.method.budget)
        before = self.seen.get(trial.name, steps)
        self.seen[trial.name] = max(before, steps)
        self.bar.update(min(self.seen[trial.name] - before, self.bar.total - self.bar.n))

    def finish(self, trial: PlannedTrial) -> None:
        self.ended += 1
        self.bar.set_description_str(f"{self.ended}/{self.count} trials", refresh=False)
        self.bar.total = max(1, self.bar.n, self.bar.total - (trial.method.budget - self.seen[trial.name]))


class TrialSet:
    """Refuses at once a folder in which the methods would be mixed with others.

    Args:
        methods: By the name of the folder below `out` that their seeds go in, which may be empty.
    """

    def __init__(self, methods: Mapping[str, MethodConfig], seeds: Sequence[int], out: Path) -> None:
        self.out, self.failures = out, dict[str, str]()
        require_no_other_summary(out)
        for name, method in methods.items():
            for folder in (out / name).glob("seed_*"):
                method.require_same_as(folder)
        # Seed by seed, so that a stopped experiment already compares every method.
        named = [(Path(name, f"seed_{seed}"), method, seed) for seed in seeds for name, method in methods.items()]
        self.trials = [PlannedTrial(path.as_posix(), method, seed, out / path) for path, method, seed in named]
        for trial in self.trials:
            trial.require_own_folder()
        self.unfinished = [trial for trial in self.trials if not trial.is_finished]

    def run(self, runner: Runner) -> list[Row]:
        if done := len(self.trials) - len(self.unfinished):
            log.info(f"{done} of {len(self.trials)} trials had already finished.")
        steps = sum(max(0, trial.method.budget - trial.summary.get("steps", 0)) for trial in self.unfinished)
        trials = sorted(self.unfinished, key=lambda trial: trial.method.kind if runner.stack > 1 else "")
        try:
            run_trials(trials, runner, count=len(trials), steps=steps, on_end=self._note_end)
        finally:
            rows = self._rank()
        return rows

    def _note_end(self, trial: PlannedTrial, failure: str | None) -> None:
        if failure:
            self.failures[trial.name] = failure
            report_failure(trial, failure)

    def _rank(self) -> list[Row]:
        """Seeds and methods that earlier commands ran stay in the summary."""
        folders = [path.parent for path in self.out.rglob(RunPaths("seed_*").summary.as_posix())]
        found = [folder.relative_to(self.out).as_posix() for folder in folders if folder.name[5:].isdecimal()]
        names = {*found, *(trial.name for trial in self.trials)}
        return write_ranking(self.out, sorted(names, key=lambda name: (len(name), name)), self.failures)
