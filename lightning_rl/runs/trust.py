"""A run may name code. That is imported only if this user trained the run here, or says to trust it."""

import hashlib
import importlib.util
import json
import pkgutil
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
import yaml

import lightning_rl
from lightning_rl.envs.batched.recipe import BACKENDS
from lightning_rl.envs.making import OPEN_SPIEL, allow_local_imports
from lightning_rl.runs.folder import read_summary
from lightning_rl.utils.config_files import parse_yaml
from lightning_rl.utils.credentials import REFERENCE
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.opening import is_trusting
from lightning_rl.utils.plain_values import plain

TRAINING_CODE = ("symmetry", "teacher")  # settings that name code which only training runs
_MODEL_CODE = {f"model.{name}" for name in ("encoder", "extractor", *TRAINING_CODE)}
_DOTTED = re.compile(r"[A-Za-z_][\w.]*[.:][A-Za-z_]\w*")
_STOCK = re.compile(
    r"lightning\.pytorch\.(callbacks\.[A-Z]\w+|loggers\.(TensorBoard|CSV)Logger)|gymnasium\.wrappers(\.vector)?[.:][A-Z]\w+"
)
_STOCK_ENV = re.compile(f"({'|'.join(BACKENDS)}):[^:]+|{OPEN_SPIEL}[^:]+")  # anywhere else, these would be modules
_NAMES_CLASS = {"class_path", "model", "data", "trainer", "config", "callbacks", "logger", "plugins"}


class Code(NamedTuple):
    """Something in a run's settings that would be imported, called or read."""

    option: str
    name: str
    arguments: Any = None

    @property
    def module(self) -> str:
        return self.name.partition(":")[0] if ":" in self.name else self.name.rpartition(".")[0]

    def __str__(self) -> str:
        return f"{self.option}: {self.name}" + (f" with {self.arguments!s:.200}" if self.arguments else "")


def named_code(config: dict[str, Any]) -> list[Code]:
    """All of a config, or of some sections of one, that goes beyond the library and Gymnasium's registry."""
    return [code for code in _named(plain(config), (), {}) if not _is_stock(code.name)]


def note_as_own(folder: Path, config: dict[str, Any]) -> None:
    """Outside the folder, where no sender of a run can write."""
    with suppress(OSError):  # without a home folder, the run needs --trust like any other
        for code in named_code(config):
            record = _record(folder, code)
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()


def require_trusted(run: Path, codes: Collection[Code], others: Collection[Code] = ()) -> None:
    """`run` is a folder, or a checkpoint in none. A refusal shows the `others` that trust allows too."""
    unknown = [code for code in codes if not (is_trusting() or (run.is_dir() and _record(run, code).exists()))]
    if unknown:
        more = "; ".join(str(code) for code in others if code not in unknown)
        raise InputError(
            f"{run} names code, and there is no record that you trained it here with that code. Opening it would run "
            f"{'; '.join(map(str, unknown))}.{more and f' It also names {more}.'} If it is yours, work from the folder "
            "that you trained it in. If you trust it, add --trust (in Python, trust=True)."
        )


def _named(value: Any, path: tuple[str, ...], beside: dict[str, Any]) -> Iterator[Code]:
    """The parser imports a `class_path` wherever it stands, and any dotted text that a Trainer's part takes."""
    if isinstance(value, list):
        for item in value:
            yield from _named(item, path, {})
    elif isinstance(value, dict):
        for key, item in value.items():
            if path == ("data", "wrappers") and re.search("[.:]", str(key)):
                yield Code("data.wrappers", key, item)
            parts = (part.removesuffix("+") for part in str(key).split(".") if part != "init_args")
            yield from _named(item, (*path, *parts), value)
    elif isinstance(value, str) and path and not value.startswith("<object "):
        option, last, is_setting = ".".join(path), path[-1], len(path) == 2
        yield from (Code(option, found[0], value) for found in REFERENCE.finditer(value))
        with suppress(yaml.YAMLError):  # the parser reads a setting's text as YAML once more
            if (is_setting or path[0] == "trainer") and (inner := parse_yaml(value)) != value:
                yield from _named(inner, path, beside)
        if last == "class_path":  # the model's and the data's own settings are looked at one by one
            yield Code(option.removesuffix(".class_path"), value, None if is_setting else beside.get("init_args"))
        elif last in _NAMES_CLASS and path[:-1] in ((), ("trainer",)):
            yield Code(option, value)
        elif last in ("env", "eval_env") and is_setting and ":" in value:
            if not _STOCK_ENV.fullmatch(value):
                yield Code(option, value, [beside[key] for key in ("env_kwargs", "eval_env_kwargs") if beside.get(key)])
        elif option.removesuffix(".name") in _MODEL_CODE and ":" in value:
            yield Code(option.removesuffix(".name"), value, None if is_setting else beside)
        elif (
            (option in ("data.opponents", "data.eval_opponents") and re.match(r"\w[-\w.]*:[^/\\]", value))
            or (path == ("data", "wrappers") and re.search("[.:]", value))
            or (path[0] == "trainer" and _DOTTED.fullmatch(value))
        ):
            yield Code(option, value)


def _is_stock(name: str) -> bool:
    if _STOCK.fullmatch(name) or name.removeprefix("lightning_rl.") in lightning_rl.__all__:
        return True
    if not re.fullmatch(r"lightning_rl(\.[a-z]\w*)*[.:][A-Z]\w+", name):
        return False
    try:  # a name may lead through one of our modules to what that has imported
        return bool(pkgutil.resolve_name(name).__module__.startswith("lightning_rl."))
    except (ImportError, AttributeError):
        return False


def _record(folder: Path, code: Code) -> Path:
    """It is tied to where the module lies too, as the working folder may hold another of the same name."""
    allow_local_imports()
    origin = None
    with suppress(ImportError, ValueError):
        if found := importlib.util.find_spec(re.split("[.:]", code.name)[0]):  # a top-level name runs nothing
            origin = found.origin or next(iter(found.submodule_search_locations or ()), None)
    place = "installed" if "site-packages" in str(origin) else origin and str(Path(origin).resolve())
    facts = json.dumps([read_summary(folder, strict=False).get("id"), *code, place], default=str)
    return platformdirs.user_state_path("lightning_rl") / "trained" / hashlib.sha256(facts.encode()).hexdigest()
