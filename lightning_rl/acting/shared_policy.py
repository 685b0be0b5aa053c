"""One policy for several agents, each of which has a memory of its own."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightning_rl.acting.policy import Policy
from lightning_rl.spaces.kinds import slot_in
from lightning_rl.utils.errors import InputError, suggest


class SharedPolicy(Policy):
    """What `policy()` gives after learning from `MultiAgentData`. Each call names the `agent` that it is for."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._slot = slot_in(self.observations.space)
        self._memories: dict[str, np.ndarray] = {}

    def reset(self, mask: ArrayLike | None = None, *, agent: Any = None) -> None:
        """Call at the start of each episode. With `agent`, only that one forgets."""
        for name in list(self._memories) if agent is None else [agent]:
            with self._turn_of(name):
                super().reset(mask)

    def __call__(self, obs: Any, reward: ArrayLike | None = None, *, action_mask: Any = None, agent: Any = None) -> Any:
        """The action for that agent's own observation, or for a batch of them."""
        with self._turn_of(agent):
            return super().__call__(self._joined(obs, agent), reward, action_mask=action_mask)

    def inspect(self, obs: Any, *, action_mask: Any = None, agent: Any = None) -> dict[str, np.ndarray]:
        with self._turn_of(agent):
            return super().inspect(self._joined(obs, agent), action_mask=action_mask)

    @contextmanager
    def _turn_of(self, agent: Any) -> Iterator[None]:
        name, known = str(agent), self._slot.agents
        if agent is None:
            raise InputError(f"Say which agent the policy acts for: policy(obs, agent={known[0]!r}).")
        if self._slot.numbered and name not in known:  # without numbers, it can act for any
            hint = suggest(name, known) or f" The agents are {', '.join(known):.200}."
            raise InputError(f"The policy knows no agent {agent!r}.{hint}")
        self.memory = self._memories.get(name, np.zeros_like(self.memory[:1]))
        yield
        self._memories[name] = self.memory

    def _joined(self, obs: Any, agent: Any) -> dict[str, Any]:
        slot, first = self._slot, self.observations.leaves[0]
        batch: tuple[int, ...] = ()
        with suppress(LookupError, TypeError, ValueError):  # packing it will say what is wrong
            shape = np.shape(first.take(slot.join(obs, None)))
            batch = shape[:1] if len(shape) > len(first.shape) else ()
        return slot.join(obs, np.full(batch, slot.agents.index(str(agent))) if slot.numbered else None)
