"""A PettingZoo parallel env as one Gymnasium env, which is journaled, played and sent to workers like any other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from lightning_rl.envs.failures import EnvFailure, brief, one_flag, one_number
from lightning_rl.envs.spaces.nested_actions import actions_of
from lightning_rl.envs.spaces.slot import Slot
from lightning_rl.utils.errors import describe_exception

OTHER_STATE = "Set global_state to `observations`, to use the agents' observations in its place"


class Moment(NamedTuple):
    """A team's observation. Agents go by their slots: their places in `possible_agents`."""

    observations: dict[int, Any]  # of those that just acted, and of those that act next
    present: list[int]  # those that act next
    rewards: dict[int, float]  # of those that just acted
    terminated: list[int]
    state: np.ndarray | None = None


class Team(gym.Wrapper[Any, Any, Any, Any]):
    """It declares one agent's observations. Its rewards add up to the mean return of the agents that took part."""

    env: Any
    spec: Any = None
    np_random: Any = None  # seeds each episode, because a parallel env has no generator that could be saved

    def __init__(self, env: Any, slot: Slot, *, shows_state: bool, uses_env_state: bool) -> None:
        super().__init__(gym.Env())  # it accepts nothing else
        self.env, self.agent_names = env, list(env.possible_agents)
        self.observation_space = self._slot = slot
        self.agent_actions = actions_of(env.action_space(self.agent_names[0]))
        self.action_space = gym.spaces.Box(-np.inf, np.inf, (len(slot.agents), *self.agent_actions.shape))
        self._shows_state, self._uses_env_state = shows_state, uses_env_state
        self._slots = {name: slot for slot, name in enumerate(self.agent_names)}
        self.np_random = np.random.default_rng()
        self.load_state_dict({"present": [], "took_part": [], "total": 0.0})

    def state_dict(self) -> dict[str, Any]:
        """For an env that restores itself, whose replay may have gone another way."""
        return {"present": self._present, "took_part": sorted(self._took_part), "total": self._total}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._present, self._took_part, self._total = state["present"], set(state["took_part"]), state["total"]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.np_random = np.random.default_rng([seed, 1])  # another stream than the env's own
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        observations, infos = _dicts(self.env.reset(seed=seed, options=options), "reset", 2)
        if not (present := self._listed()):
            raise EnvFailure("has no agents after `reset`")
        self.load_state_dict({"present": present, "took_part": present, "total": 0.0})
        return self._moment(observations, {}, []), self._merged(infos)

    def step(self, action: Any) -> Any:
        acted, names = self._present, self.agent_names
        result = self.env.step({names[slot]: chosen for slot, chosen in self.by_slot(action).items()})
        observations, rewards, terminations, truncations, infos = _dicts(result, "step", 5)
        terminated = self._flagged(terminations, "terminations")
        left = {*terminated, *self._flagged(truncations, "truncations")}
        self._present = [slot for slot in self._listed() if slot not in left]  # some envs still list them
        for name in (names[slot] for slot in acted if names[slot] not in rewards):
            raise EnvFailure(f"returned no reward for {name}")
        earned = {
            slot: one_number(f"rewards[{names[slot]!r}]", rewards[names[slot]])
            for slot in sorted({*acted, *self._present})
            if names[slot] in rewards
        }
        moment = self._moment(observations, {slot: earned[slot] for slot in acted}, terminated)
        is_over = not self._present
        ended = is_over and set(terminated).issuperset(acted)
        return moment, self._rise_of_mean(sum(earned.values())), ended, is_over and not ended, self._merged(infos)

    def by_slot(self, action: Any) -> dict[int, Any]:
        """The present agents' actions in the env's form. They come so, or as an array with a row for every slot."""
        if isinstance(action, dict):
            return action
        return {slot: self.agent_actions.for_caller(action[slot, None], batched=False) for slot in self._present}

    def global_state(self, moment: Moment) -> np.ndarray:
        """The env's `state()` if it has one. Otherwise every slot's observation, with zeros for the absent."""
        if self._uses_env_state and hasattr(self.env, "state"):
            try:
                return np.array(self.env.state(), np.float32).ravel()
            except NotImplementedError:
                self._uses_env_state = False
            except Exception as error:
                raise EnvFailure(
                    f"gave no array as its `state()` ({describe_exception(error)})", OTHER_STATE
                ) from error
        joined: Any = np.zeros((len(self.agent_names), gym.spaces.flatdim(self._slot.own)), np.float32)
        for slot in moment.observations.keys() & (moment.present or moment.rewards):  # the last ones bootstrap
            joined[slot] = gym.spaces.flatten(self._slot.own, self._slot.own_observation(moment.observations[slot]))
        return joined.ravel()

    def _moment(self, observations: Mapping[Any, Any], rewards: dict[int, float], terminated: list[int]) -> Moment:
        shown = {}
        for slot in sorted({*rewards, *self._present}):
            if (name := self.agent_names[slot]) in observations:
                shown[slot] = self._slot.join(observations[name], slot)
            elif slot not in terminated:  # after which no one looks at it
                raise EnvFailure(f"returned no observation for {name}")
        moment = Moment(shown, self._present, rewards, terminated)
        return moment._replace(state=self.global_state(moment)) if self._shows_state else moment

    def _listed(self) -> list[int]:
        for name in (name for name in self.env.agents if name not in self._slots):
            raise EnvFailure(f"has the agent {name!r}, which is not among its possible_agents,")
        return sorted(self._slots[name] for name in self.env.agents)

    def _flagged(self, flags: Mapping[Any, Any], field: str) -> list[int]:
        return [
            slot
            for slot, name in enumerate(self.agent_names)
            if (flag := flags.get(name, False)) is not False and one_flag(f"{field}[{name!r}]", flag)
        ]

    def _rise_of_mean(self, earned: float) -> float:
        """An agent that joins also dilutes what the others have earned so far."""
        before = len(self._took_part)
        self._took_part.update(self._present)
        rise = earned / len(self._took_part) + self._total * (1 / len(self._took_part) - 1 / before)
        self._total += earned
        return rise

    def _merged(self, infos: Mapping[Any, Any]) -> dict[Any, Any]:
        """The env's own dict, and under each key of the agents a list of their values, whose mean is logged."""
        merged: dict[Any, list[Any]] = {}
        for name in self.agent_names:
            for key, value in (infos.get(name) or {}).items():
                merged.setdefault(key, []).append(value)
        return {**merged, **infos}


def _dicts(result: Any, method: str, count: int) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == count and all(isinstance(x, Mapping) for x in result)):
        raise EnvFailure(f"returned {brief(result)} from `{method}`, and not {count} dicts keyed by agent,")
    return result
