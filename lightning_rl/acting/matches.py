"""Games between policies, in which each deal is played from every side."""

import pickle
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from lightning_rl.acting.player import EpisodePlayer, PlayPlan
from lightning_rl.acting.rules import RulePolicy
from lightning_rl.acting.shared_policy import AgentRule
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.games.group import GameGroup
from lightning_rl.envs.teams.lineup import return_key
from lightning_rl.envs.teams.team import Moment
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.steps import Step
from lightning_rl.spaces.kinds import MASK, Masked, slot_in, teams_in
from lightning_rl.utils.errors import InputError

SCORE, OPENED = "game_score", "random_opening"  # in the `info` of a game's last step
OPENING_MOVES = 2
REPEATS = 4  # of one game, after which its players are taken to be deterministic


class Contender(NamedTuple):
    make_policy: Callable[..., Any]  # from its `seed`
    is_random: bool = False  # known to be


class SeatedRule(AgentRule):
    """It takes the blame for an illegal move, which would otherwise go to the env."""

    def __call__(self, obs: Any, reward: object = None, env: int = 0) -> Any:
        action = super().__call__(obs)
        if self._choices and self.observations.layout.mask and not obs[MASK][action - self._choices.start]:
            raise InputError(
                f"The policy {self.rule.name} chose the illegal move {action}. "
                f"It is shown the legal ones if it takes an argument {MASK}."
            )
        return action


class Table:
    """A policy or a rule for each seat. Each is shown its seat's own observation, however it was trained."""

    def __init__(self, group: GameGroup, observed: Any, policies: Mapping[int, Any], opener: Any = None) -> None:
        self.group, self.spaces, self.policies, self.opener = group, teams_in(observed), policies, opener
        self.memory = np.zeros((1, 0), np.float32)
        self._rules: dict[int, SeatedRule] = {}
        self._earned, self._moves = [0.0] * len(policies), 0

    def __call__(self, moment: Moment, reward: float) -> dict[int, Any]:
        for slot, paid in (*moment.rewards.items(), *moment.late_rewards.items()):
            self._earned[slot] += paid
        for slot in {*moment.ended, *moment.gone}:
            if isinstance(policy := self.policies[slot], RulePolicy):
                self._rules.pop(slot, None)
            else:
                policy.reset(agent=self.group.agents[slot])
        self._moves += 1
        return {slot: self._move(slot, moment.observations[slot]) for slot in moment.present}

    def inspect(self, moment: Moment) -> dict[int, Any]:
        trained = (slot for slot in moment.present if not isinstance(self.policies[slot], RulePolicy))
        return {slot: self._ask(self.policies[slot].inspect, slot, moment.observations[slot]) for slot in trained}

    def _move(self, slot: int, obs: Any) -> Any:
        policy = self.opener if self.opener is not None and self._moves <= OPENING_MOVES else self.policies[slot]
        earned, self._earned[slot] = self._earned[slot], 0.0
        if isinstance(policy, RulePolicy):
            if slot not in self._rules:
                self._rules[slot] = SeatedRule(policy, self.group, slot)
            return self._rules[slot](obs)
        action = self._ask(policy, slot, obs, earned)
        self.memory = policy.memory
        return action

    def _ask(self, method: Callable[..., Any], slot: int, obs: Any, *reward: float) -> Any:
        space = self.spaces[self.group.team_of(slot)]
        mask = obs[MASK] if isinstance(space, Masked) else None
        return method(slot_in(space).own_observation(obs), *reward, action_mask=mask, agent=self.group.agents[slot])


@dataclass
class Match:
    """`plan.episodes` counts deals. A step's reward is the mean of the first contender's seats."""

    group: GameGroup
    check: ObservationCheck
    run: Progress
    plan: PlayPlan
    seed: int
    chance: Contender

    def play(self, own: Contender, opponents: Mapping[str, Contender]) -> Generator[Step]:
        plan, numbers = self.plan, count()
        first_games: dict[tuple[str, str], set[bytes]] = {}
        pairings = [(name, side) for name in opponents for side in self.group.sides] or [("", "")]
        deals = count() if plan.episodes is None else range(plan.episodes)
        for deal in deals if plan.only is None else [plan.only]:
            for name, side in pairings:
                number = next(numbers) if plan.only is None else deal
                other, played = opponents.get(name, own), first_games.setdefault((name, side), set())
                may_repeat = bool(side) and not (own.is_random or other.is_random)
                opens = may_repeat and deal >= REPEATS and len(played) == 1
                game = []
                with closing(self._steps(own, other, side, deal, number, opens=opens)) as steps:
                    for step in self._scored(steps, side, opens=opens):
                        if may_repeat and deal < REPEATS:
                            game.append(pickle.dumps((step.obs, step.action, step.reward)))
                        yield step._replace(episode=number)
                if game:
                    played.add(b"".join(game))

    def _steps(
        self, own: Contender, other: Contender, side: str, deal: int, number: int, *, opens: bool
    ) -> Generator[Step]:
        def seated(seed: int) -> Any:
            # Random numbers go with the side, so that a match of two is the same from either's view.
            policies: dict[Any, Any] = {}
            for place, (name, slots) in enumerate(self.group.sides.items(), 1):
                policy = (own if name == side else other).make_policy(seed=seed + (place << 33))
                policies |= dict.fromkeys(slots, policy)
            opener = self.chance.make_policy(seed=seed) if opens else None
            return Table(self.group, self.check.observations.space, policies, opener)

        films = self.plan.wants_frame
        plan = replace(
            self.plan, only=deal, wants_steps=True, wants_frame=films and partial(_renumbered, films, number)
        )
        return EpisodePlayer(seated, self.group, self.check, self.run, plan, self.seed).play()

    def _scored(self, steps: Iterator[Step], side: str, *, opens: bool) -> Iterator[Step]:
        names, sides = self.group.agents, self.group.sides
        returns, rewards = dict.fromkeys(names, 0.0), []

        def mean_of(slots: Sequence[int]) -> float:
            return sum(returns[names[slot]] for slot in slots) / len(slots)

        for step in steps:
            before = mean_of(sides[side]) if side else 0
            for name, reward in (
                *((name, own.reward) for name, own in (step.agents or {}).items()),
                *step.late_rewards.items(),
            ):
                returns[name] += reward
            rewards.append(mean_of(sides[side]) - before if side else step.reward)
            step = step._replace(reward=rewards[-1])
            if step.rewards is not None:
                means = {name: mean_of(slots) for name, slots in sides.items()}
                facts = {return_key(name): mean for name, mean in means.items()}
                if side:
                    lead = means.pop(side) - max(means.values())
                    facts = {SCORE: 0.5 if abs(lead) < 1e-9 else float(lead > 0)} | ({OPENED: 1.0} if opens else {})
                step = step._replace(rewards=rewards, info=step.info | facts)
            yield step


def _renumbered(wants_frame: Callable[[int, int], bool], number: int, deal: int, time: int) -> bool:
    return wants_frame(number, time)
