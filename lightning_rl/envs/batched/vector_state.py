"""Saving and restoring a `VectorEnv`, as far as it allows."""

import copy
from collections.abc import Callable
from typing import Any

from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from lightning_rl.envs.batched.journaled_env import Journaled
from lightning_rl.envs.batched.requests import History, Request
from lightning_rl.envs.layers import Hooks
from lightning_rl.envs.simulators.base import Simulator
from lightning_rl.utils.storable import revived, storable


class InnerEnv(Journaled):
    def step(self, action: Any) -> Any:
        """The batch may reset it at once, and some envs then write over the observation that they just returned."""
        result = super().step(action)
        return (copy.deepcopy(result[0]), *result[1:]) if result[2] or result[3] else result


class VectorState:
    """An env with `state_dict` saves itself. The envs inside a `SyncVectorEnv` are replayed, as single ones are."""

    def __init__(self, env: VectorEnv) -> None:
        self.env, self.bare, self.history = env, env.unwrapped, History()
        self.hooks = Hooks(env)
        self.inner: list[Journaled] = []
        if isinstance(self.bare, SyncVectorEnv):
            self.inner = [InnerEnv(env) for env in self.bare.envs]
            self.bare.envs = list(self.inner)
        self.is_known = bool(self.inner) or type(self.bare) is CartPoleVectorEnv

    def release(self) -> None:
        """Leave the env as it came, in case it is the user's own object."""
        if isinstance(self.bare, SyncVectorEnv):
            self.bare.envs = [each.env for each in self.inner]

    def follow_run(self, seed: int, episodes: int) -> None:
        self.hooks.follow_run(seed, episodes)
        for env in self.inner:
            env.run = seed, episodes

    def ask(self, request: Request) -> Any:
        if self.inner and request.owner_in(self.env) in (None, self.bare):
            return tuple(env.ask(own) for env, own in zip(self.inner, request.for_each(len(self.inner)), strict=True))
        answer = self._answer(request)
        if request.changes_env(
            answer[0] if isinstance(self.bare, AsyncVectorEnv) and isinstance(answer, tuple) else answer
        ):
            self.history.add(request, 0)
            self.history.end_episode()  # a batch is restored whole, so the step does not matter
        return answer

    def state(self) -> dict[str, Any]:
        return {
            "hooks": self.hooks.state(),
            "requests": list(self.history.entries),
            "journals": [env.journal() for env in self.inner],
            "inner_observations": [storable(env.latest) for env in self.inner],
        }

    def restore(self, state: dict[str, Any], start: Callable[[], None]) -> bool:
        """Whether the open episodes go on. `start` resets the env, so that state can be loaded into it."""
        start()
        self.history = History(state.get("requests"))
        for request in self.history.by_steps().get(History.EARLIER, []):
            self._answer(request)
        repeats = self.is_known or self.hooks.restores_bare_env(state["hooks"])
        for env, journal, expected in zip(self.inner, state["journals"], state["inner_observations"], strict=False):
            obs, ended_after, restores_itself = env.replay(journal)
            # An episode that has just ended may still be waiting for its reset.
            in_time = ended_after in (None, len(journal["actions"]))
            repeats &= restores_itself or (in_time and data_equivalence(obs, revived(expected), exact=True))
        self.hooks.restore(state["hooks"])
        return repeats and (self.bare.kept_episodes if isinstance(self.bare, Simulator) else True)

    def _answer(self, request: Request) -> Any:
        if not isinstance(self.bare, AsyncVectorEnv) or request.owner_in(self.env) not in (None, self.bare):
            return request.answer(self.env)
        if request.sets:
            return self.bare.set_attr(request.name, *request.arguments)
        return self.bare.call(request.name, *request.arguments, **request.keywords)
