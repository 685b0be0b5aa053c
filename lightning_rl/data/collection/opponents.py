"""The opponents in training games: who sits where, the learner's snapshots, and their moves."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from lightning_rl.acting.matches import SeatedRule
from lightning_rl.acting.policy import Policy
from lightning_rl.acting.rules import RulePolicy
from lightning_rl.envs.games.group import GameGroup
from lightning_rl.spaces.actions import NestedActions

LEARNER = -1
FIRST_INTERVAL, MOST_SNAPSHOTS = 2000, 10
SELF_PLAY = 0.5  # the share of the games against `past` in which that is the present policy, as in ML-Agents


class Frozen(Protocol):
    @property
    def learns_to_mix(self) -> bool: ...
    def policy(self, *, explore: bool, seed: int | None = None) -> Policy: ...
    def state_dict(self) -> dict[str, Any]: ...


def act_in(lanes: np.ndarray, policy: Policy, seen: Sequence[np.ndarray], memory: np.ndarray, envs: int) -> list[Any]:
    """The policy's two forms of action and its notes, for these rows of the vectors, pixels and rewards in `seen`.

    It renews their `memory`. Batches are filled up to one of a few sizes, as each size is recorded anew.
    """
    size = math.ceil(envs * 2 ** math.ceil(math.log2(max(len(lanes) / envs, 1 / 8))))
    rows = lanes if size == len(lanes) else np.resize(lanes, size)
    policy.memory = memory[rows]
    chosen = policy.step(*(each[rows] for each in seen))
    memory[lanes], policy.memory = policy.memory[: len(lanes)], memory
    return [each[: len(lanes)] for each in (*chosen, *policy.notes)]


class Snapshots:
    """Frozen copies of the learner, by step. When there are too many, every second one goes and the interval doubles.

    So they always span the whole run, whatever its budget.
    """

    def __init__(self, freeze: Callable[[dict[str, Any] | None], Frozen]) -> None:
        self.freeze, self.interval = freeze, FIRST_INTERVAL
        self.kept: dict[int, Frozen] = {}  # also those that only finish their games
        self.offered: list[int] = []

    def follow(self, steps: int, playing: set[int]) -> None:
        if not self.offered or steps >= self.offered[-1] + self.interval:
            self.kept[steps] = self.freeze(None)
            self.offered.append(steps)
            if len(self.offered) > MOST_SNAPSHOTS:
                self.offered = self.offered[::2]
                self.interval = 2 * max(self.interval, (steps - self.offered[0]) // MOST_SNAPSHOTS)
        self.kept = {step: each for step, each in self.kept.items() if step in playing or step in self.offered}

    def state(self) -> dict[str, Any]:
        weights = {step: dict(each.state_dict()) for step, each in self.kept.items()}
        return {"weights": weights, "offered": list(self.offered), "interval": self.interval}

    def restore(self, state: dict[str, Any]) -> None:
        self.kept = {step: self.freeze(weights) for step, weights in state["weights"].items()}
        self.offered, self.interval = list(state["offered"]), state["interval"]


class Opponents:
    """They play the seats of one team. A number stands for each: its place in `named`, or that many and its step."""

    def __init__(self, group: GameGroup, named: Mapping[str, Any], snapshots: Snapshots | None) -> None:
        self.group, self.named, self.snapshots = group, list(named.values()), snapshots
        self._policies: dict[int, Any] = {}
        self._memories: dict[int, np.ndarray] = {}
        self._rules: dict[int, SeatedRule] = {}  # by lane

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """Who plays each seat of a new game."""
        group = self.group
        seats = np.full(len(group.agents), LEARNER)
        if (number := random.integers(len(group.opponents))) >= len(self.named):
            assert self.snapshots is not None
            if random.random() < SELF_PLAY:
                return seats
            number += self.snapshots.offered[random.integers(len(self.snapshots.offered))]
        seats[:] = number
        seats[list(group.sides.values())[random.integers(len(group.sides))]] = LEARNER
        return seats

    def follow(self, steps: int, seats: np.ndarray) -> None:
        if (snapshots := self.snapshots) is not None:
            snapshots.follow(steps, set((seats - len(self.named)).ravel().tolist()))
            for number in self._policies.keys() | self._memories.keys():
                if number >= len(self.named) and number - len(self.named) not in snapshots.kept:
                    self._policies.pop(number, None)
                    self._memories.pop(number, None)

    def move(self, number: int, lanes: np.ndarray, seen: Sequence[np.ndarray], learner: Policy, moments: Any) -> Any:
        """The env's actions in these lanes. It draws from the learner's generator, which checkpoints hold."""
        policy = self._policy(number)
        if isinstance(policy, RulePolicy):
            return [self._ask_rule(policy, lane, moments) for lane in lanes.tolist()]
        policy.random = learner.random
        if number not in self._memories:
            self._memories[number] = np.zeros((self.group.rows, policy.memory.shape[1]), np.float32)
        if (shift := learner.observations.origin - policy.observations.origin).any():
            seen = [(seen[0] + shift).astype(np.float32), *seen[1:]]
        return act_in(lanes, policy, seen, self._memories[number], self.group.count)[1]

    def forget(self, lanes: np.ndarray) -> None:
        for memory in self._memories.values():
            memory[lanes] = 0
        for lane in lanes.nonzero()[0].tolist() if self._rules else ():
            self._rules.pop(lane, None)

    def state(self) -> dict[str, Any]:
        return {"memories": self._memories}

    def restore(self, state: dict[str, Any]) -> None:
        self._memories, self._policies, self._rules = state["memories"], {}, {}

    def _policy(self, number: int) -> Any:
        if number not in self._policies:
            if number < len(self.named):
                policy = self.named[number].make_policy(seed=0)
                policy = policy.teams[self.group.team] if hasattr(policy, "teams") else policy
            else:
                assert self.snapshots is not None
                snapshot = self.snapshots.kept[number - len(self.named)]
                policy = snapshot.policy(explore=snapshot.learns_to_mix)  # a copy's epsilon is back at its start
            self._policies[number] = policy
        return self._policies[number]

    def _ask_rule(self, shared: RulePolicy, lane: int, moments: Any) -> Any:
        group = self.group
        env, slot = lane // group.slots, group.teams[group.team][lane % group.slots]
        if lane not in self._rules:
            self._rules[lane] = SeatedRule(shared, group, slot, env)
        action, actions = self._rules[lane](moments[env].observations[slot]), self._rules[lane].actions
        return actions.flat(action) if isinstance(actions, NestedActions) else action
