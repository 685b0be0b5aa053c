"""Wins, draws and losses from each seat, for `test`, and every policy against every other, for `compare`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, permutations
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import ndtri, stdtrit
from tqdm import tqdm

from lightning_rl.acting.matches import OPENED, OPENING_MOVES, SCORE, Contender, Match
from lightning_rl.acting.player import PlayPlan
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.games.group import GameGroup
from lightning_rl.experiments.compare.entrants import Entrant
from lightning_rl.experiments.compare.results import CONFIDENCE, Difference, paired_difference
from lightning_rl.experiments.compare.text import interval, number
from lightning_rl.experiments.report.output import csv_text, render
from lightning_rl.model.chance import Chance
from lightning_rl.runs.episodes import Episode
from lightning_rl.runs.random_state import isolated
from lightning_rl.runs.steps import finished_episodes
from lightning_rl.spaces.observations import Observations
from lightning_rl.training.games import (
    MOST_POSITIONS,
    by_opponent,
    chance_in,
    contender_of,
    exploitability_in,
    require_seatable,
)
from lightning_rl.utils.errors import InputError, reworded
from lightning_rl.utils.messages import printable

ALL = "all"
DEALS = 200  # from two seats, they tell a score to about ±0.05
HEADER = ("seat", "games", "wins", "draws", "losses", "score", "95% interval", "return", "95% interval")
OPENINGS = f"Players who repeated one and the same game were given {OPENING_MOVES} random opening moves from then on."


class Tally(NamedTuple):
    """One policy's games against one opponent, [deal, side]. A score is 1 for a win, ½ for a draw and 0 for a loss."""

    scores: np.ndarray
    returns: np.ndarray

    @classmethod
    def of(cls, episodes: Sequence[Episode], sides: int) -> "Tally":
        table = np.array([(each.info[SCORE], each.total_reward) for each in episodes[: len(episodes) // sides * sides]])
        return cls(*table.reshape(-1, sides, 2).transpose(2, 0, 1))

    def by_side(self, names: Sequence[str]) -> Iterator[tuple[str, "Tally"]]:
        for place, name in enumerate(names):
            yield name, Tally(self.scores[:, [place]], self.returns[:, [place]])
        yield ALL, self

    @property
    def counts(self) -> list[int]:
        """Games, wins, draws and losses."""
        return [self.scores.size, *(int((self.scores == score).sum()) for score in (1, 0.5, 0))]

    @property
    def score_interval(self) -> tuple[float, float]:
        """Wilson's, which stays wide where every game went the same way. Draws only make it safer."""
        score, spread = self.scores.mean(), ndtri((1 + CONFIDENCE) / 2) ** 2 / self.scores.size
        middle, half = score + spread / 2, math.sqrt(spread * score * (1 - score) + spread**2 / 4)
        return max(0, (middle - half) / (1 + spread)), min(1, (middle + half) / (1 + spread))

    @property
    def return_interval(self) -> tuple[float, float]:
        """Student's, over deals, since the luck of a deal cancels between its seats."""
        deals = self.returns.mean(axis=1)
        if len(deals) < 2:
            return math.nan, math.nan
        half = stdtrit(len(deals) - 1, (1 + CONFIDENCE) / 2) * deals.std(ddof=1) / math.sqrt(len(deals))
        return deals.mean() - half, deals.mean() + half

    def cells(self) -> list[str]:
        scores, returns = (
            "{:.3f} to {:.3f}".format(*self.score_interval),
            " to ".join(map(number, self.return_interval)),
        )
        return [*map(str, self.counts), f"{self.scores.mean():.3f}", scores, number(self.returns.mean()), returns]


def results_by_seat(group: GameGroup, episodes: Sequence[Episode]) -> list[str]:
    """For the terminal, from an evaluation's games."""
    rows = [["opponent", *HEADER]]
    for name, own in by_opponent(group, episodes).items():
        tallies = Tally.of(own, len(group.sides)).by_side(list(group.sides)) if len(own) >= len(group.sides) else ()
        rows += [[name, side, *tally.cells()] for side, tally in tallies]
    return _aligned(rows, 2) + [OPENINGS] * any(OPENED in each.info for each in episodes)


@dataclass
class CrossTable:
    """What `compare` found in a game.

    Attributes:
        tallies: For a policy and an opponent, the `scores` and `returns` of the first, as [deal, seat] arrays. It
            plays that one seat, or team, and the opponent all the others.
        sides: The names of those seats.
        exploitability: By policy, where the game is small enough. For a folder of trials, the mean of its seeds'.
    """

    tallies: dict[tuple[str, str], Tally]
    sides: list[str]
    env: str
    exploitability: dict[str, float]
    notes: list[str]

    @cached_property
    def returns(self) -> dict[str, np.ndarray]:
        """By policy, the mean return of each deal over all opponents and seats."""
        own: dict[str, list[np.ndarray]] = {}
        for (name, _), tally in self.tallies.items():
            own.setdefault(name, []).append(tally.returns)
        return {name: np.mean(each, axis=(0, 2)) for name, each in own.items()}

    @cached_property
    def ranking(self) -> list[str]:
        return sorted(self.returns, key=lambda name: -self.returns[name].mean())

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(combinations(self.ranking, 2))

    def difference(self, first: str, second: str) -> Difference:
        """What `first` earns against `second`, less the reverse. The intervals of all pairs hold together at 95%."""
        ours, theirs = (self.tallies[pair].returns.mean(axis=1)[None] for pair in ((first, second), (second, first)))
        return paired_difference(ours, theirs, len(self.pairs))

    def verdict(self, first: str, second: str) -> str:
        """`better`, `worse` or `cannot tell`."""
        return ("cannot tell", "better", "worse")[self.difference(first, second).sign]

    def grid(self, measure: str) -> list[list[str]]:
        """Each row's mean `scores` or `returns` against each column."""

        def cell(pair: tuple[str, str]) -> str:
            return f"{getattr(self.tallies[pair], measure).mean():.3f}" if pair in self.tallies else "-"

        rows = [[printable(name), *(cell((name, other)) for other in self.ranking)] for name in self.ranking]
        return [[measure[:-1], *map(printable, self.ranking)], *rows]

    def details(self) -> list[list[str]]:
        pairs = permutations(self.ranking, 2)
        tallies = ((pair, *each) for pair in pairs for each in self.tallies[pair].by_side(self.sides))
        return [
            ["policy", "opponent", *HEADER],
            *([*map(printable, (*pair, side)), *each.cells()] for pair, side, each in tallies),
        ]

    def findings(self) -> list[str]:
        lines = []
        for pair in self.pairs:
            first, second = pair if self.difference(*pair).mean >= 0 else pair[::-1]
            gap, first, second = self.difference(first, second), printable(first), printable(second)
            verdict = f"{first} is better than {second}" if gap.sign else f"{first} and {second}: cannot tell"
            lines.append(f"{verdict}. The first earns {number(gap.mean)} more a game (95% interval: {interval(gap)}).")
        return lines + [
            f"The exploitability of {printable(name)} is {each:.4f}." for name, each in self.exploitability.items()
        ]

    def summary(self) -> list[str]:
        deals = len(self.returns[self.ranking[0]])
        played = f"{deals:,} deals from each seat in {printable(self.env)}. Each row against each column:"
        grids = [line for measure in ("scores", "returns") for line in _aligned(self.grid(measure), 1)]
        return [played, *grids, *self.findings(), *(f"note: {printable(note)}" for note in self.notes)]

    def files(self, page: str) -> dict[str, bytes]:
        ends = ("score", "score_low", "score_high", "return", "return_low", "return_high")
        rows: list[list[Any]] = [["policy", "opponent", *HEADER[:5], *ends]]
        for pair, tally in self.tallies.items():
            for side, own in tally.by_side(self.sides):
                figures = own.scores.mean(), *own.score_interval, own.returns.mean(), *own.return_interval
                rows.append([*pair, side, *own.counts, *map(float, figures)])
        return {page: render("compare/games.html", crossed=self), "cross_table.csv": csv_text(rows).encode()}


def cross_table(entrants: list[Entrant], data: Any, deals: int, seed: int) -> CrossTable:
    if data.limits:
        raise InputError("A cross-table cannot judge by cost_limits. Check each policy against them with `test`.")
    match = _seated(entrants, data, PlayPlan(deals, seed), seed)
    group, contenders = match.group, {entrant.name: _taking_turns(entrant) for entrant in entrants}
    tallies, notes = {}, [note for entrant in entrants for note in entrant.notes]
    for first, second in tqdm(list(permutations(contenders, 2)), unit="match", disable=None, leave=False):
        steps = match.play(contenders[first], {second: contenders[second]})
        with isolated(seed % 2**32, torch.device("cpu")), closing(steps):
            episodes = finished_episodes(steps)
        tallies[first, second] = Tally.of(episodes, len(group.sides))
        notes += [OPENINGS] * any(OPENED in each.info for each in episodes)
    exploitability: dict[str, Any] = {}
    for entrant in entrants:
        found: list[Any] = [exploitability_in(group, agent, MOST_POSITIONS["test"]) for agent in entrant.agents]
        exploitability |= {} if None in found else {entrant.name: fmean(found)}
    if any(entrant.agents[1:] for entrant in entrants):
        notes.append("The seeds of a folder of trials play in turn. The intervals leave out the luck of training.")
    env = data.describe_evaluation()
    return CrossTable(tallies, list(group.sides), env, exploitability, list(dict.fromkeys(notes)))


def _seated(entrants: list[Entrant], data: Any, plan: PlayPlan, seed: int) -> Match:
    """The first trained agent decides what the data's settings leave open, such as the teams."""
    agents = [(entrant.name, agent) for entrant in entrants for agent in entrant.agents]
    first = next((agent for _, agent in agents if not isinstance(agent, Chance)), None)
    if first is not None:
        first.provenance.meet(data)
    spaces, group = data.spaces(), replace(data.evaluation_envs(1), subprocesses=False)
    for name, agent in agents:
        with reworded(InputError, f"{name} cannot play in {group.recipe.name}. "):
            if isinstance(agent, Chance):
                agent.build_for(*spaces)
            else:
                require_seatable(agent, spaces)
    for _, agent in agents:
        agent.provenance.announce()
    check = ObservationCheck(Observations(spaces[0]), group.recipe.name)
    return Match(group, check, (first or agents[0][1]).progress, plan, seed, chance_in(group))


def _taking_turns(entrant: Entrant) -> Contender:
    seeds = list(map(contender_of, entrant.agents))
    return Contender(lambda seed: seeds[seed % 2**32 % len(seeds)].make_policy(seed=seed), seeds[0].is_random)


def _aligned(rows: list[list[str]], words: int) -> list[str]:
    """The first columns hold words, and the rest numbers."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join((cell.ljust if place < words else cell.rjust)(widths[place]) for place, cell in enumerate(row))
        for row in rows
    ]
