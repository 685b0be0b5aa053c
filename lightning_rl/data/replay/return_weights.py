"""Drawing logged rows by their episode's return (Hong et al., 2023)."""

from typing import NamedTuple, Protocol, cast

import numpy as np

from lightning_rl.data.replay.pipeline import Chooser, Source

STRAY_SHARE = 0.01  # of the usual length


class Episodes(NamedTuple):
    """Those that have rows in a source, in its order. All but `rows` describe the whole episode."""

    rows: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray


class Logged(Source, Protocol):
    def episodes(self) -> Episodes: ...


def standings(episodes: Episodes) -> np.ndarray:
    """Each episode's return on a scale from the worst, 0, to the best, 1."""
    _, returns, lengths, terminated = episodes
    ordered = np.sort(lengths)
    usual = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]  # the length of the median row's episode
    # Where rewards are costs, an episode would look good merely because the log stops early.
    returns = np.where(~terminated & (returns < 0) & (lengths < usual), returns * usual / lengths, returns)
    # A stray row between episodes would otherwise be the worst, and make all the others look alike.
    telling = returns[terminated | (lengths >= STRAY_SHARE * usual)]
    worst, best = telling.min(), telling.max()
    return ((returns - worst) / (best - worst)).clip(0, 1) if best > worst else np.zeros(len(returns))


class ReturnWeighted(Chooser):
    """Draws a row in proportion to exp(its episode's standing / `temperature`). It keeps no number for each row."""

    def __init__(self, temperature: float) -> None:
        self.temperature = temperature
        self._tables: dict[Source, tuple[np.ndarray, np.ndarray]] = {}

    def choose(self, source: Source, batches: int, size: int, random: np.random.Generator) -> np.ndarray:
        bounds, cumulative = self._table(source)
        episode = cumulative.searchsorted(random.random(batches * size), side="right")
        return random.integers(bounds[episode], bounds[episode + 1])

    def effective_rows(self, source: Source) -> float:
        """1 / Σ p²: the number of equally likely rows that would be as varied."""
        bounds, cumulative = self._table(source)
        return float(1 / (np.diff(cumulative, prepend=0) ** 2 / np.diff(bounds)).sum())

    def _table(self, source: Source) -> tuple[np.ndarray, np.ndarray]:
        """Where the episodes start and stop, and the chance of drawing from each or an earlier one."""
        if source not in self._tables:
            episodes = cast(Logged, source).episodes()
            standing = standings(episodes)
            cumulative = (episodes.rows * np.exp((standing - standing.max()) / self.temperature)).cumsum()
            self._tables[source] = np.r_[0, episodes.rows.cumsum()], cumulative / cumulative[-1]
        return self._tables[source]
