"""Plackett and Burman's twelve trials for eleven factors, and the effects that they measure."""

import numpy as np
from scipy import stats

FIRST_TRIAL = np.array([1, 1, 0, 1, 1, 1, 0, 0, 0, 1, 0], dtype=bool)
# [trial, factor]. Each factor is changed in six trials, and each pair of factors together in three.
CHANGED = np.array([*(np.roll(FIRST_TRIAL, shift) for shift in range(11)), np.zeros(11, dtype=bool)])


def effects(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """From scores [repeat, trial]: each factor's mean effect, and the half-width of their 95% intervals.

    A repeat is one dataset with one seed. How the effects differ between repeats counts as noise.
    """
    repeats, trials = scores.shape
    means = scores.mean(axis=0)
    residuals = scores - means - scores.mean(axis=1, keepdims=True) + scores.mean()
    freedom = (repeats - 1) * (trials - 1)
    error = np.sqrt(np.square(residuals).sum() / freedom * 4 / scores.size)
    return means @ np.where(CHANGED, 1, -1) / (trials / 2), float(stats.t.ppf(0.975, freedom) * error)
