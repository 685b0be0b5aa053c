"""What the Trainer's loggers need besides curves: the settings, each new checkpoint, and a table that lasts."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import MLFlowLogger, TensorBoardLogger, WandbLogger
from lightning.pytorch.loggers.csv_logs import ExperimentWriter

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.runs.progress import Progress
from lightning_rl.utils.config_files import dump_yaml
from lightning_rl.utils.files import latest, set_aside, write_text
from lightning_rl.utils.growing_files import GrowingFile
from lightning_rl.utils.messages import spreadsheet_text
from lightning_rl.utils.paths import as_path
from lightning_rl.utils.settings import plain

Row = dict[str, Any]


def log_settings(trainer: Trainer, agent: AgentView) -> None:
    if not (trainer.is_global_zero and trainer.enable_autolog_hparams):
        return
    settings = {"algorithm": type(agent).__name__, "seed": agent.progress.seed} | agent.config_entry()["init_args"]
    settings |= {f"data.{name}" if name in settings else name: each for name, each in agent.run.data.settings.items()}
    for logger in trainer.loggers:
        if isinstance(logger, MLFlowLogger):  # it refuses a second value, such as a resumed run's larger budget
            known = {name.partition("/")[0] for name in logger.experiment.get_run(logger.run_id).data.params}
            logger.log_hyperparams({name: value for name, value in settings.items() if name not in known})
        elif not (agent.progress.cycles and _is_resumed_tensorboard(logger)):
            logger.log_hyperparams(dict(settings))


def announce_checkpoints(trainer: Trainer, saver: Any) -> None:
    for logger in trainer.loggers if trainer.is_global_zero else ():
        logger.after_save_checkpoint(saver)
        # MLflow keeps the files of the callback that it heard from last, and the user's own comes first.
        for theirs in trainer.checkpoint_callbacks if isinstance(logger, MLFlowLogger) else ():
            if isinstance(theirs, ModelCheckpoint) and (theirs.best_model_path or theirs.last_model_path):
                logger.after_save_checkpoint(theirs)


def tracked_runs(trainer: Trainer) -> dict[str, str]:
    """The ids under which MLflow and W&B know this run."""
    trackers = (each for each in trainer.loggers if isinstance(each, MLFlowLogger | WandbLogger))
    return {type(each).__name__: str(each.version) for each in trackers}


def _is_resumed_tensorboard(logger: object) -> bool:
    """It keeps the first settings, and would only draw `hp_metric` at step 0 again."""
    return isinstance(logger, TensorBoardLogger) and (as_path(logger.log_dir) / logger.NAME_HPARAMS_FILE).is_file()


class MetricsTable(ExperimentWriter):
    """Takes the place of Lightning's writer, whose constructor deletes the table that it finds."""

    def __init__(self, log_dir: str, earlier: ExperimentWriter | None = None) -> None:
        self._file = GrowingFile(as_path(log_dir) / self.NAME_METRICS_FILE)
        self.log_dir, self.metrics_file_path = log_dir, str(self._file.path)
        self.metrics, self.hparams = (earlier.metrics, earlier.hparams) if earlier else ([], {})
        self.metrics_keys = []
        self._is_inherited = not earlier and latest(self._file.path).is_file()
        self._repeats: set[tuple[int | None, str]] = set()

    def log_hparams(self, params: dict[str, Any]) -> None:
        self.hparams.update(params)
        write_text(self._file.path.with_name(self.NAME_HPARAMS_FILE), dump_yaml(plain(self.hparams)))

    def log_metrics(self, metrics_dict: dict[str, float], step: int | None = None) -> None:
        given = {spreadsheet_text(name): value for name, value in metrics_dict.items()}
        new = {name: value for name, value in given.items() if (step, name) not in self._repeats}
        if new.keys() - {"epoch"} or new.keys() == given.keys():
            super().log_metrics(new, step)

    def save(self) -> None:
        rows, self.metrics = self.metrics, []
        if set().union(*rows).difference(self.metrics_keys):
            self._rewrite([*self._rows(), *rows], keep=False)  # it only gains columns
        elif rows:
            self._file.append(self._lines(rows))
        self._file.flush()

    def go_on_from(self, progress: Progress) -> None:
        """Drop what a killed run logged beyond its checkpoint. A new run sets another's table aside."""
        if self._is_inherited and not progress.cycles:
            self._set_aside()
        self._is_inherited = False
        self.save()
        if progress.cycles and (rows := self._rows()):
            steps = [int(row["step"]) for row in rows]
            kept = rows[: _rows_so_far(steps, progress)]
            self._rewrite(kept)
            # An epoch's first hooks run again on resume, at the step of the checkpoint.
            self._repeats = {
                (progress.position, name)
                for row in kept
                if int(row["step"]) == progress.position
                for name, value in row.items()
                if value and name != "epoch"
            }

    def forget_repeats(self) -> None:
        self._repeats = set()

    def _rows(self) -> list[Row]:
        text = self._file.read()
        rows = list(csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1])))  # a kill may have left half a line
        if all(None not in row and (row.get("step") or "").isdecimal() for row in rows):
            return rows
        self._set_aside()  # as when a spreadsheet saved it in another layout
        return []

    def _set_aside(self) -> None:
        if (path := latest(self._file.path)).is_file():
            set_aside(path)
        self._file, self.metrics_keys = GrowingFile(self._file.path), []

    def _rewrite(self, rows: Sequence[Row], *, keep: bool = True) -> None:
        self.metrics_keys = sorted({"step"}.union(*rows))
        self._file.write(self._lines([{name: name for name in self.metrics_keys}, *rows]), keep=keep)

    def _lines(self, rows: Sequence[Row]) -> str:
        text = io.StringIO()
        csv.DictWriter(text, self.metrics_keys).writerows(rows)
        return text.getvalue()


def _rows_so_far(steps: list[int], progress: Progress) -> int:
    """Steps count from 0 again after pretraining, so a row's step alone does not say whether it came later."""
    step = progress.position
    if not progress.steps:
        later = (row for row, each in enumerate(steps) if each > step or (row and each < steps[row - 1]))
        return next(later, len(steps))
    if step in steps:
        return len(steps) - steps[::-1].index(step)
    return next((row for row, each in enumerate(steps) if each > step), len(steps))
