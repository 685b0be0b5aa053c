"""Opening a checkpoint from the command line, where the user has had no chance to import their own classes."""

import importlib
from pathlib import Path
from typing import Any

from lightning_rl.envs.making import allow_local_imports
from lightning_rl.runs.checkpoint import find_checkpoint, read_checkpoint
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.errors import InputError, describe_exception


def run_config(path: str | Path) -> dict[str, Any]:
    """The config.yaml of the run that a checkpoint lies in; empty for a checkpoint on its own."""
    paths = RunPaths.around(find_checkpoint(path))
    return read_yaml(paths.config) if paths and paths.config.is_file() else {}


def open_checkpoint(path: str | Path) -> dict[str, Any]:
    """Read it, and import the algorithm and the networks that its run's config names. A config is trusted input."""
    checkpoint, model = read_checkpoint(path), run_config(path).get("model", {})
    model = model if isinstance(model, dict) else {"class_path": str(model)}
    choices = [model.get("init_args", {}).get(name) or "" for name in ("encoder", "extractor")]
    networks = [str(each.get("name", "") if isinstance(each, dict) else each).rpartition(":")[0] for each in choices]
    allow_local_imports()
    for module in filter(None, (model.get("class_path", "").rpartition(".")[0], *networks)):
        try:
            importlib.import_module(module)
        except Exception as error:
            raise InputError(
                f"The run needs the module {module}; work from the folder that holds it. {describe_exception(error)}"
            ) from error
    return checkpoint
