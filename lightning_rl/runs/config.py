"""A run's `config.yaml`: writing it, and reading it as this release would have written it."""

from pathlib import Path
from typing import Any

from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.formats import FORMAT_VERSION, respell
from lightning_rl.utils.config_files import dump_yaml, read_yaml
from lightning_rl.utils.files import latest
from lightning_rl.utils.plain_values import plain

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
