"""Which file `ckpt_path="last"` or `"best"` means, and the run that a requeued SLURM job goes on with."""

from itertools import count
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import SLURMEnvironment

from lightning_rl.callbacks.defaults import is_stock_default
from lightning_rl.callbacks.run_folder import RunFolder, versions_folder
from lightning_rl.callbacks.signals import Job
from lightning_rl.data.run_data import RunData
from lightning_rl.runs.checkpoint import SECTION, SafeCheckpointIO
from lightning_rl.runs.folder import RunPaths, ended_before_saving, numbered_folders, read_summary
from lightning_rl.training.lightning_internals import (
    checkpoint_to_load,
    choose_version,
    chosen_version,
    continue_tracked_run,
)
from lightning_rl.utils.paths import as_path


def own_checkpoint(trainer: Trainer, asked: Any) -> Any:
    """The `ckpt_path` for Lightning to go by. A run that is found and resumed goes on in its own folder."""
    versions_folder(trainer)  # refuses a bad path, before a logger makes a folder of it
    if trainer.fast_dev_run:  # type: ignore[attr-defined]
        return asked
    found = _find(trainer, asked)
    if trainer.state.fn == "fit" and found and trainer.is_global_zero:
        _continue_tracked_runs(trainer, as_path(found).resolve())
    return found


def stored_section(trainer: Trainer) -> Any:
    """Ours in the checkpoint that Lightning is about to load, or None. The file is read once for both."""
    strategy, path = trainer.strategy, checkpoint_to_load(trainer)
    if type(strategy.checkpoint_io) in (TorchCheckpointIO, SafeCheckpointIO):
        strategy.checkpoint_io = SafeCheckpointIO(trainer)
    if not path:
        return None
    checkpoint = strategy.checkpoint_io.load_checkpoint(path)
    if isinstance(strategy.checkpoint_io, SafeCheckpointIO):
        strategy.checkpoint_io.read_ahead[str(path)] = checkpoint
    return checkpoint[SECTION]


def _continue_tracked_runs(trainer: Trainer, checkpoint: Path) -> None:
    """A run that goes back to an earlier checkpoint, or is sent to another folder, is a new one to MLflow and W&B."""
    paths, fixed = RunPaths.around(checkpoint), _fixed_folder(trainer)
    if paths and checkpoint == paths.last and (fixed is None or fixed.resolve() == paths.root):
        ids = read_summary(paths.root, strict=False).get("tracked_runs", {})
        for logger in (each for each in trainer.loggers if type(each).__name__ in ids):
            continue_tracked_run(logger, ids[type(logger).__name__])


def _find(trainer: Trainer, asked: Any) -> Any:
    if trainer.state.fn == "fit" and (folder := _requeued_run(trainer)):
        _go_on_in(trainer, folder)
        if RunPaths(folder).last.is_file():
            return str(RunPaths(folder).last)
    found = (_best(trainer) if asked == "best" else _last(trainer) if asked == "last" else None) or asked
    if trainer.state.fn == "fit" and _is_named_by_job(trainer) and _fixed_folder(trainer) is None:
        _choose_among_the_jobs_versions(trainer, found)
    return str(found) if found else found


def _best(trainer: Trainer) -> Path | str | None:
    if theirs := _model_checkpoints(trainer):
        return theirs[0].best_model_path
    return _newest(_possible_folders(trainer), "best")


def _last(trainer: Trainer) -> Path | None:
    theirs = [each for each in _model_checkpoints(trainer) if each.save_last and each.dirpath]
    fixed = _fixed_folder(trainer)
    # Such a ModelCheckpoint says which run is meant, so none is looked for among the versions.
    ours = _newest(_possible_folders(trainer) if fixed or not theirs else [], "last")
    if trainer.state.fn == "fit" and (folder := fixed or (ours and ours.parent.parent)):
        _go_on_in(trainer, folder)
    found = [ours] if ours else []
    for each in () if ours else theirs:  # Lightning's own search drops the protocol of a remote path
        found += as_path(each.dirpath).glob(f"{each.CHECKPOINT_NAME_LAST}*{each.FILE_EXTENSION}")
    return max(found, key=lambda path: path.stat().st_mtime) if len(found) > 1 else next(iter(found), None)


def _newest(folders: list[Path], kind: str) -> Path | None:
    paths = (getattr(RunPaths(folder), kind) for folder in reversed(folders))
    return next((path for path in paths if path.is_file()), None)


def _model_checkpoints(trainer: Trainer) -> list[ModelCheckpoint]:
    savers = trainer.checkpoint_callbacks
    return [each for each in savers if isinstance(each, ModelCheckpoint) and not is_stock_default(each)]


def _requeued_run(trainer: Trainer) -> Path | None:
    agent: Any = trainer.lightning_module
    data, keeper = trainer.datamodule, _keeper(trainer)  # type: ignore[attr-defined]
    if keeper.folder is not None or not isinstance(data, RunData):  # a further `fit` belongs to the same run
        return None
    keeper.job = Job.current(agent, data)
    return keeper.job.find_run(_possible_folders(trainer)) if keeper.job else None


def _fixed_folder(trainer: Trainer) -> Path | None:
    """The run's folder, unless it is to be a new version."""
    keeper, logger = _keeper(trainer), trainer.logger
    if keeper.folder is not None or keeper.path is not None:
        return keeper.folder or as_path(keeper.path)
    if not isinstance(logger, TensorBoardLogger | CSVLogger):
        return None
    is_fixed = chosen_version(logger) is not None and not _is_named_by_job(trainer)
    return as_path(logger.log_dir) if is_fixed or getattr(logger, "sub_dir", None) else None


def _possible_folders(trainer: Trainer) -> list[Path]:
    """Where the run may be already. Versions that are named after another job are not among them."""
    if fixed := _fixed_folder(trainer):
        return [fixed]
    folders, job = numbered_folders(versions_folder(trainer)), str(SLURMEnvironment.job_id())
    return [each for each in folders if each.name.split("_")[1] == job] if _is_named_by_job(trainer) else folders


def _is_named_by_job(trainer: Trainer) -> bool:
    job, logger = SLURMEnvironment.job_id(), trainer.logger
    return job is not None and isinstance(logger, TensorBoardLogger | CSVLogger) and chosen_version(logger) == job


def _choose_among_the_jobs_versions(trainer: Trainer, checkpoint: Any) -> None:
    """Lightning gives every Trainer of a job the same version, but a job may make several runs."""
    root, first = versions_folder(trainer), f"version_{SLURMEnvironment.job_id()}"
    resumed = checkpoint and RunPaths.around(checkpoint)
    for folder in (root / (f"{first}_{number}" if number else first) for number in count()):
        if not RunPaths(folder).config.exists() or (resumed and resumed.root == folder.resolve()):
            _move_to(trainer, folder)
            return


def _go_on_in(trainer: Trainer, folder: Path) -> None:
    if _fixed_folder(trainer) is None:
        _move_to(trainer, folder)
    _keeper(trainer).reuse |= ended_before_saving(folder)


def _move_to(trainer: Trainer, folder: Path) -> None:
    _keeper(trainer).path = folder
    if isinstance(trainer.logger, TensorBoardLogger | CSVLogger):
        choose_version(trainer.logger, folder.name)


def _keeper(trainer: Trainer) -> RunFolder:
    """The agent's own callbacks are not attached yet."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    if not any(isinstance(each, RunFolder) for each in callbacks):
        callbacks.append(RunFolder())
    return next(each for each in callbacks if isinstance(each, RunFolder))
