import itertools

import numpy as np
import pytest
from scipy import stats

from lightning_rl.experiments.report.statistics import interquartile_mean, probability_of_improvement
from lightning_rl.utils.errors import InputError


def test_interquartile_mean_ignores_the_outer_quarters():
    assert interquartile_mean([1000, 1, 2, 3, 10, -50, 0, 11]).value == 4
    assert interquartile_mean([1, 2, 9]) == (4, None)


def test_interval_matches_an_enumeration_of_every_resample():
    scores = [1, 4, 9, 16, 40]
    resamples = np.sort(list(itertools.product(scores, repeat=5)))[:, 1:4].mean(axis=1)
    low, high = interquartile_mean(scores).interval
    assert np.quantile(resamples, 0.02) <= low <= np.quantile(resamples, 0.03)
    assert np.quantile(resamples, 0.97) <= high <= np.quantile(resamples, 0.98)


def test_interval_depends_on_the_seed_and_not_on_the_order():
    scores = np.random.default_rng(0).normal(size=20)
    assert interquartile_mean(scores) == interquartile_mean(scores[::-1]) != interquartile_mean(scores, seed=1)


def test_equal_scores_give_an_interval_of_no_width():
    assert interquartile_mean([500] * 5) == (500, (500, 500))


def test_probability_of_improvement_is_the_mann_whitney_share():
    first, second = [3, 5, 5, 8, 9], [1, 2, 5, 6, 7, 8, 8]
    value, (low, high) = probability_of_improvement(first, second)
    assert value == pytest.approx(stats.mannwhitneyu(first, second).statistic / 35)
    assert 0 < low < value < high < 1
    assert probability_of_improvement(first, [5, 0, 0, 0]) == (pytest.approx(0.9), None)


@pytest.mark.parametrize("scores", [[], [1, np.nan], [[1, 2]]])
def test_unusable_scores_are_refused(scores):
    with pytest.raises(InputError, match="finite numbers"):
        interquartile_mean(scores)
