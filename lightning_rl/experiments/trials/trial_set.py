"""Several seeds of several methods, in one folder that the same command can take up again."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lightning_rl.experiments.trials.ranking import Row, require_no_other_summary, write_ranking
from lightning_rl.experiments.trials.scheduling import Runner, report_failure, run_trials
from lightning_rl.experiments.trials.trial import MethodConfig, PlannedTrial
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.messages import log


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
        try:
            run_trials(self.unfinished, runner, count=len(self.unfinished), steps=steps, on_end=self._note_end)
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
