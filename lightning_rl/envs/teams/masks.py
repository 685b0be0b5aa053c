"""Each agent's action mask, as part of its observation."""

from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from lightning_rl.envs.failures import EnvFailure, brief
from lightning_rl.envs.mask_reading import EMPTY, MaskReader
from lightning_rl.envs.masks import NOTHING_ALLOWED, forbidden, offered_mask, read_mask
from lightning_rl.envs.teams.lineup import Lineup, Side
from lightning_rl.envs.teams.team import Moment, Team
from lightning_rl.spaces.kinds import MASK, Masked
from lightning_rl.utils.errors import FAULTS


class TeamMasks(gym.Wrapper[Any, Any, Any, Any]):
    """An agent that has left needs no mask, and shows one that allows everything.

    Of several teams, one goes without masks if it has no choices, or if a first episode starts with none for it.
    """

    env: Team

    def __init__(self, env: Team) -> None:
        super().__init__(env)
        lineup = env.lineup
        masked = lineup.sides if len(lineup.sides) == 1 else _masked_sides(env)
        self._readers = {side.name: MaskReader(side.actions) for side in masked}
        spaces = {side.name: Masked(side.space, sum(side.actions.choices)) for side in masked}
        self.observation_space = lineup.joined([spaces.get(side.name, side.space) for side in lineup.sides])
        self._teams = {slot: side.name for side in masked for slot in side.slots}
        self._everything = np.ones((len(lineup.agents), max(each.size for each in self._readers.values())), bool)
        self._allowed = self._everything

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        moment, info = self.env.reset(seed=seed, options=options)
        return self._masked(moment, info), info

    def step(self, action: Any) -> Any:
        action = self.env.by_slot(action)
        for slot, chosen in action.items():
            if slot in self._teams and self._readers[self._teams[slot]].forbids_one(self._allowed[slot], chosen):
                raise forbidden(f"the action {brief(chosen)} for {self.env.lineup.agents[slot]}")
        moment, reward, terminated, truncated, info = self.env.step(action)
        return self._masked(moment, info), reward, terminated, truncated, info

    def state_dict(self) -> np.ndarray | None:
        return None if self._allowed.all() else self._allowed

    def load_state_dict(self, state: np.ndarray | None) -> None:
        self._allowed = self._everything if state is None else state

    def _masked(self, moment: Moment, info: dict[Any, Any]) -> Moment:
        self._allowed = self._everything.copy()
        for slot in filter(self._teams.__contains__, moment.present):
            name, reader = self.env.lineup.agents[slot], self._readers[self._teams[slot]]
            given = offered_mask(moment.observations[slot], info.get(name))
            if slot in moment.ended and (given is None or reader.is_empty(read_mask(reader, given))):
                continue
            if given is None:
                raise EnvFailure(f"gave {name} no action mask", f'Give it as "{MASK}" in its observation or its info')
            self._allowed[slot, : reader.size] = mask = read_mask(reader, given)
            if reader.is_empty(mask):
                raise EnvFailure(f"gave {name} {EMPTY}", NOTHING_ALLOWED)
        masks = self._allowed.view(np.int8)
        for slot, obs in moment.observations.items():  # each is a new dict, which a Slot has made
            if slot in self._teams:
                obs[MASK] = masks[slot, : self._readers[self._teams[slot]].size]
        return moment


def offered_to(lineup: Lineup, moment: Moment, info: dict[Any, Any]) -> dict[int, bool]:
    """Whether each agent that is shown something has a mask."""
    shown = moment.observations.items()
    return {slot: offered_mask(obs, info.get(lineup.agents[slot])) is not None for slot, obs in shown}


def _masked_sides(env: Team) -> list[Side]:
    offered, sides = {}, env.lineup.sides
    with suppress(*FAULTS):  # a fault shows again, with its step, when the env is played
        offered = offered_to(env.lineup, *env.reset(seed=0))
    choosing = [side for side in sides if side.actions.choices]
    masked = [side for side in choosing if {offered[slot] for slot in side.slots if slot in offered} != {False}]
    return masked or choosing or sides  # masks that were asked for in vain are refused, as for one team
