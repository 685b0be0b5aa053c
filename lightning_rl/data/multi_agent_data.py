"""The DataModule for several agents, with one policy for each team."""

import copy
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self, cast

import torch
from gymnasium import Space
from gymnasium.spaces import flatdim
from pydantic import AfterValidator, BeforeValidator, StrictInt

from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.collection.teams import TeamCollector
from lightning_rl.data.collection.turns import TurnCollector
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.mixed_log import READING_SETTINGS
from lightning_rl.data.run_data import EnvChoice, Origin
from lightning_rl.data.streams.base import Stream
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.games.group import PAST, GameGroup, is_past
from lightning_rl.envs.games.recipe import GameRecipe
from lightning_rl.envs.making import EnvRecipe, WrapperChoice
from lightning_rl.envs.teams.lineup import Rosters, return_key
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.runs.opening import RANDOM, name_of
from lightning_rl.runs.random_state import isolated
from lightning_rl.spaces.kinds import Masked, Nature, Teams, has_slots, slot_in, teams_in
from lightning_rl.utils.credentials import hidden
from lightning_rl.utils.errors import InputError

MOST_JOINED = 16  # each agent's row holds the state, so joining more would cost the square of their number

Opponents = Annotated[
    tuple[Any, ...] | None, BeforeValidator(lambda given: given if isinstance(given, list | tuple | None) else [given])
]


def _as_rosters(teams: dict[str, list[str | int]]) -> Rosters:
    for name, agents in teams.items():
        if not re.fullmatch(r"[\w-]+", name):
            raise ValueError(f"a team's name takes letters, digits, _ and -, and not {name!r}")
        if not agents:
            raise ValueError(f"the team {name} has no agents")
    return {name: list(map(str, agents)) for name, agents in teams.items()}


class MultiAgentData(EnvData):
    """Learn a policy for each team of agents in a PettingZoo env or a game of OpenSpiel."""

    dropped_settings = ("vectorized", "backend_defaults", "stagger_episodes", "dataset_share", *READING_SETTINGS)
    free_settings = (*EnvData.free_settings, "eval_opponents")

    env: EnvChoice | None = None
    """The function or class that makes a PettingZoo env, also as `module:name`; or `openspiel:game`."""
    wrappers: tuple[WrapperChoice, ...] = ()
    """Wrappers of PettingZoo envs, innermost first: `module:Name`, alone or as `{module:Name: {argument: value}}`."""
    teams: Annotated[dict[str, list[str | StrictInt]], AfterValidator(_as_rosters)] | None = None
    """The agents that share each policy, as `{red: [a, b], blue: [c]}`. By default, those whose spaces agree."""
    agent_ids: bool = True
    """Show the policy which agent it acts for, so that agents can take different roles."""
    sum_rewards: bool = False
    """Each agent learns from the sum of its team's rewards, in place of its own. Logged returns stay as they are."""
    global_state: Literal["auto", "observations", "summary"] = "auto"
    """What MAPPO's critic sees. `auto` is the env's `state()`, or else up to 16 agents' observations, or a summary."""
    opponents: Opponents = None
    """Who takes the other seats in training: `random`, `past`, a run or `module:name`. By default the learner does."""
    eval_opponents: Opponents = None
    """The same for evaluation. By default the `opponents` but for `past`, or else in a zero-sum game `random`."""

    def __post_init__(self) -> None:
        self._trained_teams: Rosters | None = None
        self._team: str | None = None
        self._opened: dict[Any, Any] = {}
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
        group = self.training_envs
        return (TurnCollector if isinstance(group, GameGroup) else TeamCollector)(group, *args)

    @cached_property
    def nature(self) -> Nature:
        with isolated(0, torch.device("cpu")):
            return cast(GameRecipe, self.recipe).nature()

    def find_spaces(self) -> tuple[Space[Any], Space[Any]]:
        found = super().find_spaces()
        for part in teams_in(found[0]).values():
            slot_in(part).nature = self.nature
        return found

    def forget_spaces(self) -> None:
        super().forget_spaces()
        self._opened.clear()

    @property
    def ranks_policies(self) -> bool:
        named = self._named_judges
        return not any(map(is_past, named)) if named else self.nature.utility not in ("zero_sum", "opposed")

    @property
    def plays_itself(self) -> bool:
        return self.nature.utility == "zero_sum" and any(map(is_past, self.opponents or [PAST]))

    @property
    def is_contest(self) -> bool:
        return bool(self._judges) or (self.nature.takes_turns and self.nature.utility != "identical")

    @property
    def _named_judges(self) -> Sequence[Any]:
        return self.eval_opponents or [each for each in self.opponents or () if not is_past(each)]

    @property
    def _judges(self) -> Sequence[Any]:
        return self._named_judges or [RANDOM] * (self.nature.utility == "zero_sum")

    @property
    def training_envs(self) -> EnvGroup:
        return self._against(super().training_envs, self.opponents or ())

    def evaluation_envs(self, episodes: int) -> EnvGroup:
        return self._against(super().evaluation_envs(episodes), self._judges)

    def _against(self, group: EnvGroup, opponents: Sequence[Any]) -> EnvGroup:
        if not (opponents or self.nature.takes_turns):
            return group
        named: dict[str, Any] = {}
        for number, each in enumerate(opponents, 1):
            name = hidden(name_of(each))
            named[f"{name} ({number})" if name in named else name] = each
        turns, spaces = self.nature.takes_turns, super().spaces()
        games = GameGroup(**vars(group), takes_turns=turns, spaces=spaces, opened=self._opened, opponents=named)
        if named and len(games.sides) < 2:
            raise InputError(f"{group.recipe.name} has one player, and so no seat for opponents.")
        return games

    def recipe_for(self, env: EnvChoice, kwargs: dict[str, Any] | None, *, batched: bool = False) -> EnvRecipe:
        plain = super().recipe_for(env, kwargs)
        state: dict[str, Any] = {"uses_env_state": self.global_state == "auto", "most_joined": self._most_joined}
        teams: dict[str, Any] = {"teams": self.teams, "trained_teams": self._trained_teams}
        return GameRecipe(**vars(plain), numbered=self.agent_ids, **teams, **state)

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
