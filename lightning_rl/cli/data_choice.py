"""Whether `--data.dataset` is all the data, or a log to mix into online learning. The algorithm decides."""

import pkgutil
from itertools import pairwise
from pathlib import Path
from typing import Any

import lightning_rl
from lightning_rl.cli.parsing import CONFIG_OPTIONS, _prepared, _split_assignments, option_value
from lightning_rl.core.starting import learns_offline
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.utils.config_files import parse_yaml, read_yaml

MODEL_OPTIONS = ("--model", "--model.class_path")


def implied_data(arguments: list[str]) -> list[str]:
    """The option that names the DataModule, where the user gave a dataset and left that out."""
    if not option_value(arguments, "--data.dataset") or option_value(arguments, "--data"):
        return []
    allow_local_imports()
    chosen = None
    for option, value in pairwise(_split_assignments(list(_prepared(arguments)))):
        if option in CONFIG_OPTIONS:
            chosen = _class_in(parse_yaml(value).get("model")) or chosen
        elif option in MODEL_OPTIONS:
            chosen = _class_in(parse_yaml(value) if value.startswith("{") else value) or chosen
    return [] if chosen is not None and not learns_offline(chosen) else ["--data", "OfflineData"]


def _class_in(entry: Any) -> type | None:
    if isinstance(entry, str) and Path(entry).is_file():
        entry = read_yaml(Path(entry))
    name: Any = entry.get("class_path") if isinstance(entry, dict) else entry
    try:
        found = pkgutil.resolve_name(name) if "." in name else getattr(lightning_rl, name)
    except (TypeError, ValueError, ImportError, AttributeError):  # the parser explains it
        return None
    return found if isinstance(found, type) else None
