"""Turning the parser's errors into one line that names the cause, and finding first the causes that it would hide."""

import pkgutil
import pydoc
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import lightning_rl
from lightning_rl import callbacks, exports
from lightning_rl.agent.agent import Agent
from lightning_rl.data.run_data import RunData
from lightning_rl.utils.config_files import parse_yaml, read_yaml, reading
from lightning_rl.utils.errors import InputError, LightningRLError, describe_exception, suggest
from lightning_rl.utils.other_names import suggest_setting
from lightning_rl.utils.paths import as_path

STRUCTURE_MARKS = ("[", "{", "&")
# The options that take classes, and what to call each in a message.
ROLES = {
    "model": "model",
    "data": "data class",
    "trainer.callbacks": "callback",
    "trainer.logger": "logger",
    "trainer.plugins": "plugin",
    "trainer.profiler": "profiler",
    "trainer.strategy": "strategy",
    "trainer.accelerator": "accelerator",
}


def explain(error: BaseException, arguments: list[str], options: list[str]) -> LightningRLError:
    """jsonargparse wraps an error once for each level of the config. Find the cause, and suggest a spelling."""
    try:
        _require_readable(arguments, str(error))
    except InputError as unreadable:
        return unreadable
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, LightningRLError):
            return cause
        cause = cause.__cause__ or cause.__context__
    text = str(error)
    if unreachable := _unreachable_store(text):
        return unreachable
    if unknown := re.search(
        r"(?:[Oo]ption|[Kk]ey) '([\w.+-]+)' is not (?:accepted|expected)"
        r"|does not accept (?:option|nested key) '([\w.+-]+)'|[Uu]nrecognized arguments: --([\w.+-]+)",
        text,
    ):
        name = next(group for group in unknown.groups() if group)
        section = re.search(r'Parser key "(model|data)"|--(model|data)', text)
        return _unknown_option(name, (section[1] or section[2]) if section else None, arguments, options)
    if unknown := re.search(r"Expected a dot import path string: (\w+)", text):
        known = [*lightning_rl.ALGORITHMS, "EnvData", "MultiAgentData", "OfflineData", *callbacks.__all__]
        hint = (
            suggest(unknown[1], known)
            or f" The algorithms are {', '.join(lightning_rl.ALGORITHMS)}; name your own as module.Class."
        )
        return InputError(f"There is no model or class {unknown[1]!r}.{hint}")
    if 'Parser key "model"' in text:
        details = re.findall(r"( (?:No module named|module '\S+' has no attribute) '\S+')", text)
        return InputError(
            "`model` needs a `class_path` that names an algorithm, such as PPO or my_file.MyClass, and options "
            f"under `init_args`.{details[-1] if details else ''}"
        )
    return InputError(text)


def _require_readable(arguments: list[str], complaint: str) -> None:
    """A value that is not YAML is passed on as text, which suits some options. The others complain of its type."""
    for before, word in pairwise(["", *arguments]):
        option, value = word.partition("=")[::2] if word.startswith("--") else (before, word)
        if value.startswith(STRUCTURE_MARKS) and (value in complaint or repr(value) in complaint):
            with reading(f"the value of {option}"):
                parse_yaml(value)


def _unreachable_store(complaint: str) -> InputError | None:
    """A callback or logger that was given a remote path fails as it is made, if the store's package is missing."""
    for url in re.findall(r"\w+://[^\s'\"]*", complaint):
        try:
            as_path(url)
        except InputError as error:
            if str(error.__cause__) in complaint:
                return error
    return None


def _unknown_option(name: str, section: str | None, arguments: list[str], options: list[str]) -> InputError:
    names = re.findall(r"[\w]+", " ".join(arguments))
    chosen = [
        kind
        for word in names
        if isinstance(kind := getattr(exports, word, None), type) and hasattr(kind, "setting_types")
    ]
    models, data = ([kind for kind in chosen if issubclass(kind, base)][-1:] for base in (Agent, RunData))
    known = options + [f"model.{setting}" for kind in models for setting in kind.setting_types]
    known += [f"data.{setting}" for kind in data or [exports.EnvData] for setting in kind.setting_types]
    name = f"{section}.{name}" if section and not name.startswith(f"{section}.") else name
    name = name.replace("init_args.", "")
    if name.startswith("model.") and any(name[6:] in kind.setting_types for kind in models):
        return InputError(f"Name the algorithm before its options: --model {models[0].__name__} --{name} ...")
    if (
        name.startswith("model.")
        and not models
        and not re.search(r"class_path: [\w.]+[.:]|--model[= ]", " ".join(arguments))
    ):
        return InputError(
            f"{name} is given, but no algorithm. Name one first: `class_path: PPO` under `model:` in a config, "
            "or --model PPO."
        )
    if name.removeprefix("data.") in exports.OfflineData.setting_types.keys() - exports.EnvData.setting_types.keys():
        return InputError(f"{name} belongs to OfflineData: put --data OfflineData before it.")
    return InputError(f"There is no option {name!r}.{suggest_setting(name, known)}")


def takes_classes(option: str) -> bool:
    return option == "trainer" or option.removesuffix("+").removesuffix(".class_path") in ROLES


def with_classes_imported(value: Any, option: str = "") -> Any:
    """The value of an option, or a whole config, with each `module:Class` spelled as the parser wants it."""
    if option and not takes_classes(option):
        return value
    if isinstance(value, dict):
        return {key: with_classes_imported(item, f"{option}.{key}".lstrip(".")) for key, item in value.items()}
    if isinstance(value, list):
        return [with_classes_imported(item, option) for item in value]
    if not isinstance(value, str):
        return value
    if value.endswith((".yaml", ".yml", ".json")) and Path(value).is_file():  # a section in a file of its own
        if option in ("model", "data", "trainer"):
            for key, item in read_yaml(Path(value)).items():
                with_classes_imported(item, f"{option}.{key}")
    elif option != "trainer" and re.fullmatch(r"[\w.]+[.:]\w+", value) and not Path(value).is_file():
        _import_class(value, option.removesuffix("+").removesuffix(".class_path"))
        return value.replace(":", ".")
    return value


def _import_class(name: str, option: str) -> None:
    failure = f"Cannot import the {ROLES[option]} {name}"
    try:
        # pydoc tells a module that is missing from one that fails; resolve_name takes both for missing.
        pydoc.locate(name.replace(":", "."))
        pkgutil.resolve_name(name)
    except pydoc.ErrorDuringImport as error:
        assert error.value is not None
        raise InputError(f"{failure}: {describe_exception(error.value)}") from error.value
    except ModuleNotFoundError as error:
        raise InputError(
            f"{failure}. `{option}` needs a `class_path` whose module is installed or in the current folder: {error}."
        ) from error
    except (AttributeError, ValueError) as error:
        raise InputError(f"{failure}: {type(error).__name__}: {error}") from error
