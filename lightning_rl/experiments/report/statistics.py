"""Statistics for scores from few seeds, after Agarwal et al. (2021), https://arxiv.org/abs/2108.13264."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from lightning_rl.utils.errors import InputError

CONFIDENCE = 0.95
RESAMPLES = 10_000
# A bootstrap interval never leaves the range of the scores, and the range of four misses the median one time in eight.
MINIMUM_SEEDS = 5


class Estimate(NamedTuple):
    """A statistic and its bootstrap interval, which is None with fewer than `MINIMUM_SEEDS` scores."""

    value: float
    interval: tuple[float, float] | None


def interquartile_mean(scores: ArrayLike, *, seed: int = 0) -> Estimate:
    """The mean of the scores without the lowest and the highest quarter, each rounded down to whole scores."""
    return _estimate(partial(stats.trim_mean, proportiontocut=0.25), [scores], seed)


def probability_of_improvement(scores: ArrayLike, others: ArrayLike, *, seed: int = 0) -> Estimate:
    """The chance that a random one of `scores` beats a random one of `others`. A tie counts as half."""
    return _estimate(_share_of_wins, [scores, others], seed)


def _share_of_wins(scores: np.ndarray, others: np.ndarray, axis: int) -> np.ndarray:
    margins = np.expand_dims(scores, axis) - np.expand_dims(others, axis - 1)
    return (np.sign(margins).mean(axis=(axis - 1, axis)) + 1) / 2


def _estimate(statistic: Callable[..., np.ndarray], groups: list[ArrayLike], seed: int) -> Estimate:
    samples = [np.asarray(group, dtype=float) for group in groups]
    if any(sample.ndim != 1 or not sample.size or not np.isfinite(sample).all() for sample in samples):
        raise InputError("Scores must be a list of one or more finite numbers.")
    # Sorted, so that the order in which runs were found cannot move the interval.
    samples = [np.sort(sample) for sample in samples]
    value = float(statistic(*samples, axis=-1))
    if min(map(len, samples)) < MINIMUM_SEEDS:
        return Estimate(value, None)
    low, high = stats.bootstrap(
        samples,
        statistic,
        n_resamples=RESAMPLES,
        batch=1000,
        vectorized=True,
        axis=-1,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(seed),
    ).confidence_interval
    return Estimate(value, (float(low), float(high)))
