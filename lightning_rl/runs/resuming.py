"""What may change when a run resumes."""

from collections.abc import Collection
from typing import Any

from lightning_rl.utils.credentials import REFERENCE, SECRET
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import DATE, OBJECT, holds_object, plain
from lightning_rl.utils.settings import Configurable, with_former_defaults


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


def keep_choices(section: dict[str, Any], agent: Configurable, data: Configurable) -> None:
    """Settings at `auto` become as the run began with them. The data's may change, so only defaults are kept there."""
    agent.choose_settings(**section["settings"] | section.get("original_settings", {}))
    saved = section["data"]["settings"] if section["data"] else {}
    data.choose_settings(**{name: value for name, value in data.default_settings().items() if saved.get(name) == value})


def require_same_algorithm(section: dict[str, Any], agent: Any) -> None:
    saved = section["algorithm"].rpartition(".")[2]
    if saved != type(agent).__name__:
        raise InputError(f"The checkpoint holds a {saved}, not a {type(agent).__name__}.")


def _changed_settings(saved: dict[str, Any], part: Configurable, free: Collection[str]) -> list[str]:
    """Describe the changes among the `free` settings, and refuse any other."""
    saved, given = part.earlier_settings() | plain(saved), part.settings
    changes = {
        name: f"{name} from {saved[name]} to {given[name]}"
        for name in given
        if not _is_same(saved.get(name, given[name]), given[name])
    }
    for name in (name for name in changes if name not in free and holds_object(saved[name])):
        raise InputError(
            f"The run's {name} was {saved[name]}, with a Python object that was not stored, and is now "
            f"{given[name]}. Pass the same {name} again to resume."
        )
    if refused := [change for name, change in changes.items() if name not in free]:
        raise InputError(
            f"A resumed run cannot change {', '.join(refused)}. "
            "To go on from its weights with other settings, start a new run with --init_from."
        )
    return list(changes.values())


def _is_same(saved: Any, given: Any) -> bool:
    """As far as what was stored can tell. A credential may change, or become a reference to a variable."""
    if isinstance(saved, dict) and isinstance(given, dict):
        return saved.keys() == given.keys() and all(_is_same(saved[key], given[key]) for key in saved)
    if isinstance(saved, list) and isinstance(given, list):
        return len(saved) == len(given) and all(map(_is_same, saved, given))
    if isinstance(saved, list):  # format 1 stored an array among an env's arguments as a list
        return bool(OBJECT.fullmatch(str(given)))
    if isinstance(saved, str) and isinstance(given, str):
        if (old := OBJECT.fullmatch(saved)) and not OBJECT.fullmatch(given):  # format 2 took these for objects too
            return given == f"<{old[1]}>" or (old[1] in ("date", "datetime") and bool(DATE.fullmatch(given)))
        if any(SECRET in one and REFERENCE.search(other) for one, other in ((saved, given), (given, saved))):
            return True
    return bool(saved == given)


def former_defaults_to_keep(part: Configurable, saved: dict[str, Any]) -> dict[str, Any]:
    """The settings that a stored run had by default, where `part` has today's default in their place."""
    former, defaults = with_former_defaults(type(part), {}), part.default_settings()
    return {
        name: value
        for name, value in former.items()
        if saved.get(name, value) == value and part.stored(name) == defaults[name]
    }
