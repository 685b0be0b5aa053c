"""The format of what a run stores, and its `config.yaml`: written, and read as this release would write it."""

import re
from pathlib import Path
from typing import Any

from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.config_files import dump_yaml, read_yaml
from lightning_rl.utils.files import latest
from lightning_rl.utils.plain_values import plain, with_text_changed

FORMAT = "format"  # absent before format 3
# Nobody types all of these, and each release has recorded them.
ALWAYS_RECORDED = {
    "env",
    "steps",
    "env_kwargs",
    "wrappers",
    "max_episode_steps",
    "eval_every",
    "eval_episodes",
    "log_info",
}
FORMAT_VERSION = 3
HOLD_ONLY_TEXT = ("action_choices", "columns", "csv", "log_info")


def config_text(config: dict[str, Any]) -> str:
    return dump_yaml(plain(config) | {FORMAT: FORMAT_VERSION})


def read_run_config(folder: Path) -> dict[str, Any]:
    """Less its format. A run may have recorded more than a config that someone wrote could hold."""
    config = read_yaml(latest(RunPaths(folder).config), most_bytes=None)
    if config.pop(FORMAT, None) is None:
        for section in ("model", "data"):
            respell(settings_in(config, section))
    return config


def settings_in(config: dict[str, Any], section: str) -> dict[str, Any]:
    entry = config.get(section)
    settings = entry.get("init_args", entry) if isinstance(entry, dict) else None
    return settings if isinstance(settings, dict) else {}


def was_recorded(config: dict[str, Any]) -> bool:
    """Whether a run wrote it, wherever it lies now. It then names every setting that its release had."""
    return settings_in(config, "data").keys() >= ALWAYS_RECORDED


def respell(settings: dict[str, Any]) -> None:
    """Up to format 2 a Python object left `<name>`, just like text such as `<pad>`, and `${NAME}` was only text."""
    settings |= with_text_changed(settings, lambda text: re.sub(r"\$\{[A-Z_][A-Z0-9_]*\}", r"$\g<0>", text))
    for name in settings.keys() - HOLD_ONLY_TEXT:
        settings[name] = with_text_changed(
            settings[name], lambda text: re.sub("^<(?!object )(.+)>$", r"<object \1>", text)
        )
