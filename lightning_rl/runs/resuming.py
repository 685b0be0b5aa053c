"""What may change when a run resumes."""

from collections.abc import Collection
from typing import Any

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Configurable


def require_resumable(section: dict[str, Any], agent: Any, data: Any) -> list[str]:
    """Refuse a checkpoint that this agent and data cannot take up. Returns the changes that are allowed."""
    require_same_algorithm(section, agent)
    if "run" not in section:
        raise InputError(
            "This checkpoint holds only weights. Resume from last.ckpt, or start a new run from it with --init_from."
        )
    changes = _changed_settings(section["settings"], agent, ["compile", *agent.scheduled_settings()])
    return changes + _changed_settings(section["data"]["settings"], data, data.free_settings)


def require_same_algorithm(section: dict[str, Any], agent: Any) -> None:
    saved = section["algorithm"].rpartition(".")[2]
    if saved != type(agent).__name__:
        raise InputError(f"The checkpoint holds a {saved}, not a {type(agent).__name__}.")


def _changed_settings(saved: dict[str, Any], part: Configurable, free: Collection[str]) -> list[str]:
    """Describe the changes among the `free` settings, and refuse any other."""
    saved, given = part.default_settings() | saved, part.settings
    changes = {
        name: f"{name} from {saved[name]} to {given[name]}"
        for name in given
        if saved.get(name, given[name]) != given[name]
    }
    if refused := [change for name, change in changes.items() if name not in free]:
        raise InputError(
            f"A resumed run cannot change {', '.join(refused)}. "
            "To go on from its weights with other settings, start a new run with --init_from."
        )
    return list(changes.values())
