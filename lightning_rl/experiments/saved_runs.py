"""Opening a run by its path alone: its checkpoint, the user's classes that it needs, and its evaluation env."""

import importlib
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from lightning_rl.envs.batched.recipe import backend_of, can_be_batched
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint
from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.trust import Code, named_code, require_trusted
from lightning_rl.utils.errors import FAULTS, InputError, describe_exception
from lightning_rl.utils.opening import with_credentials

ENV_SETTINGS = ("env", "env_kwargs", "wrappers", "max_episode_steps", "log_info", "eval_seed", "eval_scenarios")
OWN_CLASSES = ("model", "model.encoder", "model.extractor")
TEAM_SETTINGS = ("agent_ids", "global_state")


def run_of(path: str | Path) -> Path:
    """The folder of the run that a checkpoint lies in, or else the checkpoint itself."""
    paths = RunPaths.around(checkpoint := find_checkpoint(path))
    return paths.root if paths and paths.config.is_file() else checkpoint


def _code_in(section: dict[str, Any]) -> list[Code]:
    saved = section["data"] or {"settings": {}}
    data = saved["settings"] | {"env": saved["settings"].get("env") or saved.get("env")}
    return named_code({"model": {"class_path": section["algorithm"], "init_args": section["settings"]}, "data": data})


def require_trusted_data(path: str | Path, section: dict[str, Any], settings: dict[str, Any]) -> None:
    """Before some `settings` of the run's data are handed to the parser or to a DataModule."""
    used, whole = {code.name for code in named_code({"data": settings})}, _code_in(section)
    needed = [code for code in whole if code.name in used and code.option.startswith("data")]
    require_trusted(run_of(path), needed, whole)


def open_checkpoint(path: str | Path) -> dict[str, Any]:
    """Read it, and import the algorithm and the networks that it names, if the run is trusted."""
    checkpoint = read_checkpoint(path)
    section = checkpoint[SECTION]
    whole = _code_in(section)
    # An algorithm or a network that this process has imported already, someone has chosen to run.
    chosen = [code for code in whole if code.option in OWN_CLASSES and code.module in sys.modules]
    needed = [code for code in whole if code.option.startswith("model") and code not in chosen]
    require_trusted(run_of(path), needed, whole)
    section["settings"] = with_credentials(section["settings"])
    allow_local_imports()
    for module in filter(None, (code.module for code in needed)):
        try:
            importlib.import_module(module)
        except FAULTS as error:
            raise InputError(
                f"The run needs the module {module}; work from the folder that holds it. {describe_exception(error)}"
            ) from error
    return checkpoint


def saved_env(path: str | Path, given_env: str | None = None, named: Collection[str] = ()) -> dict[str, Any]:
    """The run's evaluation env, as a config's `data`, for a caller that goes on to set the settings in `named`."""
    section = read_checkpoint(path)[SECTION]
    saved = section["data"] or {"kind": "", "settings": {}}
    settings = saved["settings"] | {
        name: saved["settings"][f"eval_{name}"]
        for name in ("env", "env_kwargs")
        if saved["settings"].get(f"eval_{name}") is not None
    }
    settings["env"] = settings.get("env") or saved.get("env")
    chosen = {name: settings[name] for name in ENV_SETTINGS if settings.get(name) not in (None, [], {})}
    if (masks := settings.get("action_masks", False)) != "auto":  # for a rule that plays in the run's place
        chosen["action_masks"] = masks
    if settings.get("vectorized") or backend_of(settings.get("env")):
        # The size of a batch decides its episodes, so an evaluation is repeated only with the same.
        chosen |= {name: settings[name] for name in ("vectorized", "num_envs") if name in settings}
        if settings.get("vectorized") and settings.get("backend_defaults", True) and given_env is None:
            chosen["backend_defaults"] = True
    if given_env is not None and given_env != chosen.pop("env", None):
        for name in ("env_kwargs", "eval_scenarios", "vectorized", "num_envs"):
            chosen.pop(name, None)  # they were another env's
    elif given_env is None and "env" not in chosen:
        raise InputError("The run had no env. Name one with --data.env.")
    chosen = {name: value for name, value in chosen.items() if name not in named or name == "env_kwargs"}
    require_trusted_data(path, section, chosen)
    if chosen.get("vectorized") and chosen.get("env") == settings.get("eval_env") is not None:
        chosen["vectorized"] = can_be_batched(chosen["env"])
        chosen["num_envs"] = chosen["num_envs"] if chosen["vectorized"] else 1
    kind = "OfflineData" if saved["kind"] == "lightning_rl.OfflineData" else "EnvData"
    if team := {name: settings[name] for name in TEAM_SETTINGS if name in settings}:
        kind, chosen = "MultiAgentData", chosen | team
    return {"class_path": f"lightning_rl.{kind}", "init_args": chosen}
