"""Keeping a number of trials going, with one progress bar, until they are done or a signal stops them all."""

import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from tqdm import tqdm

from lightning_rl.callbacks.progress_bar import LAYOUT
from lightning_rl.callbacks.signals import DeferredSignals, Interrupted
from lightning_rl.experiments.trials.trial import LOG, PlannedTrial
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
        self._move(trial, min(trial.summary.get("steps", 0), trial.method.budget))

    def finish(self, trial: PlannedTrial) -> None:
        self.ended += 1
        self.bar.set_description_str(f"{self.ended}/{self.count} trials", refresh=False)
        self.bar.total = max(1, self.bar.n, self.bar.total - (trial.method.budget - self.seen[trial.name]))

    def _move(self, trial: PlannedTrial, steps: int) -> None:
        before = self.seen.get(trial.name, steps)
        self.seen[trial.name] = max(before, steps)
        self.bar.update(min(self.seen[trial.name] - before, self.bar.total - self.bar.n))
