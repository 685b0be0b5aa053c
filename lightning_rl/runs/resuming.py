"""What may change when a run resumes."""

from collections.abc import Collection
from typing import Any

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Configurable, is_placeholder


def require_resumable(section: dict[str, Any], agent: Any, data: Any) -> list[str]:
    """Refuse a checkpoint that this agent and data cannot take up. Returns the changes that are allowed."""
    require_same_algorithm(section, agent)
    if "run" not in section:
        raise InputError(
            "This checkpoint holds only weights. Resume from last.ckpt, or start a new run from it with --init_from."
        )
    free = ["compile", *agent.scheduled_settings(), *section.get("original_settings", ())]
    kept = {name: agent.stored(name) for name in changes_to_keep(section, agent)}
    changes = _changed_settings(section["settings"] | kept, agent, free)
    return changes + _changed_settings(section["data"]["settings"], data, data.free_settings)


def changes_to_keep(section: dict[str, Any], agent: Configurable) -> dict[str, Any]:
    """The settings that changed during the run, as by a callback, and that this agent has as the run began."""
    originals = section.get("original_settings", {})
    return {name: section["settings"][name] for name, value in originals.items() if agent.stored(name) == value}


def require_same_algorithm(section: dict[str, Any], agent: Any) -> None:
    saved = section["algorithm"].rpartition(".")[2]
    if saved != type(agent).__name__:
        raise InputError(f"The checkpoint holds a {saved}, not a {type(agent).__name__}.")


def _changed_settings(saved: dict[str, Any], part: Configurable, free: Collection[str]) -> list[str]:
    """Describe the changes among the `free` settings, and refuse any other."""
    saved, given = part.earlier_settings() | saved, part.settings
    changes = {
        name: f"{name} from {saved[name]} to {given[name]}"
        for name in given
        if not _is_same(saved.get(name, given[name]), given[name])
    }
    for name in (name for name in changes if name not in free and is_placeholder(saved[name])):
        raise InputError(
            f"The run's {name} was {saved[name]}, where <...> is a Python object that was not stored, and is now "
            f"{given[name]}. Pass the same {name} again to resume."
        )
    if refused := [change for name, change in changes.items() if name not in free]:
        raise InputError(
            f"A resumed run cannot change {', '.join(refused)}. "
            "To go on from its weights with other settings, start a new run with --init_from."
        )
    return list(changes.values())


def _is_same(saved: Any, given: Any) -> bool:
    """Format 1 stored an array among an env's arguments as a list, and it now leaves only its name."""
    if isinstance(saved, dict) and isinstance(given, dict):
        return saved.keys() == given.keys() and all(_is_same(saved[key], given[key]) for key in saved)
    if isinstance(saved, list) and isinstance(given, list):
        return len(saved) == len(given) and all(map(_is_same, saved, given))
    return bool(saved == given or (isinstance(saved, list) and is_placeholder(given)))
