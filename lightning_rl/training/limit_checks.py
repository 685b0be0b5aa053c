"""Playing on until the episodes tell whether a policy keeps its cost limits."""

import math
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.runs.episodes import Episode
from lightning_rl.runs.limits import Cost, Limit
from lightning_rl.runs.steps import Step
from lightning_rl.utils.errors import InputError, suggest

MOST_EPISODES = 2000
SPARE_STEPS = 200_000  # for a finished policy
CLEAR = 0.999  # the confidence that ends the play early. It is high because the question is asked many times.
GROWTH = 1.125  # of a run, from one thorough evaluation to the next
LEAST_MARGIN = 0.01  # of a limit. Where nothing is left to chance, training might else stay just over it.
SERVICE_LEVEL = 0.85  # a share from here up is seldom meant as a ceiling


@dataclass
class LimitCheck:
    """The episodes of one policy.

    Args:
        worst: The cost of a bad episode for each limit, in case these have had none yet. Otherwise 1.
    """

    limits: Sequence[Limit]
    episodes: list[Episode]
    spare_steps: int = 0
    worst: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        length = np.mean([episode.length for episode in self.episodes])
        count = len(self.episodes)
        self.most = max(count, min(MOST_EPISODES, count + int(self.spare_steps / length)))

    @property
    def wanted(self) -> int:
        """Further episodes to play next."""
        return 0 if self.is_clear else min(len(self.episodes), self.most - len(self.episodes))

    def play_on(self, play: Callable[[int, int], list[Episode]]) -> None:
        """`play(count, done)` gives so many episodes, after so many."""
        while wanted := self.wanted:
            self.episodes = self.episodes + play(wanted, len(self.episodes))

    @property
    def is_clear(self) -> bool:
        """Whether one limit is clearly broken, or all are clearly kept."""
        verdicts = set()
        for limit in self.limits:
            spent, base = self._sums(limit)
            if not spent.any():  # so it is rare, and one more episode may be enough to break the limit
                spent, base = np.append(spent, self.worst.get(limit.key) or 1), np.append(base, base.mean())
            verdicts.add(limit.measure(spent, base, CLEAR).verdict)
        return "over" in verdicts or verdicts == {"within"}

    @property
    def costs(self) -> list[Cost]:
        return [limit.measure(*self._sums(limit)) for limit in self.limits]

    @property
    def margins(self) -> list[float]:
        """How far below each limit a policy must be, for an evaluation as long as this may be to tell."""
        share = math.sqrt(len(self.episodes) / self.most)
        return [
            max(LEAST_MARGIN * abs(each.limit), share * (each.high - each.mean) if math.isfinite(each.high) else 0)
            for each in self.costs
        ]

    def _sums(self, limit: Limit) -> tuple[np.ndarray, np.ndarray]:
        return limit.sums_in({key: np.array([each.info.get(key, 0) for each in self.episodes]) for key in limit.totals})


def is_thorough(steps: int, interval: int) -> bool:
    """Where evaluations are frequent only some play on, since many short ones would each leave the question open."""
    return steps <= interval or int(math.log(steps, GROWTH)) > int(math.log(steps - interval, GROWTH))


def spare_steps(steps: int, interval: int) -> int:
    """What a thorough evaluation may play beyond its episodes: about as much as training did since the last one."""
    return max(interval, int(steps * (1 - 1 / GROWTH)))


def limits_to_keep(agent: Any, data: RunData) -> dict[str, float]:
    """Refuses an agent that would train as if there were none."""
    if not data.limits or agent.ignores_limits:
        return {}
    if not any(kind.switch == "cost_limits" for kind in agent.parts):
        raise InputError(
            f"{type(agent).__name__} cannot keep cost_limits. PPO and SAC can. "
            "`test` and `compare` can judge any policy by them."
        )
    if isinstance(data, EnvData) and isinstance(data.training_envs, TeamGroup):
        raise InputError("cost_limits cannot be combined with several agents: their `info` is not read at each step.")
    for limit in data.limits:
        if limit.key == "/".join(limit.sources) != limit.sources[0] and SERVICE_LEVEL <= limit.most < 1:
            warnings.warn(
                f"cost_limits keeps {limit.key} at or below {limit.most:g}. "
                f"If that is the least you need, write {{{limit.key}: at least {limit.most:g}}}.",
                stacklevel=2,
            )
    return {limit.key: limit.most for limit in data.limits}


def require_keys(limits: Sequence[Limit], steps: Generator[Step], env: str) -> None:
    """In the `info` of the first of these steps."""
    with closing(steps):
        given = next(steps).whole_info or {}
    for key in (source for limit in limits for source in limit.sources if source not in given):
        keys = sorted(map(str, given))
        raise InputError(
            f"cost_limits needs info[{key!r}] from every step of {env}, as 0 where nothing happened. "
            f"Its `info` has {'the keys ' + ', '.join(keys) if keys else 'no keys'}.{suggest(key, keys)}"
        )
