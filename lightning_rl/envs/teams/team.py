"""A PettingZoo parallel env as one Gymnasium env, which is journaled, played and sent to workers like any other."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from lightning_rl.envs.failures import EnvFailure, brief, one_flag, one_number
from lightning_rl.envs.teams.lineup import Lineup, Side
from lightning_rl.spaces.observations import LARGE, shifted
from lightning_rl.utils.errors import describe_exception

OTHER_STATE = "Set global_state to `observations`, to use the agents' observations in its place"
EVERYONE = "__all__"  # as a key of `terminations` or `truncations`, by RLlib's convention


class Moment(NamedTuple):
    """A team's observation. Agents go by their slots: their places in `possible_agents`."""

    observations: dict[int, Any]  # of those that just acted, and of those that act next
    present: list[int]  # those that act next
    rewards: dict[int, float]  # of those that just acted
    terminated: list[int]
    state: np.ndarray | None = None
    ended: Collection[int] = ()  # terminated or truncated; those that are still present may begin a new life
    gone: Collection[int] = ()  # took part, and are not expected to act next
    late_rewards: Mapping[int, float] = {}  # of those that took part, but did not just act


class Team(gym.Wrapper[Any, Any, Any, Any]):
    """It declares the observations of one agent of each team. Its rewards add up to the agents' mean return."""

    env: Any
    spec: Any = None
    state_origin: Sequence[float] | None = ()  # of `state()`, or of an observation of each side. None takes the first
    np_random: Any = None  # seeds each episode, because a parallel env has no generator that could be saved

    def __init__(self, env: Any, lineup: Lineup, *, shows_state: bool, uses_env_state: bool, summarizes: bool) -> None:
        super().__init__(gym.Env())  # it accepts nothing else
        self.env, self.lineup, self.agent_names = env, lineup, lineup.agents
        self.observation_space, self.action_space = lineup.observation_space, lineup.batch_actions
        self._shows_state, self._uses_env_state, self._summarizes = shows_state, uses_env_state, summarizes
        self._slots = {name: slot for slot, name in enumerate(self.agent_names)}
        self.np_random = np.random.default_rng()
        self._revives = False  # whether an agent has been seen to go on right after its end
        self.load_state_dict({"present": [], "took_part": [], "total": 0.0})

    def state_dict(self) -> dict[str, Any]:
        """For an env that restores itself, whose replay may have gone another way."""
        state = {"present": self._present, "took_part": sorted(self._took_part), "total": self._total}
        return state | {"ended": sorted(self._ended), "revives": self._revives, "returns": list(self._returns)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._present, self._took_part, self._total = state["present"], set(state["took_part"]), state["total"]
        self._ended, self._revives = set(state.get("ended", ())), state.get("revives", self._revives)
        self._returns = list(state.get("returns", [0.0] * len(self.agent_names)))

    def episode_seed(self, seed: int | None) -> int:
        if seed is not None:
            self.np_random = np.random.default_rng([seed, 1])  # another stream than the env's own
        return int(self.np_random.integers(2**31)) if seed is None else seed

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observations, infos = _dicts(self.env.reset(seed=self.episode_seed(seed), options=options), "reset", 2)
        if not (present := self._listed()):
            raise EnvFailure("has no agents after `reset`")
        self.load_state_dict({"present": present, "took_part": present, "total": 0.0})
        return self._moment(observations, {}, []), self._merged(infos)

    def step(self, action: Any) -> Any:
        """Every listed agent gets an action. Some envs go on listing one that has ended, and flag it or omit it."""
        names = self.agent_names
        result = self.env.step({names[slot]: chosen for slot, chosen in self.by_slot(action).items()})
        observations, rewards, terminations, truncations, infos = _dicts(result, "step", 5)
        terminated, truncated = self._flagged(terminations, "terminations"), self._flagged(truncations, "truncations")
        ended = {*terminated, *truncated, *(slot for slot in self._ended if names[slot] not in observations)}
        doubted = self._ended.intersection(self._present)
        self._revives |= bool(doubted - ended)
        idle = {slot for slot in doubted if not self._revives or names[slot] not in rewards}
        acted = [slot for slot in self._present if slot not in idle]
        if _is_set(terminations, EVERYONE, "terminations"):
            terminated, ended = sorted({*terminated, *set(acted).difference(truncated)}), set(range(len(names)))
        if _is_set(truncations, EVERYONE, "truncations"):
            ended = set(range(len(names)))
        is_over = ended.issuperset(listed := self._listed())
        self._present = [] if is_over else [slot for slot in listed if slot not in ended or names[slot] in observations]
        self._ended = ended
        earned = self._earned(rewards, acted)
        rise = self._rise_of_mean(sum(earned.values()))
        for slot, reward in earned.items():
            self._returns[slot] += reward
        returns = self.lineup.returns({slot: self._returns[slot] for slot in self._took_part})
        expected = set(self._present) if self._revives else set(self._present) - ended
        moment = self._moment(observations, {slot: earned.pop(slot) for slot in acted}, terminated)
        moment = moment._replace(ended=ended, gone=self._took_part - expected, late_rewards=earned)
        is_terminal = is_over and set(terminated).issuperset(acted)
        return moment, rise, is_terminal, is_over and not is_terminal, self._merged(infos) | returns

    def by_slot(self, action: Any) -> dict[int, Any]:
        """The present agents' actions in the env's form. They come so, or as an array with a row for every slot."""
        if isinstance(action, dict):
            return action
        return {slot: self.lineup.action(slot, action[slot]) for slot in self._present}

    def global_state(self, moment: Moment) -> np.ndarray:
        """The env's `state()` if it has one. Else a summary, or every slot's observation with zeros for the absent."""
        if self._uses_env_state and hasattr(self.env, "state"):
            try:
                state = np.ravel(self.env.state())
                return _centred(state, self._origins([state])[0])
            except NotImplementedError:
                self._uses_env_state = False
            except Exception as error:
                raise EnvFailure(
                    f"gave no array as its `state()` ({describe_exception(error)})", OTHER_STATE
                ) from error
        shown = moment.observations.keys() & (moment.present or moment.rewards)  # the last ones bootstrap
        sides = self.lineup.sides
        rows = [_flattened(side, moment, shown) for side in sides]
        widths = [gym.spaces.flatdim(side.space.own) for side in sides]
        firsts = [next(iter(own.values()), np.zeros(width)) for own, width in zip(rows, widths, strict=True)]
        parts = []
        for side, own, width, origin in zip(sides, rows, widths, self._origins(firsts), strict=True):
            joined: Any = np.zeros((len(side.slots), width), np.float32)
            for number, values in own.items():
                joined[number] = _centred(values, origin)
            if self._summarizes:
                seen = joined[list(own) or [0]]
                joined = np.hstack([seen.mean(0), seen.min(0), seen.max(0), len(own) / len(joined)], dtype=np.float32)
            parts.append(joined.ravel())
        return np.concatenate(parts)

    def _origins(self, parts: list[Any]) -> list[Any]:
        """The piece of `state_origin` for each part of the state, or None."""
        if self.state_origin is None:
            origin = np.concatenate(list(map(_origin_of, parts)))
            self.state_origin = origin.tolist() if origin.any() else []
        if len(self.state_origin) != sum(widths := list(map(len, parts))):
            return [None] * len(widths)
        return np.split(np.array(self.state_origin), np.cumsum(widths[:-1], dtype=int))

    def _moment(self, observations: Mapping[Any, Any], rewards: dict[int, float], terminated: list[int]) -> Moment:
        shown = {}
        for slot in sorted({*rewards, *self._present}):
            if (name := self.agent_names[slot]) in observations:
                shown[slot] = self.lineup.shown(slot, observations[name])
            elif slot not in terminated:  # after which no one looks at it
                raise EnvFailure(f"returned no observation for {name}")
        moment = Moment(shown, self._present, rewards, terminated)
        return moment._replace(state=self.global_state(moment)) if self._shows_state else moment

    def _earned(self, rewards: Mapping[Any, Any], acted: list[int]) -> dict[int, float]:
        """By all that take part in the episode, also those that have left it."""
        earned = {}
        for slot in sorted(self._took_part.union(self._present)):
            if (reward := rewards.get(name := self.agent_names[slot])) is not None:
                earned[slot] = one_number(f"rewards[{name!r}]", reward)
                if slot not in acted and not math.isfinite(earned[slot]):  # no row would show it
                    raise EnvFailure(f"returned a reward that is NaN or infinite for {name}")
            elif slot in acted:
                raise EnvFailure(f"returned no reward for {name}")
        return earned

    def _listed(self) -> list[int]:
        for name in (name for name in self.env.agents if name not in self._slots):
            raise EnvFailure(f"has the agent {name!r}, which is not among its possible_agents,")
        return sorted(self._slots[name] for name in self.env.agents)

    def _flagged(self, flags: Mapping[Any, Any], field: str) -> list[int]:
        return [slot for slot, name in enumerate(self.agent_names) if _is_set(flags, name, field)]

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


def _flattened(side: Side, moment: Moment, shown: Collection[int]) -> dict[int, Any]:
    """The observations of the side's agents among those, by their places in it."""
    return {
        number: gym.spaces.flatten(side.space.own, side.space.own_observation(moment.observations[slot]))
        for number, slot in enumerate(side.slots)
        if slot in shown
    }


def _origin_of(values: np.ndarray) -> np.ndarray:
    first = values.astype(float).round()
    return np.where((abs(first) >= LARGE) & np.isfinite(first) & (not np.can_cast(values.dtype, np.float32)), first, 0)


def _centred(values: np.ndarray, origin: np.ndarray | None) -> np.ndarray:
    return np.array(values if origin is None else shifted(values, origin), np.float32)


def _is_set(flags: Mapping[Any, Any], key: Any, field: str) -> bool:
    return (flag := flags.get(key, False)) is not False and one_flag(f"{field}[{key!r}]", flag)


def _dicts(result: Any, method: str, count: int) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == count and all(isinstance(x, Mapping) for x in result)):
        raise EnvFailure(f"returned {brief(result)} from `{method}`, and not {count} dicts keyed by agent,")
    return result
