"""An Optuna study whose trials are runs of `fit`, scored by their last evaluation and pruned by the earlier ones.

With cost limits, a trial is scored by its best.ckpt, since the last policy may be over them. None is pruned then: the
early leaders would be those that break the limits.
"""

import json
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lightning_rl.experiments.report.settings import flatten_settings
from lightning_rl.experiments.trials.ranking import Row, final_evaluation, limit_cells, shortfall_of
from lightning_rl.experiments.trials.scheduling import Runner, report_failure, run_trials
from lightning_rl.experiments.trials.trial import MethodConfig, PlannedTrial, describe_changes
from lightning_rl.experiments.tuning.search_space import Dimension
from lightning_rl.runs.folder import read_summary
from lightning_rl.utils.errors import InputError, import_extra
from lightning_rl.utils.files import replacing
from lightning_rl.utils.messages import log

STUDY, SEARCH = "study.log", "search"
FIRST_SEED = 1_000_000  # each trial has a seed of its own, from here up, so that no setting is fitted to one seed
BEFORE_RETURN = 1e30  # the weight of a shortfall for the sampler, which goes only by the order of the values
UNSCORED = "its last policy has no score: it was not evaluated, or an episode needs max_episode_steps to end"

optuna = import_extra("optuna", "tune", "tune")

OPENING = b'{"op_code":0,'  # starts the line that each attempt to open the study adds, even one that then fails


class Search:
    """Opens the study in `out`, or starts one.

    Args:
        make_method: Gives the method with these options changed.
        startup_trials: Trials that are drawn at random and never pruned.
        prune_after: The share of its budget that every trial gets.
    """

    def __init__(
        self,
        make_method: Callable[[dict[str, Any]], MethodConfig],
        space: list[Dimension],
        out: Path,
        *,
        startup_trials: int,
        prune_after: float,
    ) -> None:
        self.make_method, self.space, self.out = make_method, space, out
        self.startup_trials = startup_trials
        self.base = make_method({})
        self.has_limits = bool(self.base.config["data"]["init_args"].get("cost_limits"))
        self.prune_after = 1 if self.has_limits else prune_after
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.storage = open_journal(out / STUDY)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=startup_trials)
        self.study = optuna.create_study(
            storage=self.storage, study_name="tune", direction="maximize", pruner=pruner, load_if_exists=True
        )
        self._require_same_search()
        self._open: dict[str, _Evaluations] = {}

    def run(self, count: int, runner: Runner, fixed: dict[str, Any]) -> None:
        """Until the study has `count` trials, and none of them is unfinished. Each also gets the `fixed` options."""
        broken = [trial.number for trial in self.study.trials if not trial.state.is_finished()]
        numbers = [*broken, *range(len(self.study.trials), count)]
        done = [read_summary(self._folder(number)).get("steps", 0) for number in numbers]
        steps = sum(max(0, self.base.budget - each) for each in done)
        trials = self._trials(numbers, fixed)
        run_trials(trials, runner, count=len(numbers), steps=steps, on_end=self._tell, is_hopeless=self._is_hopeless)

    def rows(self) -> list[Row]:
        """Every trial: complete ones first, and the best of them at the top."""
        rows = [
            {"trial": _name(trial.number), "status": trial.state.name.lower(), "score": trial.value}
            | {"settings": trial.user_attrs.get("settings", {}), "error": trial.user_attrs.get("error")}
            | {"shortfall": [], **dict.fromkeys(("limits", "costs") if self.has_limits else ())}
            | trial.user_attrs.get("checked", {})
            for trial in self.study.trials
        ]
        return sorted(
            rows, key=lambda row: (0, row["shortfall"], -row["score"]) if row["status"] == "complete" else (1,)
        )

    def score_of(self, summary: dict[str, Any]) -> float | None:
        return (summary.get("best") or {}).get("score") if self.has_limits else final_evaluation(summary)

    def _require_same_search(self) -> None:
        space = {f"the space of {each.option}": f"{each.kind} {each.values}" for each in self.space}
        if "search" not in self.study.user_attrs:
            self.study.set_user_attr("search", {"config": self.base.config, "space": space})
        stored = self.study.user_attrs["search"]
        saved, given = self.base.flatten_stored(stored["config"]), flatten_settings(self.base.config)
        if changes := describe_changes(saved | stored["space"], given | space):
            raise InputError(f"{self.out} holds another search ({changes}). Repeat it, or choose another --out.")

    def _trials(self, numbers: list[int], fixed: dict[str, Any]) -> Iterator[PlannedTrial]:
        for number in numbers:
            asked = self._ask(number)
            settings = {dimension.option: dimension.draw(asked) for dimension in self.space}
            asked.set_user_attr("settings", settings)
            try:
                method = self.make_method(settings | fixed)
            except InputError as error:  # each value was checked alone, but they may not go together
                self._fail(asked, str(error))
                log.warning(f"{_name(number)} failed: {error}")
                continue
            trial = PlannedTrial(_name(number), method, FIRST_SEED + number, self._folder(number))
            trial.require_own_folder()
            self._open[trial.name] = _Evaluations(asked, trial, self.prune_after)
            if trial.is_finished:
                self._tell(trial, None)
            else:
                yield trial

    def _folder(self, number: int) -> Path:
        return self.out / SEARCH / _name(number)

    def _ask(self, number: int) -> Any:
        # A sampler's random state is not saved. Seeded by the trial, a resumed search goes on as an unbroken one.
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            self.study.sampler = optuna.samplers.TPESampler(
                seed=number, n_startup_trials=self.startup_trials, constant_liar=True
            )
        if number >= len(self.study.trials):
            return self.study.ask()
        study_id = self.storage.get_study_id_from_name(self.study.study_name)
        return optuna.Trial(self.study, self.storage.get_trial_id_from_study_id_trial_number(study_id, number))

    def _is_hopeless(self, trial: PlannedTrial) -> bool:
        return self._open[trial.name].call_for_pruning()

    def _tell(self, trial: PlannedTrial, failure: str | None) -> None:
        evaluations = self._open.pop(trial.name)
        if evaluations.call_for_pruning():  # even if it ended before it could be stopped, so timing does not matter
            self.study.tell(evaluations.asked, state=optuna.trial.TrialState.PRUNED)
            log.info(f"{trial.name} was pruned.")
        elif failure or (score := self.score_of(trial.summary)) is None:
            self._fail(evaluations.asked, failure or UNSCORED)
            report_failure(trial, failure or UNSCORED)
        elif self.has_limits:
            cells, shortfall = limit_cells(trial.summary), shortfall_of(trial.summary)
            evaluations.asked.set_user_attr("checked", cells | {"score": score, "shortfall": list(shortfall)})
            self.study.tell(evaluations.asked, score - BEFORE_RETURN * sum(shortfall))
            log.info(f"{trial.name} scored {score:.1f}. Its {cells['costs']}.")
        else:
            self.study.tell(evaluations.asked, score)
            log.info(f"{trial.name} scored {score:.1f}. The best so far is {self.study.best_value:.1f}.")

    def _fail(self, asked: Any, reason: str) -> None:
        asked.set_user_attr("error", reason)
        self.study.tell(asked, state=optuna.trial.TrialState.FAIL)


