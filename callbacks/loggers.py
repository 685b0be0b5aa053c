"""What the Trainer's loggers are told besides curves: the settings, and each new checkpoint."""

from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import MLFlowLogger, TensorBoardLogger, WandbLogger

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.utils.paths import as_path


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
