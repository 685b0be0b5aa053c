"""Envs and settings that hindsight refuses, and oddities that it must not mistake for faults."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformReward

from lightning_rl import ALH, ALHDDPG, DQN, PPO, SGEE, TD3BC, EnvData
from lightning_rl.utils.errors import InputError, RunError
from tests.goals.parts import NUMBER, Line, collecting, drawn, line, outcomes
from tests.helpers import fit, tiny
from tests.toy_envs import Sampled


def with_spaces(**parts):
    return partial(Sampled, spaces.Dict(parts), spaces.Discrete(2))


NEEDS_INFO = line(compute_reward=lambda self, achieved, desired, info: -info["cost"])
FAULTS = {
    "no dict": ("CartPole-v1", {}, "needs a Dict observation.*CartPole-v1 has Box"),
    "no goal": (with_spaces(achieved_goal=NUMBER), {}, "needs a Dict observation"),
    "nested": (with_spaces(achieved_goal=spaces.Dict(x=NUMBER), desired_goal=NUMBER), {}, "each one array"),
    "unlike": (with_spaces(achieved_goal=spaces.Discrete(2), desired_goal=spaces.Discrete(3)), {}, "the same space"),
    "no method": (with_spaces(achieved_goal=NUMBER, desired_goal=NUMBER), {}, "needs a method compute_reward"),
    "wrapper": (lambda: TransformReward(Line(), lambda r: 2 * r), {}, "of -2 where its compute_reward gives -1"),
    "info": (NEEDS_INFO, {}, r"read info\['cost'\] in compute_reward.*keeps no `info`"),
    "raises": (line(compute_reward=lambda *_: 1 / 0), {}, "raised ZeroDivisionError.* in compute_reward"),
    "too many": (line(compute_reward=lambda *_: np.zeros(5)), {}, "returned 30 values for 6 goals"),
    "own goal": (
        line(compute_reward=lambda self, achieved, desired, info: (achieved[..., 0] == self.goal) - 1.0),
        {},
        "compute_reward of Line gives the same answer whatever desired goal",
    ),
    "own state": (
        line(compute_reward=lambda self, achieved, desired, info: (desired[..., 0] == self.count) - 1.0),
        {},
        "whatever achieved or desired goal",
    ),
    "ends at own goal": (
        line(compute_terminated=lambda self, achieved, desired, info: achieved[..., 0] == self.goal),
        {},
        "compute_terminated of Line gives the same answer",
    ),
    "ending unknown": (partial(Line, goal=2, ends=True), {}, "cannot tell.*--model.ends_at_reward 0.*never"),
    "ending wrong": (partial(Line, goal=2), {"ends_at_reward": 0}, "went on .* ends_at_reward=0"),
    "ending misreported": (line(compute_terminated=lambda *_: True), {}, "went on .* its compute_terminated"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_before_the_first_update(name):
    env, settings, message = FAULTS[name]
    agent = collecting(3, warmup_steps=0, **settings)
    with pytest.raises(InputError, match=message):
        fit(agent, EnvData(env, 30, eval_episodes=0))
    assert agent.progress.updates == 0


def test_a_fault_in_a_worker_is_named_too():
    with pytest.raises(InputError, match=FAULTS["info"][2]):
        drawn(NEEDS_INFO, data={"subprocesses": True})


def test_numbers_that_are_not_finite_are_traced_to_their_source():
    with pytest.raises(RunError, match="NaN or infinity from compute_reward"):
        drawn(line(compute_reward=lambda self, a, b, info: np.where((a == b)[..., 0], np.nan, -1)))
    with pytest.raises(RunError, match="an observation that is NaN or infinite at step 1"):
        drawn(partial(Line, goal=np.nan))


@pytest.mark.parametrize(
    "compute_reward",
    [
        lambda self, achieved, desired, info: 0.0 if achieved == desired else -1.0,
        lambda self, achieved, desired, info: -float(np.linalg.norm(achieved - desired) > 0),
        lambda self, achieved, desired, info: np.full(len(achieved), (achieved[0] == desired[0]) - 1.0),
    ],
    ids=["raises", "one number", "wrong numbers"],
)
def test_a_compute_reward_without_batches_is_called_for_each_row(compute_reward):
    with pytest.warns(UserWarning, match="cannot take a batch"):
        assert outcomes(drawn(line(compute_reward=compute_reward))) == outcomes(drawn(Line))


def test_a_compute_reward_may_take_only_batches_and_read_info_with_a_default():
    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(axis=1) - 1.0 - info.get("cost", 0)

    assert outcomes(drawn(line(compute_reward=compute_reward))) == outcomes(drawn(Line))


class OnTheEdge(Line):
    """Its first step misses the goal's surroundings by less than float32 can tell."""

    def compute_reward(self, achieved, desired, info):
        return (abs(achieved - desired)[..., 0] <= 0.5) - 1.0

    def step(self, action):
        obs, *_ = super().step(action)
        obs["achieved_goal"] += 1e-9
        reward = self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {})
        return obs, reward, False, self.count >= self.length, {}


class Moving(Line):
    """Pays for reaching the goal, but already shows the next one."""

    def step(self, action):
        self.goal = self.count + 1
        _, *rest = super().step(action)
        self.goal += 1
        return self.observe(), *rest


def test_rounding_and_a_goal_that_moves_on_are_not_disagreements():
    assert outcomes(drawn(partial(OnTheEdge, goal=0.5), ends_at_reward=0))[0, 0.5] == (-1, 0.9)
    rows = drawn(partial(Moving, goal=1))
    kept = rows.vector[:, 1] == rows.next_vector[:, 1]  # only a relabelled goal stays put
    assert outcomes(rows.select(kept.nonzero()[:, 0]))[0, 2] == (-1, 0.9)


@pytest.mark.parametrize("kind", [ALH, ALHDDPG, SGEE, PPO, TD3BC])
def test_algorithms_that_cannot_relabel_refuse_by_name(kind):
    with pytest.raises(InputError, match=f"{kind.__name__} has no option 'hindsight'"):
        kind(hindsight=4)


def test_a_subclass_may_turn_it_on_by_default():
    with pytest.raises(InputError, match="hindsight needs a Dict"):
        fit(tiny(type("Her", (DQN,), {"hindsight": 4})), EnvData("CartPole-v1", 30))
