"""What `--config` stands for: a file, a shipped config, or a run's settings, whose credentials must be given again."""

import json
import pkgutil
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import lightning_rl
from lightning_rl.cli.parse_errors import with_classes_imported
from lightning_rl.configs import find_config
from lightning_rl.runs.config import FORMAT, read_run_config, settings_in, was_recorded
from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.trust import named_code, require_trusted
from lightning_rl.utils.config_files import parse_config, read_yaml
from lightning_rl.utils.credentials import SECRET
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log, quoted
from lightning_rl.utils.paths import as_path, is_remote
from lightning_rl.utils.plain_values import holds_object, left_out
from lightning_rl.utils.settings import Configurable, with_former_defaults

# Options that say where a run is, not what it is, and so stay out of its config.yaml.
LOCATIONS = ("out", "resume", "ckpt_path")


def read_config(text: str) -> dict[str, Any]:
    """Read here, so that shipped names work and errors name the file. The classes that it names are imported."""
    if not text:
        raise InputError("--config needs a file, or the name of a shipped config.")
    if text.startswith("{"):
        return dict(with_classes_imported(parse_config(text, "the value of --config")))
    path = as_path(text) if is_remote(text) else find_config(text)
    paths = RunPaths(path.parent)
    if path.name == paths.config.name and (paths.summary.exists() or paths.checkpoints.exists()):
        return config_of_run(paths.root)
    config = with_classes_imported(read_yaml(path))
    return _as_it_ran(config, path) if config.pop(FORMAT, None) is None and was_recorded(config) else dict(config)


def config_of_run(folder: Path, typed: Sequence[str] = ()) -> dict[str, Any]:
    """Code that the user's own arguments name as well needs no trust."""
    config = {key: value for key, value in read_run_config(folder).items() if key not in LOCATIONS}
    words = set(re.findall(r"[\w./${}-]*[\w}]", " ".join(typed).replace(":", ".")))
    words |= {f"lightning.pytorch.loggers.{word.rstrip('}')}" for word in words} | {word.strip("{}") for word in words}
    require_trusted(folder, [code for code in named_code(config) if code.name.replace(":", ".") not in words])
    return _as_it_ran(with_classes_imported(config), RunPaths(folder).config)


def class_in(entry: Any) -> type | None:
    """Of a config's `model` or `data`."""
    if isinstance(entry, str) and Path(entry).is_file():
        entry = read_yaml(Path(entry))
    name: Any = entry.get("class_path") if isinstance(entry, dict) else entry
    try:
        found = pkgutil.resolve_name(name) if "." in name else getattr(lightning_rl, name)
    except (TypeError, ValueError, ImportError, AttributeError):  # the parser explains it
        return None
    return found if isinstance(found, type) else None


def _as_it_ran(config: dict[str, Any], source: Path) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for section in ("model", "data"):
        kind, settings = class_in(config.get(section)), settings_in(config, section)
        if kind is not None and issubclass(kind, Configurable) and settings:
            added = {
                name: value for name, value in with_former_defaults(kind, settings).items() if name not in settings
            }
            settings |= added
            kept |= added
    if kept:
        values = ", ".join(f"{name}={value}" for name, value in kept.items())
        log.info(f"{source} is from an earlier release, so it keeps {values}.")
    return config


def require_whole(config: dict[str, Any]) -> None:
    """Ask for all that is lacking at once."""
    trainer = {f"trainer.{name}": value for name, value in config["trainer"].items()}
    lacking = dict(_lacking_options({name: config.get(name) for name in ("model", "data")} | trainer))
    for option, value in lacking.items():
        if holds_object(value):
            raise InputError(
                f"The run's {option} held a Python object, which was not stored: {value}. Give a value in its place "
                f"with --{option}, or work in Python, with trainer.test or trainer.fit(ckpt_path=...)."
            )
    if lacking:
        typed = {option: value if isinstance(value, str) else json.dumps(value) for option, value in lacking.items()}
        raise InputError(
            f"The run did not store its credentials. Give them again, each in the place of {SECRET}: "
            + " ".join(f"--{option} {quoted(text)}" for option, text in typed.items())
        )


def _lacking_options(options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for option, value in options.items():
        if isinstance(value, dict) and "class_path" in value:
            for part, prefix in (("init_args", option), ("dict_kwargs", f"{option}.dict_kwargs")):
                yield from _lacking_options({f"{prefix}.{key}": item for key, item in value.get(part, {}).items()})
        elif left_out(value):
            yield option, _lacking(value)


def _lacking(value: Any) -> Any:
    return {key: _lacking(item) for key, item in value.items() if left_out(item)} if isinstance(value, dict) else value
