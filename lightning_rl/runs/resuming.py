"""What may change when a run resumes, and where Lightning's loop takes it up."""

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


def align_loop(loop: dict[str, Any], cycles: int, position: int) -> None:
    """Rewrite Lightning's saved counters as if it had just finished `position` cycles of an epoch.

    Left alone, they would skip or repeat an evaluation, depending on the hook in which the checkpoint was saved.
    """
    stages = ("ready", "started", "processed", "completed")
    loop["epoch_loop.batch_progress"] = {
        "total": dict.fromkeys(stages, cycles),
        "current": dict.fromkeys(stages, position),
        "is_last_batch": False,
    }
    batches = loop["epoch_loop.val_loop.batch_progress"]
    batches.update(total=dict.fromkeys(stages, 0), current=dict.fromkeys(stages, 0), is_last_batch=False)
    begun = loop["epoch_progress"]["total"]["started"]
    done = max(0, begun - bool(position))
    counts = dict(zip(stages, (done + bool(position),) * 2 + (done,) * 2, strict=True))
    loop["epoch_progress"] = {"total": counts, "current": dict(counts)}
