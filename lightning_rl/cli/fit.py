"""`lightning-rl fit`."""

import copy
import os
import re
import sys
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only

from lightning_rl.agent.agent import Agent
from lightning_rl.callbacks import DevicePlacement, RunCheckpoint, RunFolder, StopOnReward, Video
from lightning_rl.callbacks.signals import Job
from lightning_rl.cli.config_option import LOCATIONS
from lightning_rl.cli.implied import implied_data, inherited_arguments, locate
from lightning_rl.cli.parsing import Command, option_value
from lightning_rl.data.run_data import Origin
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from lightning_rl.runs.folder import RunPaths, failed_at_start, next_version, numbered_folders
from lightning_rl.runs.limits import Shortfall
from lightning_rl.runs.resuming import keep_choices, require_resumable
from lightning_rl.training.lightning_internals import chosen_version
from lightning_rl.training.starting import restore_warm_start
from lightning_rl.training.trainer_setup import require_supported_trainer
from lightning_rl.utils.config_files import parse_yaml
from lightning_rl.utils.credentials import hidden
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import lock_folder
from lightning_rl.utils.messages import log
from lightning_rl.utils.paths import as_path
from lightning_rl.utils.plain_values import with_text_changed


class Fit(Command):
    """Train an agent, or resume a run. `--model.help PPO` and `--data.help EnvData` list their options."""

    name = "fit"

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add = parser.add_argument
        add("--out", type=str | None, help="The run's folder. By default a new one under runs/.")
        add("--resume", type=str | None, help="A run's folder, to go on exactly where it stopped.")
        add(
            "--ckpt_path",
            type=str | None,
            help="A checkpoint to resume from. `last` resumes the run in --out, if there is one.",
        )
        add("--init_from", type=str | None, help="A checkpoint or run folder whose weights start a new run.")
        add(
            "--stop_reward",
            type=float | Literal["auto"] | None,
            help="Stop at this return; auto is the env's registered threshold.",
        )
        add(
            "--checkpoint_every",
            type=Any,
            help="Steps between saves of last.ckpt; 0 saves only at the end. By default every 30 seconds.",
        )
        add(
            "--checkpoint_buffer",
            type=bool,
            default=True,
            help="Whether last.ckpt holds the replay buffer, as an exact resume needs.",
        )
        add(
            "--best_by",
            type=Literal["training", "evaluation"] | None,
            help="The return that best.ckpt (by default evaluation) and --stop_reward (by default training) go by.",
        )
        add("--window", type=int, default=50, help="Training episodes to average for that return.")
        add(
            "--threads",
            type=int,
            default=1,
            help="CPU threads. More than one pays for convolutions, and changes rounding.",
        )
        add("--video", type=bool, default=False, help="Film an episode at each evaluation.")

    def before_instantiate_classes(self) -> None:
        model = self.config.get("model")
        if model is None or model.class_path in ("lightning_rl.Agent", f"{Agent.__module__}.Agent"):
            raise InputError(
                "No model was given. Use --model PPO, say, or `class_path: PPO` under `model:` in a config."
            )
        is_typed = option_value(self.arguments, "--best_by") is not None
        if self.config.best_by == "evaluation" and self._settings("data").get("eval_episodes") == 0 and not is_typed:
            self.config.best_by = None  # most configs have it, and switching evaluation off overrides them

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        config, given = self.config, self.config_init.trainer
        self.model.size_for(self.datamodule)  # now, as `trials` and a requeued job know a run by its settings
        self.own_folder, self.checkpoint = locate(config.resume, config.ckpt_path, config.out)
        if given.fast_dev_run:  # a trial of the code, which leaves nothing behind
            if self.own_folder or self.checkpoint:
                raise InputError("fast_dev_run cannot resume a run.")
            return super().instantiate_trainer(**kwargs)
        fixed = as_path(config.out) if config.out else self.own_folder
        job = Job.current(self.model, self.datamodule)
        if job and (requeued := job.find_run([fixed] if fixed else numbered_folders(self._versions_folder()))):
            fixed = self.own_folder = requeued
            self.checkpoint = RunPaths(requeued).last if RunPaths(requeued).last.is_file() else self.checkpoint
        self.out = fixed or next_version(self._versions_folder())
        reuse = self.own_folder is not None and self.out.resolve() == self.own_folder.resolve()
        reuse = reuse or failed_at_start(self.out)
        placement = DevicePlacement(config.threads, learning="auto" if given.accelerator == "auto" else "device")
        ours: list[Callback] = [RunFolder(self.out, self.recorded_options(), reuse), placement]
        if given.enable_checkpointing is not False:
            ours.append(RunCheckpoint(config.checkpoint_every, config.best_by, config.window, config.checkpoint_buffer))
        if config.stop_reward is not None:
            ours.append(StopOnReward(config.stop_reward, config.window, config.best_by or "training"))
        if config.video:
            ours.append(Video())
        theirs = given.callbacks if isinstance(given.callbacks, list) else [given.callbacks] if given.callbacks else []
        given.callbacks = [
            *(each for each in ours if not any(isinstance(other, type(each)) for other in theirs)),
            *theirs,
        ]
        if given.logger in (None, True):
            given.logger = TensorBoardLogger(str(self.out), name="", version="", default_hp_metric=False)
        given.logger = _with_table_in(self.out, given.logger)
        if not reuse and _is_first_process():
            RunPaths(self.out).require_no_run()
        return super().instantiate_trainer(**kwargs)

    def check(self) -> None:
        """Find whatever is wrong with the inputs, on a spare agent, before anything is written."""
        agent, data = self.model, self.datamodule
        require_supported_trainer(self.trainer, agent)
        section = read_checkpoint(self.checkpoint)[SECTION] if self.checkpoint else None
        if section is not None:
            restore_warm_start(agent, section)
            agent.provenance.origin = Origin.of(section)
            agent.provenance.meet(data)
            keep_choices(section, agent, data)
            require_resumable(section, agent, data)
            agent.automatic_settings.update(section.get("automatic", ()))  # its config.yaml spells them out
            if section["progress"]["seed"] != self.config.seed_everything:
                raise InputError(f"A resumed run cannot change its seed, which is {section['progress']['seed']}.")
        elif self.config.init_from:
            agent.init_from(self.config.init_from)
        with torch.random.fork_rng([]):
            spare = copy.deepcopy(agent)
            stream = spare.prepare(data)
        data.attach(stream, self.trainer.world_size)
        if isinstance(interval := self.config.trainer.val_check_interval, int) and interval > len(stream):
            raise InputError(
                f"An epoch has {len(stream)} cycles, fewer than val_check_interval. Use --data.eval_every."
            )
        if section is not None:
            stream.require_same_source(section["run"]["ranks"][0]["stream"])
        for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
            if hasattr(callback, "check"):
                callback.check(data)
            if hasattr(callback, "check_agent"):
                callback.check_agent(spare)

    def fit(self) -> None:
        self.check()
        if self.own_folder and self.checkpoint is None:
            log.info(f"{self.own_folder} has no checkpoint yet, so the run starts again from step 0.")
        # Taken before the logger writes anything; the RunFolder callback shares it.
        lock = lock_folder(self.out) if _is_first_process() and not self.config.trainer.fast_dev_run else None
        try:
            self.trainer.fit(self.model, self.datamodule, ckpt_path=str(self.checkpoint) if self.checkpoint else None)
        except MisconfigurationException as error:
            raise InputError(str(error)) from error
        finally:
            if lock is not None:
                lock.release()
        if (best := self.model.run.best) and Shortfall.of(best.costs).verdict == "over":
            sys.exit(1)  # the run's last lines have said why

    def _versions_folder(self) -> Path:
        data = self.datamodule
        task = Path(str(getattr(data, "dataset", None))).stem if data.env is None else str(data.env).rpartition("/")[2]
        name = re.sub(r"[^\w.-]", "_", f"{type(self.model).__name__}_{task}".lower())
        return as_path(self.config.trainer.default_root_dir or "runs") / name

    def recorded_options(self) -> dict[str, Any]:
        """All but the seed, model and data, which the agent records itself; and of the trainer, what is not default."""
        options = self.as_written.clone()
        for name in (*LOCATIONS, "seed_everything", "model", "data"):
            options.pop(name)
        given: dict[str, Any] = parse_yaml(self.parser.dump(options, skip_validation=True))
        defaults = self.parser.get_defaults().trainer
        given["trainer"] = {name: value for name, value in given["trainer"].items() if value != defaults[name]}
        # A logger's default may come from the environment, as MLflow's URI does.
        variables = {
            value: f"${{{name}}}" for name, value in os.environ.items() if "://" in value and hidden(value) != value
        }
        return dict(with_text_changed(given, lambda text: variables.get(text, text)))


def _with_table_in(folder: Path, given: Any) -> Any:
    """`report` reads only the run's folder, so a CSVLogger that writes elsewhere gets a twin there."""
    loggers = given if isinstance(given, list) else [given]
    # Asking for `log_dir` would choose a version, if none is set.
    writers = (each for each in loggers if isinstance(each, CSVLogger | TensorBoardLogger))
    has_curves = any(
        chosen_version(each) is not None and as_path(each.log_dir).resolve() == folder.resolve() for each in writers
    )
    if has_curves or not any(isinstance(each, CSVLogger) for each in loggers):
        return given
    return [*loggers, CSVLogger(str(folder), name="", version="")]


def _is_first_process() -> bool:
    """With several devices, Lightning starts this same command again for each further one."""
    return getattr(rank_zero_only, "rank", 0) == 0


def main(arguments: list[str]) -> None:
    implied = inherited_arguments(arguments)
    Fit([*implied, *implied_data([*implied, *arguments]), *arguments]).fit()
