"""What a user's subclass defines and calls, so that an override without effect is told."""

import inspect
import warnings
from types import CodeType
from typing import Any

# Some algorithms call these and others do not, so a variant of the wrong one may well define them.
USUAL_OVERRIDES = (
    *("make_actor", "make_critic", "make_critics", "actor_loss", "critic_loss", "value_loss", "td_target"),
    *("act", "next_action", "advantages", "minibatches"),
)


def warn_of_unused_overrides(kind: type) -> None:
    """For a variant of one of our algorithms."""
    others = _foreign_parents(kind)
    ours = [parent for parent in kind.__mro__ if parent not in others]
    overrides = [name for name in USUAL_OVERRIDES if any(inspect.isfunction(vars(each).get(name)) for each in others)]
    if not overrides or sum("update" in vars(parent) for parent in ours) < 2:  # the first is the abstract one
        return
    called: set[str] = set()
    replaced: set[str] = set()  # our methods that one of our subclasses replaces without calling them
    for parent in (*ours, *others):
        for name, method in vars(parent).items():
            if parent in others or name not in replaced:
                mentioned = _mentioned_in(method)
                called |= mentioned - {name}
                replaced |= {name} - mentioned
    for name in (name for name in overrides if name not in called):
        offered = sorted(each for each in called if each.endswith(("_loss", "_target")) and hasattr(ours[0], each))
        warnings.warn(
            f"{kind.__name__} defines {name}, which {ours[0].__name__} never calls. Its page in the manual lists the "
            f"methods to override{''.join(f', such as {each}' for each in offered[:1])}.",
            stacklevel=2,
        )


def declares_and_uses(kind: type, name: str) -> bool:
    """Whether users' classes both give this attribute a value and name it in their code."""
    bodies = [vars(parent) for parent in _foreign_parents(kind)]
    return any(name in body for body in bodies) and any(
        name in _mentioned_in(method) for body in bodies for method in body.values()
    )


def _foreign_parents(kind: type) -> list[type]:
    return [parent for parent in kind.__mro__ if not parent.__module__.startswith("lightning_rl.")]


def _mentioned_in(method: Any) -> set[str]:
    """The attributes that a function's code names."""
    if isinstance(method, CodeType):
        return set(method.co_names).union(*map(_mentioned_in, method.co_consts))
    function = method.fget if isinstance(method, property) else method
    return _mentioned_in(inspect.unwrap(function).__code__) if inspect.isfunction(function) else set()
