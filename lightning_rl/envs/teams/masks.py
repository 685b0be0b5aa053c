"""Each agent's action mask, as part of its observation."""

from typing import Any

import gymnasium as gym
import numpy as np

from lightning_rl.envs.failures import EnvFailure, brief
from lightning_rl.envs.mask_reading import EMPTY, MaskReader
from lightning_rl.envs.masks import NOTHING_ALLOWED, forbidden, offered_mask, read_mask
from lightning_rl.envs.teams.team import Moment, Team
from lightning_rl.spaces.kinds import MASK, Masked


class TeamMasks(gym.Wrapper[Any, Any, Any, Any]):
    """An agent that has left needs no mask, and shows one that allows everything."""

    env: Team

    def __init__(self, env: Team) -> None:
        super().__init__(env)
        self._reader = MaskReader(env.agent_actions)
        self.observation_space = self._space = Masked(env.observation_space, self._reader.size)
        self._allowed = np.ones((len(env.agent_names), self._reader.size), bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        moment, info = self.env.reset(seed=seed, options=options)
        return self._masked(moment, info), info

    def step(self, action: Any) -> Any:
        for slot, chosen in (action := self.env.by_slot(action)).items():
            if self._reader.forbids(self._allowed[slot, None], chosen)[0]:
                raise forbidden(f"the action {brief(chosen)} for {self.env.agent_names[slot]}")
        moment, *outcome, info = self.env.step(action)
        return self._masked(moment, info), *outcome, info

    def state_dict(self) -> np.ndarray:
        return self._allowed

    def load_state_dict(self, state: np.ndarray) -> None:
        self._allowed = state

    def _masked(self, moment: Moment, info: dict[Any, Any]) -> Moment:
        self._allowed = np.ones_like(self._allowed)
        for slot in moment.present:
            name = self.env.agent_names[slot]
            given = offered_mask(moment.observations[slot], info.get(name))
            if slot in moment.ended and (given is None or self._reader.is_empty(read_mask(self._reader, given))):
                continue
            if given is None:
                raise EnvFailure(f"gave {name} no action mask", f'Give it as "{MASK}" in its observation or its info')
            self._allowed[slot] = read_mask(self._reader, given)
            if self._reader.is_empty(self._allowed[slot]):
                raise EnvFailure(f"gave {name} {EMPTY}", NOTHING_ALLOWED)
        join, masks = self._space.join, self._allowed.astype(np.int8)
        return moment._replace(observations={slot: join(obs, masks[slot]) for slot, obs in moment.observations.items()})
