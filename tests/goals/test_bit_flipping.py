import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lightning_rl import InputError

BITS = "lightning_rl/BitFlipping-v0"


@pytest.mark.parametrize("random_goal", [False, True])
def test_flipping_each_wrong_bit_ends_the_episode(random_goal):
    env, goals = gym.make(BITS, bits=3, random_goal=random_goal, render_mode="rgb_array"), set()
    check_env(env.unwrapped)
    for seed in range(40):
        obs, _ = env.reset(seed=seed)
        goals.add(tuple(obs["desired_goal"]))
        steps = [env.step(bit)[1:3] for bit in np.flatnonzero(obs["achieved_goal"] != obs["desired_goal"])]
        assert steps == [(-1, False)] * (len(steps) - 1) + [(0, True)]
        np.testing.assert_array_equal(*np.split(env.render(), 2))
    assert len(goals) == 8 if random_goal else goals == {(1, 1, 1)}


def test_there_are_as_many_steps_as_bits():
    env = gym.make(BITS, bits=20)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(20)] == [False] * 19 + [True]


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="bits must be"):
        gym.make(BITS, bits=0)
    with pytest.raises(InputError, match="actions are 0 to 9"):
        gym.make(BITS).unwrapped.step(-1)
