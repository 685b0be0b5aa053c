"""Opening what a user names as a policy: a saved run with its classes, or `module:name`."""

import ast
import importlib
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from lightning_rl.envs.making import allow_local_imports, refuse_file_name
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint
from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.trust import TRAINING_CODE, Code, named_code, require_trusted
from lightning_rl.utils.errors import FAULTS, InputError, describe_exception, suggest
from lightning_rl.utils.opening import with_credentials
from lightning_rl.utils.paths import as_path, is_remote

OWN_CLASSES = ("model", "model.encoder", "model.extractor")
RANDOM = "random"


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
    whole = [code for code in _code_in(section) if code.option.removeprefix("model.") not in TRAINING_CODE]
    # An algorithm or a network that this process has imported already, someone has chosen to run.
    chosen = [code for code in whole if code.option in OWN_CLASSES and code.module in sys.modules]
    needed = [code for code in whole if code.option.startswith("model") and code not in chosen]
    require_trusted(run_of(path), needed, whole)
    section["settings"] = with_credentials(section["settings"])
    for code in (code for code in _code_in(section) if code not in whole):  # unchecked, so no new run may inherit it
        section["settings"][code.option.removeprefix("model.")] = f"<object {code.name}>"
    allow_local_imports()
    for module in filter(None, (code.module for code in needed)):
        try:
            importlib.import_module(module)
        except FAULTS as error:
            raise InputError(
                f"The run needs the module {module}; work from the folder that holds it. {describe_exception(error)}"
            ) from error
    return checkpoint


def is_saved(policy: Any) -> bool:
    """Whether it names a file or a folder. A folder called random is written ./random."""
    if isinstance(policy, Path) or is_remote(policy):
        return True
    return isinstance(policy, str) and policy not in (RANDOM, "") and as_path(policy).exists()


def name_of(policy: Any) -> str:
    return (
        str(policy)
        if isinstance(policy, str) or is_saved(policy)
        else getattr(policy, "__name__", type(policy).__name__)
    )


def imported(name: str) -> Any:
    """From `module:name`, or `module:name(argument=value)`."""
    plain_name, bracket, arguments = name.partition("(")
    module, _, attribute = plain_name.rpartition(":")
    refuse_file_name(module, attribute)
    if not (re.fullmatch(r"\w[-\w.]*", module) and attribute.isidentifier()):
        neighbours = [RANDOM, *map(str, Path(name).parent.glob("*"))]
        raise InputError(
            f"There is no policy {name!r}: it is not a run, a checkpoint, module:name or {RANDOM}."
            f"{suggest(name, neighbours)}"
        )
    allow_local_imports()
    try:
        found = importlib.import_module(module)
    except FAULTS as error:
        is_missing = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        reason = f"work from the folder that holds {module}" if is_missing else describe_exception(error)
        raise InputError(f"Cannot import the policy {name}: {reason}.") from error
    if not hasattr(found, attribute):
        raise InputError(f"The module {module} has no policy {attribute!r}.{suggest(attribute, vars(found))}")
    rule = getattr(found, attribute)
    return partial(rule, **_keywords(name, arguments)) if bracket and callable(rule) else rule


def _keywords(name: str, arguments: str) -> dict[str, Any]:
    """Only literals are read, so nothing in the text runs."""
    with suppress(SyntaxError, ValueError, TypeError):
        match ast.parse(f"rule({arguments}", mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=keywords) if all(each.arg for each in keywords):
                return {str(each.arg): ast.literal_eval(each.value) for each in keywords}
    raise InputError(f"Give the arguments of {name} by name, as plain Python values: (level=400, mode='fast').")
