import pytest
import torch

from lightning_rl import PPO, SAC, EnvData, InputError, compare
from lightning_rl.training.limit_checks import limits_to_keep
from tests.helpers import fit
from tests.limits import envs
from tests.limits.test_training import data, small


class Thrifty(envs.Throttle):
    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, info | {"saved": info["miles"] - info["fuel"], "credit": -info["fuel"]}


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({"a/b": "5%", "a": "at most 1e3"}, {"a/b": 0.05, "a": 1000}),
        ({"a/b": "at least 95%"}, {"1 - a/b": 0.05}),
        ({"a/b": ">=0.02", "a": "at least 0.9"}, {"-a/b": -0.02, "-a": -0.9}),
    ],
)
def test_a_limit_in_words_is_kept_as_a_ceiling(given, kept):
    assert EnvData(Thrifty, cost_limits=given).cost_limits == kept == EnvData(Thrifty, cost_limits=kept).cost_limits


def test_other_words_are_refused():
    with pytest.raises(InputError, match="at least 95%"):
        EnvData(Thrifty, cost_limits={"a/b": "about 5%"})


@pytest.mark.parametrize(
    ("kind", "floor", "ceiling"),
    [(PPO, {"saved/miles": "at least 85%"}, {"fuel/miles": 0.15}), (SAC, {"credit": "at least -0.6"}, {"fuel": 0.6})],
)
def test_a_floor_trains_as_the_ceiling_on_its_opposite_does(kind, floor, ceiling):
    one, other = (fit(small(kind), data(limits=limits, env=Thrifty)) for limits in (floor, ceiling))
    torch.testing.assert_close(list(one.parameters()), list(other.parameters()), atol=1e-4, rtol=0)
    assert one.progress.evaluation_costs[0].high == pytest.approx(other.progress.evaluation_costs[0].high, abs=1e-4)


def test_a_policy_below_a_floor_ranks_last():
    found = compare([envs.fast, envs.slow], data=EnvData(Thrifty, cost_limits={"saved": "at least 3"}))
    assert [(name, found.costs[name][0].verdict) for name in found.ranking] == [("slow", "within"), ("fast", "over")]


def test_a_service_level_that_is_given_as_a_ceiling_is_questioned():
    with pytest.warns(UserWarning, match="{saved/miles: at least 0.95}"):
        limits_to_keep(PPO(), EnvData(Thrifty, cost_limits={"saved/miles": 0.95}))
