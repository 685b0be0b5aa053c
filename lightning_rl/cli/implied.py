"""The arguments that `fit` adds to those typed: the settings of an earlier run, and the class of the data."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from lightning_rl.agent.agent import Agent
from lightning_rl.cli.config_option import class_in, config_of_run
from lightning_rl.cli.parsing import CONFIG_OPTIONS, as_config, option_value, prepared, split_assignments
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.model.rebuilding import rebuild
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint
from lightning_rl.runs.folder import RunPaths, ended_before_saving, read_summary
from lightning_rl.runs.opening import open_checkpoint
from lightning_rl.training.starting import learns_offline
from lightning_rl.utils.config_files import parse_yaml
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.paths import as_path
from lightning_rl.utils.settings import AUTO

TRAINER_LIMITS = ("max_time", "max_steps", "max_epochs")

MODEL_OPTIONS = ("--model", "--model.class_path")


def locate(resume: str | None, ckpt_path: str | None, out: str | None) -> tuple[Path | None, Path | None]:
    """The folder whose run goes on in place, and the checkpoint to go on from. Each option takes either path."""
    if resume and ckpt_path:
        raise InputError("Give --resume or --ckpt_path, not both.")
    if ckpt_path == "last" and not Path(ckpt_path).exists():
        if not out:
            raise InputError("--ckpt_path last needs --out, to say whose last checkpoint is meant.")
        resume, ckpt_path = out if RunPaths(out).config.is_file() else None, None
    if not (resume or ckpt_path):
        return None, None
    path = as_path(resume or ckpt_path)
    if path.is_file() or (ckpt_path and not path.is_dir()):
        # Going on in place from any other checkpoint would rewind the run's tables.
        paths = RunPaths.around(find_checkpoint(path))
        return paths.root if paths and paths.last == path.resolve() else None, path
    paths = RunPaths(path)
    if not paths.config.is_file():
        raise InputError(f"{path} is not a run folder: it has no {paths.config.name}.")
    if paths.last.is_file():
        return path, paths.last
    if not ended_before_saving(path):
        raise InputError(
            f"{paths.last} is missing, so the run cannot resume. --init_from starts a new one from a {paths.best.name}."
        )
    return path, None  # it ended before its first save


def inherited_arguments(arguments: list[str]) -> list[str]:
    """Settings to put before the user's own, which then override them."""
    folder, checkpoint = locate(*(option_value(arguments, name) for name in ("--resume", "--ckpt_path", "--out")))
    if folder is None and checkpoint is not None:
        folder = checkpoint.resolve().parent.parent
    if folder is not None and RunPaths(folder).config.is_file():
        return as_config(_config_to_go_on_with(folder, arguments))
    init_from = option_value(arguments, "--init_from")
    if init_from and not option_value(arguments, "--config") and not option_value(arguments, "-c"):
        section, model = open_checkpoint(init_from)[SECTION], option_value(arguments, "--model")
        if model is None or re.split("[.:]", model)[-1] == section["algorithm"].rpartition(".")[2]:
            agent = rebuild(section, Agent)  # which refuses a checkpoint that would import something
            entry = agent.config_entry()
            entry["init_args"] |= dict.fromkeys(agent.automatic_settings, AUTO)
            return as_config({"model": entry})
    return []


def _config_to_go_on_with(folder: Path, arguments: list[str]) -> dict[str, Any]:
    allow_local_imports()
    config = config_of_run(folder, list(prepared(arguments)))
    if read_summary(folder, strict=False).get("status") == "finished":
        # Such a limit may be what ended it, and would again at once.
        config["trainer"] = {
            name: value for name, value in config.get("trainer", {}).items() if name not in TRAINER_LIMITS
        }
    return config


def implied_data(arguments: list[str]) -> list[str]:
    """The option that names the DataModule, where the user gave a dataset and left that out."""
    if not option_value(arguments, "--data.dataset") or option_value(arguments, "--data"):
        return []
    allow_local_imports()
    chosen = None
    for option, value in pairwise(split_assignments(list(prepared(arguments)))):
        if option in CONFIG_OPTIONS:
            chosen = class_in(parse_yaml(value).get("model")) or chosen
        elif option in MODEL_OPTIONS:
            chosen = class_in(parse_yaml(value) if value.startswith("{") else value) or chosen
    return [] if chosen is not None and not learns_offline(chosen) else ["--data", "OfflineData"]
