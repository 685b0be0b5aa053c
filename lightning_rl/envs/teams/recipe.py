"""From the function that makes a PettingZoo parallel env, its arguments and its wrappers, to a `Team`."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from lightning_rl.envs.layers import layers_of
from lightning_rl.envs.making import Env, EnvRecipe, find_env, prepare_rendering, resolve_wrapper
from lightning_rl.envs.teams.lineup import Lineup, Rosters
from lightning_rl.envs.teams.masks import TeamMasks, offered_to
from lightning_rl.envs.teams.team import Team
from lightning_rl.envs.wrapper_notes import check_wrappers
from lightning_rl.utils.errors import FAULTS, InputError

EXAMPLE = "mpe2.simple_spread_v4:parallel_env"


@dataclass(frozen=True, eq=False)
class TeamRecipe(EnvRecipe):
    numbered: bool = True
    teams: Rosters | None = None
    trained_teams: Rosters | None = None
    uses_env_state: bool = True
    shows_state: bool = False
    most_joined: float = math.inf  # agents whose observations are joined as the state; more are summarised
    state_origin: Sequence[float] = ()  # subtracted before the state becomes float32

    def spaces(self, look: Callable[[Any], Any] = id) -> tuple[gym.Space[Any], gym.Space[Any]]:
        """One agent's, of each team. The state is measured, because few envs declare a space for it."""
        with closing(self.make()) as env:
            look(env)
            check_wrappers(env, allows_statistics=self.allows_statistics)
            team = next(layer for layer in layers_of(env) if isinstance(layer, Team))
            with suppress(*FAULTS):  # a fault shows again, with its step, in whatever needs that part of the env
                moment = team.reset(seed=0)[0]
                team.state_origin = None
                size = len(team.global_state(moment))
                for side in team.lineup.sides:
                    side.space.state_size, side.space.state_origin = size, list(team.state_origin or ())
            return env.observation_space, team.lineup.action_space

    def lineup(self, env: Any) -> Lineup:
        return Lineup(env, self.teams, numbered=self.numbered, trained=self.trained_teams)

    def reward_threshold(self) -> None:
        """PettingZoo registers none."""

    def _offers_masks(self, env: Any) -> bool:
        return any(offered_to(env.get_wrapper_attr("lineup"), *env.reset(seed=0)).values())

    def _make(self, render: bool) -> Env:
        prepare_rendering()
        source = self._source()
        if isinstance(source, str):
            raise InputError(
                f"{self.name} names no function that makes a PettingZoo env, as {EXAMPLE} does. "
                "A Gymnasium id goes to EnvData."
            )
        env: Any = source(**{**self.kwargs, **({"render_mode": "rgb_array"} if render else {})})
        self._require_agents(env)
        if render and "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(f"{self.name} cannot be rendered: its metadata lists no rgb_array mode.")
        for wrapper, arguments in map(resolve_wrapper, self.wrappers):
            env = wrapper(env, **arguments)
        lineup = self.lineup(env)
        state = {"shows_state": self.shows_state, "uses_env_state": self.uses_env_state}
        team = self._adapted(env, lineup, summarizes=len(lineup.agents) > self.most_joined, **state)
        team.state_origin = self.state_origin
        env = TeamMasks(team) if self.action_masks else team
        return TimeLimit(env, self.max_episode_steps) if self.max_episode_steps else env

    def _source(self) -> Any:
        return find_env(self.env) if isinstance(self.env, str) and ":" in self.env else self.env

    def _adapted(self, env: Any, lineup: Lineup, **options: bool) -> Team:
        return Team(env, lineup, **options)

    def _require_agents(self, env: Any) -> None:
        if isinstance(env, gym.Env):
            raise InputError(f"{self.name} is a Gymnasium env, with one agent. Give it to EnvData (--data EnvData).")
        if not getattr(env, "possible_agents", None):
            raise InputError(
                f"{self.name} lists no possible_agents. Set that in its constructor, to all that may ever take part."
            )
