"""The intervals of a comparison, by simulation and by hand."""

import numpy as np
import pytest

from lightning_rl.experiments.compare.results import Comparison, paired_difference

REPEATS, EPISODES = 1500, 30
# Each draws two policies' returns on the same episodes, and has the true difference of their means beside it.
RETURNS = {
    "normal": (lambda random, n: 50 * random.normal(size=n) + random.normal([[1], [0]], 1, (2, n)), 1),
    "heavy tails": (lambda random, n: random.standard_t(3, (2, n)), 0),
    "exponential": (lambda random, n: random.exponential([[5], [0.1]], (2, n)), 4.9),
    "lognormal": (lambda random, n: random.lognormal(0, [[1], [0]], (2, n)), np.exp(0.5) - 1),
    "pass or fail": (lambda random, n: 1.0 * (random.random((2, n)) < [[0.6], [0.4]]), 0.2),
    "rare failures": (lambda random, n: 1.0 * (random.random((2, n)) < [[1], [0.95]]), 0.05),
    "rare wins of 10": (lambda random, n: 10.0 * (random.random((2, n)) < [[0.15], [0.05]]), 1),
    "crashes": (lambda random, n: random.normal(size=(2, n)) - 100 * (random.random((2, n)) < [[0.15], [0]]), -15),
}


def coverage(draw, truth):
    random = np.random.default_rng(0)
    intervals = [paired_difference(*draw(random)).interval or (0, 0) for _ in range(REPEATS)]
    return np.mean([low <= truth <= high for low, high in intervals])


@pytest.mark.parametrize("kind", RETURNS)
def test_intervals_cover_at_30_episodes(kind):
    draw, truth = RETURNS[kind]
    assert coverage(lambda random: draw(random, EPISODES)[:, None], truth) >= 0.93


@pytest.mark.parametrize(("seeds", "spread"), [((2, 1), 3), ((3, 1), 1), ((3, 3), 3), ((5, 2), 0.3)])
def test_intervals_cover_the_luck_of_few_seeds(seeds, spread):
    def draw(random):
        luck = [random.normal(0, spread * (count > 1), (count, 1)) for count in seeds]
        episodes = 20 * random.normal(size=EPISODES)
        return [episodes + each + random.normal(size=(len(each), EPISODES)) for each in luck]

    assert coverage(draw, 0) >= 0.93


def test_a_lead_of_one_deviation_is_found_however_episodes_differ():
    random = np.random.default_rng(0)
    episodes = 1000 * random.normal(size=(300, 1, EPISODES))
    assert np.mean([paired_difference(each + random.normal(1, 1, each.shape), each).sign for each in episodes]) > 0.95


def test_many_equal_policies_seldom_get_any_verdict():
    random, false_alarms = np.random.default_rng(0), 0
    for _ in range(200):
        comparison = Comparison({"return": dict(enumerate(random.normal(size=(6, 1, EPISODES))))}, "", [], [])
        false_alarms += any(comparison.verdict(*pair) != "cannot tell" for pair in comparison.pairs)
    assert false_alarms <= 0.05 * 200


def test_an_interval_worked_by_hand():
    # With one more 5, the mean is 10/3 and the deviation 1.633. Student's t for five episodes is 2.776.
    gap = paired_difference(np.array([[11.0, 12, 13, 14, 15, np.nan]]), np.full((1, 6), 10.0))
    assert gap.interval == pytest.approx((8 / 3 - 2.0276, 10 / 3 + 2.0276), abs=1e-3)
    assert (gap.mean, gap.above, gap.episodes, gap.sign) == (3, 5, 5, 1)


def test_returns_that_do_not_vary():
    days = np.arange(30.0)[None] / 7
    assert paired_difference(days + 2, days).interval == pytest.approx((2, 2))
    assert paired_difference(days * 3 / 3 + 0.1 - 0.1, days)[1:] == (None, 0, 30, 0)
    assert paired_difference(days[:, :1] + 2, days[:, :1])[:2] == (2, None)
    low, high = paired_difference(np.ones((1, 30)), np.ones((1, 30))).interval
    assert low < -0.095 and high > 0.095  # 30 successes in a row leave room for 9.5% of failures
