"""The DataModule for several agents that share one policy."""

import math
from typing import Any, Literal

from gymnasium.spaces import flatdim

from lightning_rl.data.env_data import EnvData
from lightning_rl.data.mixed_log import READING_SETTINGS
from lightning_rl.data.run_data import EnvChoice
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.online import RolloutStream
from lightning_rl.envs.making import EnvRecipe, WrapperChoice
from lightning_rl.envs.teams.recipe import TeamRecipe
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.spaces.kinds import has_slots, slot_in
from lightning_rl.utils.errors import InputError

MOST_JOINED = 16  # each agent's row holds the state, so joining more would cost the square of their number


class MultiAgentData(EnvData):
    """Learn one policy for all the agents of a PettingZoo parallel env. A return is the mean of theirs."""

    dropped_settings = ("vectorized", "backend_defaults", "dataset_share", *READING_SETTINGS)

    env: EnvChoice | None = None
    """The function or class that makes a PettingZoo parallel env, also as `module:name`."""
    wrappers: tuple[WrapperChoice, ...] = ()
    """Wrappers of parallel envs, innermost first: `module:Name`, alone or as `{module:Name: {argument: value}}`."""
    agent_ids: bool = True
    """Show the policy which agent it acts for, so that agents can take different roles."""
    sum_rewards: bool = False
    """Each agent learns from the sum of all agents' rewards, in place of its own. Logged returns stay as they are."""
    global_state: Literal["auto", "observations", "summary"] = "auto"
    """What MAPPO's critic sees. `auto` is the env's `state()`, or else up to 16 agents' observations, or a summary."""

    def recipe_for(self, env: EnvChoice, kwargs: dict[str, Any] | None, *, batched: bool = False) -> EnvRecipe:
        plain = super().recipe_for(env, kwargs)
        state: dict[str, Any] = {"uses_env_state": self.global_state == "auto", "most_joined": self._most_joined}
        return TeamRecipe(**vars(plain), numbered=self.agent_ids, **state)

    @property
    def _most_joined(self) -> float:
        if self.global_state != "auto":
            return 0 if self.global_state == "summary" else math.inf
        if (trained_on := self._origin.observations) is not None and has_slots(trained_on):
            slot = slot_in(trained_on)
            if slot.state_size == len(slot.agents) * flatdim(slot.own):  # its critic has learned to read them joined
                return max(MOST_JOINED, len(slot.agents))
        return MOST_JOINED

    @property
    def _terms(self) -> tuple[Any, ...]:
        return *super()._terms, self._most_joined

    def require_used_by(self, stream: Stream, algorithm: str) -> None:
        if not isinstance(stream, RolloutStream):
            raise InputError(f"{algorithm} cannot train several agents. Use an on-policy algorithm: MAPPO or PPO.")

    def _group(self, recipe: EnvRecipe, count: int) -> TeamGroup:
        slot = slot_in(self.spaces()[0])
        fields: dict[str, Any] = vars(super()._group(recipe, count)) | {"slots": len(slot.agents)}
        return TeamGroup(**fields, agents=slot.agents, state_size=slot.state_size, sums_rewards=self.sum_rewards)
