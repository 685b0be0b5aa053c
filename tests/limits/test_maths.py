import numpy as np
import pytest

from lightning_rl.agent.parts.multiplier import Multiplier
from lightning_rl.runs.episodes import Episode
from lightning_rl.runs.limits import Cost, Limit, Shortfall
from lightning_rl.training.limit_checks import LimitCheck, is_thorough, spare_steps


def test_a_ratio_is_that_of_the_sums_and_not_the_mean_of_ratios():
    assert Limit("a/b", 1).measure(np.array([1.0, 0.0]), np.array([1.0, 9.0])).mean == 0.1
    assert Limit("a/b", 1).measure(np.zeros(3), np.zeros(3)).verdict == "within"
    assert Limit("a/b", 1).measure(np.ones(3), np.zeros(3)).verdict == "over"


def test_the_interval_of_a_skewed_ratio_holds_its_true_value():
    random = np.random.default_rng(0)
    bases = random.uniform(1, 3, (400, 30))
    costs = [Limit("a/b", 1).measure(base * random.exponential(0.1, 30), base) for base in bases]
    assert 0.9 < np.mean([cost.low < 0.1 < cost.high for cost in costs]) < 1


def test_a_sure_policy_ranks_before_a_doubtful_one_and_that_before_the_least_excess():
    spans = [(8, 9), (9, 11), (9, 12), (10.5, 30), (11, 11)]
    found = [Shortfall.of([Cost("c", 10, mean, 0, high, 5)]) for mean, high in spans]
    assert sorted(set(found)) == found
    assert [each.verdict for each in found] == ["within", "cannot tell", "cannot tell", "over", "over"]


def played(limit, draw, spare_steps=10**6, **options):
    def play(count, _):
        return [Episode(0, 0.0, 10, {"sum(c)": float(draw())}) for _ in range(count)]

    check = LimitCheck([Limit("c", limit)], play(10, 0), spare_steps, **options)
    check.play_on(play)
    return len(check.episodes)


def test_play_goes_on_only_near_a_limit_and_within_its_allowance():
    normal = np.random.default_rng(0).normal
    assert played(10, normal) == played(-10, normal) == 10
    assert 10 < played(0.3, normal) < 2000 == played(0, normal)
    assert played(0, normal, spare_steps=900) == 100


def test_ten_episodes_without_a_crash_do_not_settle_a_small_limit_in_any_units():
    assert played(0.01, lambda: 0) == played(10, lambda: 0, worst={"c": 1000}) > 300
    assert played(25, lambda: 0) == 10


@pytest.mark.parametrize("interval", [1000, 10_000, 200_000])
def test_thorough_evaluations_play_about_as_much_as_training(interval):
    steps = range(interval, 1_000_001, interval)
    assert 0.8e6 < sum(spare_steps(each, interval) for each in steps if is_thorough(each, interval)) < 1.3e6


@pytest.mark.parametrize("limit", [0.3, 0.01])
def test_the_multiplier_settles_where_even_a_rare_cost_meets_its_limit(limit):
    random, multiplier, chances = np.random.default_rng(0), Multiplier(), []
    for _ in range(6000):
        chances.append(min(1, 3 * limit / (1 + 4 * multiplier.value)))
        multiplier.add(1.0 * (random.random(4) < chances[-1]), np.ones(4))
        multiplier.move(limit)
    assert np.mean(chances[1000:]) == pytest.approx(limit, rel=0.15)


def test_a_limit_of_zero_raises_the_multiplier_while_there_are_costs():
    multiplier, values = Multiplier(), []
    for cost in (0, 1e-9, 1e-9, 1e-9):
        multiplier.add(np.array([cost, 0]), np.ones(2))
        multiplier.move(0)
        values.append(multiplier.value)
    assert Multiplier().value == values[0] < values[1] < values[2] < values[3]


@pytest.mark.parametrize(("greedy", "shift"), [(14, -2.5), (7, 0.5), (1, 0.625), (0, 0)])
def test_the_aim_makes_up_for_what_the_greedy_policy_costs_more_or_less(greedy, shift):
    multiplier = Multiplier(spent_at_aim=100, base_at_aim=10)
    multiplier.aim_by(Cost("c", 10, greedy, greedy, greedy, 100), margin=1)
    assert multiplier.shift == shift
