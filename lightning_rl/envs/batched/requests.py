"""What callbacks ask of the training envs, and the history by which a resumed run asks it again."""

import warnings
from typing import Any, NamedTuple, Self

from lightning_rl.envs.layers import layers_of
from lightning_rl.envs.simulators.base import Simulator
from lightning_rl.utils.errors import InputError, suggest
from lightning_rl.utils.storable import revived, storable


class Request(NamedTuple):
    """Calls or reads an attribute. With `sets`, it assigns its one argument instead."""

    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    sets: bool = False

    def owner_in(self, env: Any) -> Any:
        """The outermost layer that has the attribute, or None. Some wrappers only pass lookups on to the env inside."""
        *wrappers, bare = layers_of(env)
        if isinstance(bare, Simulator):  # the simulator's own env is meant, and not our adapter
            wrappers, bare = [*wrappers, bare.native], bare.bare
        owner = next((wrapper for wrapper in wrappers if self.name in dir(wrapper)), bare)
        return owner if hasattr(owner, self.name) else None

    def answer(self, env: Any) -> Any:
        if (owner := self.owner_in(env)) is None:
            known = [name for layer in layers_of(env) for name in dir(layer)]
            raise InputError(f"The env has no attribute {self.name!r}.{suggest(self.name, known)}")
        if self.sets:
            return setattr(owner, self.name, *self.arguments)
        found = getattr(owner, self.name)
        return found(*self.arguments, **self.keywords) if callable(found) else found

    def changes_env(self, answer: Any) -> bool:
        """A call without arguments that returns something is taken for a question."""
        return bool(self.arguments or self.keywords) or answer is None

    def for_each(self, count: int) -> list[Self]:
        """As on a `VectorEnv`, a list or tuple to set holds one value for each env."""
        if not (self.sets and isinstance(values := self.arguments[0], list | tuple)):
            return [self] * count
        if len(values) != count:
            raise InputError(
                f"set_attr takes a list or tuple as one value for each env, but got {len(values)} values of "
                f"{self.name} for {count}. To give each env the whole of it, pass [value] * {count}."
            )
        return [self._replace(arguments=(value,)) for value in values]


class History:
    """The requests that changed an env, each with the number of steps into the open episode at which it came."""

    EARLIER = -1  # before that episode

    def __init__(self, state: list[Any] | None = None) -> None:
        self.entries: list[tuple[int, tuple[Any, ...]]] = list(state or ())

    def add(self, request: Request, steps: int = EARLIER) -> None:
        try:
            self.entries.append((steps, storable(tuple(request))))
        except InputError as reason:
            warnings.warn(f"A resumed run will not repeat the request for {request.name}: {reason}.", stacklevel=2)

    def end_episode(self) -> None:
        still_open = []
        while self.entries and self.entries[-1][0] != self.EARLIER:
            still_open.append(self.entries.pop()[1])
        for request in reversed(still_open):
            self._forget_overwritten(Request(*request))
            self.entries.append((self.EARLIER, request))

    def by_steps(self) -> dict[int, list[Request]]:
        requests: dict[int, list[Request]] = {}
        for steps, request in self.entries:
            requests.setdefault(steps, []).append(Request(*revived(request)))
        return requests

    def _forget_overwritten(self, request: Request) -> None:
        """So that setting an attribute in every cycle does not make checkpoints grow."""
        for index in reversed(range(len(self.entries)) if request.sets else ()):
            earlier = Request(*self.entries[index][1])
            if not earlier.sets:  # a call may have used the earlier value
                return
            if earlier.name == request.name:
                del self.entries[index]
                return
