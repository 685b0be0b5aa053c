"""Collecting from games, in which a player's row runs from its move to its next turn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from lightning_rl.acting.policy import Policy
from lightning_rl.data.batches import Rows
from lightning_rl.data.collection.collector import Carry
from lightning_rl.data.collection.opponents import LEARNER, Opponents, act_in
from lightning_rl.data.collection.teams import TeamCollector
from lightning_rl.data.columns import ColumnSpec
from lightning_rl.envs.batched.base import INFO
from lightning_rl.envs.games.group import GameGroup
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.utils.arrays import Array
from lightning_rl.utils.storable import revived, storable


class TurnCollector(TeamCollector):
    """Each seat of each env is a lane. A move opens a row there, which is `real` in the step that closes it.

    Until then, `carry.reward` adds up what the seat is paid. Opponents' moves open no rows.
    """

    group: GameGroup
    opponents: Opponents
    leader: "TurnCollector | None"
    others: Sequence["TurnCollector"]

    def own_specs(self) -> list[ColumnSpec]:
        return []

    def open(self, policy: Policy, progress: Progress, ranks: Ranks) -> torch.Tensor:
        group, saved = self.group, self._saved
        lost = super().open(policy, progress, ranks)
        self._slots = list(group.teams[group.team])
        names = (*self._shown, "action", *self.noted, *["memory", "next_memory"] * self._has_memory)
        self._held = {name: self._stepped[name].allocate(None, self.count) for name in (*names, "terminated", "real")}
        space = policy.actions.space  # a Dict or Tuple action is a row of floats
        self._actions = np.zeros((self.count, *(space.shape or policy.actions.shape)), space.dtype)
        # The first team's count for all.
        self.seats = np.full((group.count, len(group.agents)), LEARNER)
        self._returns = np.zeros(self.seats.shape)
        if saved is not None:
            self._take_up(saved["game"], lost.numpy())
        self.opponents.follow(progress.steps, (self.leader or self).seats)
        self._deal(lost.numpy()[:: group.slots])
        return lost

    def collect(self, length: int) -> Rows:
        for each in () if self.leader else (self, *self.others):
            each.opponents.follow(self.progress.steps, self.seats)
        return super().collect(length)

    def act(self, carry: Carry, out: dict[str, Array], time: int) -> Array:
        for other in self.others:
            other.envs.choose(other.act(other.carry, other._out, time))
        whole, observed, held, actions = self.envs.envs, self.envs.observed, self._held, self._actions
        moving = self._moving = whole.present[:, self._slots].ravel()
        seen, lanes = (observed["vector"], observed["pixels"], carry.reward), moving.nonzero()[0]
        if self.group.opponents:
            players = (self.leader or self).seats[:, self._slots].ravel()[lanes]
            for number in sorted(set(players.tolist()) - {LEARNER}):
                own = lanes[players == number]
                actions[own] = self.opponents.move(number, own, seen, self.policy, whole.moments)
            lanes = lanes[players == LEARNER]
        if len(lanes):
            for name in self._shown:
                held[name][lanes] = observed[name][lanes]
            if self._has_memory:
                held["memory"][lanes] = carry.memory[lanes]
            held["action"][lanes], actions[lanes], *notes = act_in(
                lanes, self.policy, seen, carry.memory, self.group.count
            )
            for name, values in zip(self.noted, notes, strict=True):
                held[name][lanes] = values
            if self._has_memory:
                held["next_memory"][lanes] = carry.memory[lanes]
            held["real"][lanes], held["terminated"][lanes] = True, False
        return actions.copy()  # the envs' journals keep it

    def note(self, carry: Carry, out: dict[str, Array], time: int, outcome: dict[str, Array]) -> None:
        for other in self.others:  # before its own, which resets the envs
            other.note(other.carry, other._out, time, other.envs.outcome())
        whole, held, group = self.envs.envs, self._held, self.group
        own, late = whole.each[0]
        # What the mover is paid late, it had earned before its first move.
        paid = np.where(whole.each[1][0], own, late)[:, self._slots]
        carry.reward[self._moving] = 0
        carry.reward[:] += paid.sum(axis=1).repeat(group.slots) if group.sums_rewards else paid.ravel()
        held["terminated"] |= outcome["terminated"]
        ended = outcome["end"] | outcome["gone"] | outcome["terminated"]
        # An agent that has left a parallel env may yet be paid. One that took its last turn cannot.
        is_done = ended if group.takes_turns else ended & ~(outcome["gone"] & held["terminated"])
        lanes = (held["real"] & (is_done | whole.present[:, self._slots].ravel())).nonzero()[0]
        for name, values in held.items():
            out[name][time, lanes] = values[lanes]
        for name in self._shown:
            out[f"next_{name}"][time, lanes] = outcome[f"next_{name}"][lanes]
        out["reward"][time, lanes], out["end"][time] = carry.reward[lanes], ended
        out["end"][time, lanes] |= held["terminated"][lanes]
        held["real"][lanes] = False
        carry.memory[ended] = 0
        self.opponents.forget(ended)
        self._returns += own + late
        if (is_over := whole.is_over).any():
            self._enter_games(out, time, outcome, is_over)
            self.envs.reset(is_over)
            self._deal(is_over)

    def _enter_games(self, out: dict[str, Array], time: int, outcome: dict[str, Array], is_over: np.ndarray) -> None:
        for name in (name for name in outcome if name.startswith(("episode_", INFO))):
            out[name][time] = outcome[name]
        if self.group.opponents:  # the return is then the learner's
            ours = (self.leader or self).seats == LEARNER
            out["episode_return"][time, :: self.group.slots] = self._returns.mean(axis=1, where=ours) * is_over
        self._returns[is_over] = 0

    def _deal(self, envs: np.ndarray) -> None:
        for env in envs.nonzero()[0] if self.group.opponents and self.leader is None else ():
            self.seats[env] = self.opponents.draw(self.policy.random)

    def _state(self) -> dict[str, Any] | None:
        if (state := super()._state()) is None:
            return None
        game = {"held": self._held, "seats": self.seats, "returns": self._returns, **self.opponents.state()}
        if self.group.opponents:  # rules read these, which an env that restores itself does not show again
            game["shown"] = {env: moment.observations for env, moment in self.envs.envs.moments.items()}
        snapshots = self.opponents.snapshots
        return state | {"game": storable(game) | {"snapshots": snapshots and snapshots.state()}}

    def _take_up(self, saved: dict[str, Any], lost: np.ndarray) -> None:
        if saved["snapshots"] and self.opponents.snapshots is not None:
            self.opponents.snapshots.restore(saved["snapshots"])
        game, moments = revived(saved | {"snapshots": None}), self.envs.envs.moments
        self._held, self.seats, self._returns = game["held"], game["seats"], game["returns"]
        self._held["real"] &= ~lost
        self._returns[lost[:: self.group.slots]] = 0
        self.opponents.restore(game)
        self.opponents.forget(lost)
        for env, shown in game.get("shown", {}).items():
            if not lost[env * self.group.slots]:
                moments[env] = moments[env]._replace(observations=shown)
