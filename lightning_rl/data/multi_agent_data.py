"""The DataModule for several agents, with one policy for each team."""

import copy
import math
import re
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from gymnasium import Space
from gymnasium.spaces import flatdim
from pydantic import AfterValidator, StrictInt

from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.collection.teams import TeamCollector
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.mixed_log import READING_SETTINGS
from lightning_rl.data.run_data import EnvChoice, Origin
from lightning_rl.data.streams.base import Stream
from lightning_rl.envs.making import EnvRecipe, WrapperChoice
from lightning_rl.envs.teams.lineup import Rosters, return_key
from lightning_rl.envs.teams.recipe import TeamRecipe
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.spaces.kinds import Masked, Teams, has_slots, slot_in, teams_in

MOST_JOINED = 16  # each agent's row holds the state, so joining more would cost the square of their number


def _as_rosters(teams: dict[str, list[str | int]]) -> Rosters:
    for name, agents in teams.items():
        if not re.fullmatch(r"[\w-]+", name):
            raise ValueError(f"a team's name takes letters, digits, _ and -, and not {name!r}")
        if not agents:
            raise ValueError(f"the team {name} has no agents")
    return {name: list(map(str, agents)) for name, agents in teams.items()}


class MultiAgentData(EnvData):
    """Learn a policy for each team of agents in a PettingZoo parallel env. A return is the mean of all agents'."""

    dropped_settings = ("vectorized", "backend_defaults", "stagger_episodes", "dataset_share", *READING_SETTINGS)

    env: EnvChoice | None = None
    """The function or class that makes a PettingZoo parallel env, also as `module:name`."""
    wrappers: tuple[WrapperChoice, ...] = ()
    """Wrappers of parallel envs, innermost first: `module:Name`, alone or as `{module:Name: {argument: value}}`."""
    teams: Annotated[dict[str, list[str | StrictInt]], AfterValidator(_as_rosters)] | None = None
    """The agents that share each policy, as `{red: [a, b], blue: [c]}`. By default, those whose spaces agree."""
    agent_ids: bool = True
    """Show the policy which agent it acts for, so that agents can take different roles."""
    sum_rewards: bool = False
    """Each agent learns from the sum of its team's rewards, in place of its own. Logged returns stay as they are."""
    global_state: Literal["auto", "observations", "summary"] = "auto"
    """What MAPPO's critic sees. `auto` is the env's `state()`, or else up to 16 agents' observations, or a summary."""

    def __post_init__(self) -> None:
        self._trained_teams: Rosters | None = None
        self._team: str | None = None
        super().__post_init__()

    def of_team(self, name: str) -> Self:
        """As that team's agent is to see it: with its spaces, and its slots in the training envs."""
        self.spaces()
        own = copy.copy(self)
        own._team = name
        return own

    def suit(self, origin: Origin) -> None:
        """A trained agent keeps its teams, unless a new run names others."""
        before, self._trained_teams, observed = self._trained_teams, None, origin.observations
        if observed is not None and (isinstance(observed, Teams) or has_slots(observed)):
            parts = teams_in(observed)
            if self.teams is None or not origin.starts_run:
                self._trained_teams = {name: slot_in(part).agents for name, part in parts.items()}
            # Whether it has met masks shows in any team that has.
            origin = replace(origin, observations=max(parts.values(), key=lambda part: isinstance(part, Masked)))
        if self._trained_teams != before:
            self.forget_spaces()
        super().suit(origin)

    def spaces(self) -> tuple[Space[Any], Space[Any]]:
        found: Any = super().spaces()
        return (found[0][self._team], found[1][self._team]) if self._team else found

    @property
    def info_keys(self) -> tuple[str, ...]:
        teams = self.teams or teams_in(super().spaces()[0])
        return tuple(dict.fromkeys((*super().info_keys, *map(return_key, teams if len(teams) > 1 else ()))))

    def make_collector(self, *args: Any) -> Collector:
        return TeamCollector(self.training_envs, *args)

    def recipe_for(self, env: EnvChoice, kwargs: dict[str, Any] | None, *, batched: bool = False) -> EnvRecipe:
        plain = super().recipe_for(env, kwargs)
        state: dict[str, Any] = {"uses_env_state": self.global_state == "auto", "most_joined": self._most_joined}
        teams: dict[str, Any] = {"teams": self.teams, "trained_teams": self._trained_teams}
        return TeamRecipe(**vars(plain), numbered=self.agent_ids, **teams, **state)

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
        """It takes no dataset that could be left out."""

    def _group(self, recipe: EnvRecipe, count: int) -> TeamGroup:
        observed = super().spaces()[0]
        parts = {name: slot_in(part) for name, part in teams_in(observed).items()}
        agents = observed.agents if isinstance(observed, Teams) else parts[""].agents
        teams = {name: list(map(agents.index, slot.agents)) for name, slot in parts.items()}
        team = self._team or next(iter(teams))
        fields: dict[str, Any] = vars(super()._group(recipe, count)) | {"slots": len(teams[team])}
        fields |= {"state_size": parts[team].state_size, "sums_rewards": self.sum_rewards}
        return TeamGroup(**fields, agents=agents, teams=teams, team=team)
