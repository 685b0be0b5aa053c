"""A turn-based PettingZoo env as one Gymnasium env, whose step is one move."""

import math
import warnings
from typing import Any

import numpy as np

from lightning_rl.envs.failures import EnvFailure, one_number
from lightning_rl.envs.teams.team import Moment, Team


class Game(Team):
    """Only the player to move is `present`. A move's rewards for the others are `late_rewards`.

    The empty steps by which finished players learn of their end are taken at once, and are no moves.
    """

    limit: float = math.inf  # of moves. A TimeLimit alone would not show the waiting players where the game stopped

    def state_dict(self) -> dict[str, Any]:
        if not self._present:  # it is asked before each game, and nothing outlasts one
            return {}
        return super().state_dict() | {"moves": self._moves, "unseen": list(self._unseen), "early": self._early}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state or {"present": [], "took_part": [], "total": 0.0})
        self._moves, self._early = state.get("moves", 0), state.get("early", {})
        self._unseen = list(state.get("unseen", [0.0] * len(self.agent_names)))  # paid to each since its move

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.env.reset(seed=self.episode_seed(seed), options=options)
        self.load_state_dict({"present": [], "took_part": self._listed(), "total": 0.0})
        for name, reward in self.env.rewards.items():  # such as an ante, which counts with the first move
            if reward:
                self._unseen[self._slots[name]] = self._early[self._slots[name]] = _finite(reward, name)
        moment, info = self._next_turn({}, self._early)
        if not moment.present:
            raise EnvFailure("has no player to move after `reset`")
        return moment._replace(late_rewards={}), info

    def step(self, action: Any) -> Any:
        [(mover, chosen)] = self.by_slot(action).items()
        self.env.step(chosen)
        self._moves += 1
        self._unseen[mover], late, self._early = 0.0, self._early, {}
        own = {mover: 0.0}
        for name, reward in self.env.rewards.items():
            if reward:
                slot, reward = self._slots[name], _finite(reward, name)
                self._unseen[slot] += reward
                _add(own if slot == mover else late, slot, reward)
        moment, info = self._next_turn(own, late)
        for slot, reward in (earned := (*own.items(), *late.items())):
            self._returns[slot] += reward
        rise = self._rise_of_mean(sum([reward for _, reward in earned]))
        if moment.present:
            return moment, rise, False, False, info
        info |= self.lineup.returns({slot: self._returns[slot] for slot in self._took_part})
        return moment, rise, not moment.observations, bool(moment.observations), info

    def global_state(self, moment: Moment) -> np.ndarray:
        """A critic is also shown what the waiting players see."""
        shown = self._everyone() | moment.observations
        return super().global_state(moment._replace(observations=shown, present=list(shown)))

    def _next_turn(self, own: dict[int, float], late: dict[int, float]) -> tuple[Moment, dict[Any, Any]]:
        env, shown, infos, terminated, ended = self.env, {}, {}, [], []
        self._present = []
        while env.agents:
            if (slot := self._slots.get(name := env.agent_selection)) is None:
                raise EnvFailure(f"selected the agent {name!r}, which is not among its possible_agents,")
            obs, reward, is_terminated, is_truncated, infos[name] = env.last()
            if reward != self._unseen[slot]:
                _add(own if slot in own else late, slot, self._shortfall(slot, _finite(reward, name)))
            if not is_terminated:
                shown[slot] = self.lineup.shown(slot, obs)
            if not (is_terminated or is_truncated):
                self._present = [slot]
                break
            if slot in ended:
                raise EnvFailure(f"kept {name} after its last step", "Call `_was_dead_step` for a finished agent")
            ended.append(slot)
            terminated += [slot] * bool(is_terminated)
            env.step(None)
        self._ended = self._ended.union(ended).difference(self._present)
        if self._present and self._moves >= self.limit:
            shown, self._present = self._everyone() | shown, []
            ended += shown
        elif not self._present:  # those that left without a last step
            terminated += (left := sorted(self._took_part - self._ended))
            ended += left
        moment = Moment(shown, self._present, own, terminated, None, ended, ended, late)
        return moment._replace(state=self.global_state(moment)) if self._shows_state else moment, self._merged(infos)

    def _shortfall(self, slot: int, reward: float) -> float:
        """`last` has the last word on what a player earned since its move."""
        counted, self._unseen[slot] = self._unseen[slot], reward
        if not math.isclose(reward, counted, rel_tol=1e-4, abs_tol=1e-5):
            warnings.warn(
                "The reward from the env's `last()`, which is the one that is learned from, is not the sum of the "
                "agent's `rewards` since its move. In `step`, set the mover's `_cumulative_rewards` to 0, renew "
                "`rewards`, and call `_accumulate_rewards`.",
                stacklevel=1,
            )
        return reward - counted

    def _everyone(self) -> dict[int, Any]:
        return {slot: self.lineup.shown(slot, self.env.observe(self.agent_names[slot])) for slot in self._listed()}


def _add(rewards: dict[int, float], slot: int, reward: float) -> None:
    rewards[slot] = rewards.get(slot, 0.0) + reward


def _finite(reward: Any, name: Any) -> float:
    number = float(reward) if type(reward) in (int, float) else one_number(f"rewards[{name!r}]", reward)
    if not math.isfinite(number):
        raise EnvFailure(f"returned a reward that is NaN or infinite for {name}")
    return number