class _Evaluations:
    """Passes a running trial's evaluations on to Optuna, each once."""

    def __init__(self, asked: Any, trial: PlannedTrial, prune_after: float) -> None:
        self.asked, self.path = asked, trial.paths.evaluations
        self.budget, self.every = trial.method.budget, trial.method.config["data"]["init_args"]["eval_every"]
        self.first_step = prune_after * self.budget
        self.reported = set(asked.study.trials[asked.number].intermediate_values)

    def call_for_pruning(self) -> bool:
        if self.asked.user_attrs.get("pruned"):
            return True
        rows = self.path.read_text().split("\n")[1:-1] if self.path.is_file() else []  # the last may be half written
        for step, mean, _ in (map(float, row.split(",")) for row in rows):
            # Evaluations wait for a cycle's end, so trials with other rollout lengths have theirs at other steps.
            period = int(step // self.every)
            if period not in self.reported:
                self.reported.add(period)
                self.asked.report(mean, period)
                if self.first_step <= step < self.budget and self.asked.should_prune():
                    self.asked.set_user_attr("pruned", True)
                    return True
        return False


def _name(number: int) -> str:
    return f"trial_{number}"


def open_journal(path: Path) -> Any:
    """The caller holds the folder's lock. Optuna's own is a symlink, which outlives a kill and fails on Windows."""
    path.with_name(f"{path.name}.lock").unlink(missing_ok=True)
    if path.exists():
        _drop_cut_line(path)
    journal = optuna.storages.journal
    return journal.JournalStorage(journal.JournalFileBackend(str(path), lock_obj=threading.Lock()))


def _drop_cut_line(path: Path) -> None:
    """Nothing was done on the strength of a line that was never finished."""
    lines = path.read_bytes().splitlines(keepends=True)
    whole = next((index for index, line in enumerate(lines) if not _is_whole(line)), len(lines))
    if not all(line.startswith(OPENING) for line in lines[whole + 1 :]):
        raise InputError(f"Line {whole + 1} of {path} is damaged. Restore the file, or choose another --out.")
    if whole < len(lines):
        with replacing(path) as file:
            file.writelines(lines[:whole])


def _is_whole(line: bytes) -> bool:
    try:
        return line.endswith(b"\n") and isinstance(json.loads(line), dict)
    except ValueError:
        return False
