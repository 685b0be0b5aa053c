"""Opening a run by its path alone: its checkpoint, the user's classes that it needs, and its evaluation env."""

import importlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from lightning_rl.envs.batched.envpool import PREFIX
from lightning_rl.envs.batched.recipe import can_be_batched
from lightning_rl.envs.making import allow_local_imports, stock_wrapper_names
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.errors import InputError, describe_exception
from lightning_rl.utils.settings import is_placeholder

ENV_SETTINGS = ("env", "env_kwargs", "wrappers", "max_episode_steps", "log_info", "eval_seed", "eval_scenarios")
TEAM_SETTINGS = ("agent_ids", "global_state")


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


def saved_env(path: str | Path, given_env: str | None = None, named: Collection[str] = ()) -> dict[str, Any]:
    """The run's evaluation env, as a config's `data`, for a caller that goes on to set the settings in `named`.

    A checkpoint alone may not make us import anything; the run's config.yaml may.
    """
    saved = read_checkpoint(path)[SECTION]["data"] or {"kind": "", "settings": {}}
    settings = saved["settings"] | {
        name: saved["settings"][f"eval_{name}"]
        for name in ("env", "env_kwargs")
        if saved["settings"].get(f"eval_{name}") is not None
    }
    settings["env"] = settings.get("env") or saved.get("env")
    chosen = {name: settings[name] for name in ENV_SETTINGS if settings.get(name) not in (None, [], {})}
    if settings.get("action_masks"):
        chosen["action_masks"] = True
    if settings.get("vectorized") or str(settings.get("env")).startswith(PREFIX):
        # The size of a batch decides its episodes, so an evaluation is repeated only with the same.
        chosen |= {name: settings[name] for name in ("vectorized", "num_envs") if name in settings}
    if given_env is not None and given_env != chosen.pop("env", None):
        for name in ("env_kwargs", "eval_scenarios", "vectorized", "num_envs"):
            chosen.pop(name, None)  # they were another env's
    elif given_env is None and "env" not in chosen:
        raise InputError("The run had no env. Name one with --data.env.")
    for name in ("env_kwargs", "eval_scenarios"):
        if is_placeholder(chosen.get(name)) and not is_placeholder(chosen.get("env")):
            if name not in named and f"eval_{name}" not in named:
                raise InputError(
                    f"The run's {name} were {chosen[name]}, where <...> is an object that was not stored. "
                    f"Give others with --data.{name}, or use trainer.test in Python."
                )
            lacking = chosen.pop(name)
            if isinstance(lacking, dict):
                chosen[name] = {key: value for key, value in lacking.items() if not is_placeholder(value)}
    trusted = str(run_config(path).get("data"))
    for name, value in list(chosen.items()):
        if is_placeholder(value) or any(repr(each) not in trusted for each in _imports(name, value)):
            if name == "env" or not given_env:
                raise InputError(
                    f"The checkpoint's {name} is {value}, which a checkpoint alone cannot load. "
                    "Give --data.env, and --data.wrappers if it had any."
                )
            del chosen[name]
    if chosen.get("vectorized") and chosen.get("env") == settings.get("eval_env") is not None:
        chosen["vectorized"] = can_be_batched(chosen["env"])
        chosen["num_envs"] = chosen["num_envs"] if chosen["vectorized"] else 1
    kind = "OfflineData" if saved["kind"] == "lightning_rl.OfflineData" else "EnvData"
    if team := {name: settings[name] for name in TEAM_SETTINGS if name in settings}:
        kind, chosen = "MultiAgentData", chosen | team
    return {"class_path": f"lightning_rl.{kind}", "init_args": chosen}


def _imports(setting: str, value: Any) -> list[str]:
    """The names in a setting that would import a module."""
    if setting == "env":
        return [value] if ":" in value and not value.startswith(PREFIX) else []
    names = (
        [name for choice in value for name in ([choice] if isinstance(choice, str) else choice)]
        if setting == "wrappers"
        else []
    )
    return [name for name in names if name not in (*stock_wrapper_names(), *stock_wrapper_names(batched=True))]
