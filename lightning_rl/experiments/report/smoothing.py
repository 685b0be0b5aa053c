"""The running mean of episodes' returns, without the bias of envs that play side by side.

Such envs start together, so the episodes that end first are the short ones. When an episode starts says nothing of how
it will go, so a mean is fair if it takes episodes in the order of their starts and skips none that is still going on.
"""

import numpy as np
import pandas as pd

EPISODES_TO_MIX = 3  # of each env; a window with this many holds short and long episodes in about their true shares


def running_mean(values: np.ndarray, window: int) -> np.ndarray:
    return np.asarray(pd.Series(values).rolling(window, min_periods=1).mean())


def fair_means(
    starts: np.ndarray, ends: np.ndarray, returns: np.ndarray, envs: int, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Steps and means, from episodes in the order of their ends. Empty if the envs' first episodes are not over."""
    # Once the envs have mixed, the latest episodes will do, and they need not wait for a long one.
    mixed = _after_first_episodes(starts) + window if window >= EPISODES_TO_MIX * envs else len(ends)
    steps, means = _by_start(starts[:mixed], ends[:mixed], returns[:mixed], envs, window)
    if mixed >= len(ends):
        return steps, means
    return np.append(steps, ends[mixed:]), np.append(means, running_mean(returns, window)[mixed:])


def mixing_step(starts: np.ndarray, ends: np.ndarray, envs: int) -> float:
    """The step up to which a mean of the latest episodes favours short ones."""
    if not len(ends) or not np.ptp(ends - starts):
        return 0
    return float(ends[min(len(ends) - 1, _after_first_episodes(starts) + EPISODES_TO_MIX * envs)])


def _after_first_episodes(starts: np.ndarray) -> int:
    return int(np.flatnonzero(starts <= 0).max(initial=-1)) + 1


def _by_start(
    starts: np.ndarray, ends: np.ndarray, returns: np.ndarray, envs: int, window: int
) -> tuple[np.ndarray, np.ndarray]:
    # An episode that is still going on began at an end which no listed episode starts from. A table with gaps has
    # many such ends, but hardly one that is older than the longest episode.
    unfinished = ends[~np.isin(ends, starts)].min() if (starts <= 0).sum() >= envs else 0
    order = np.argsort(starts, kind="stable")
    order = order[starts[order] <= max(unfinished, (ends[-1] - (ends - starts).max()))]
    return np.maximum.accumulate(ends[order])[envs - 1 :], running_mean(returns[order], window)[envs - 1 :]
