"""The tasks of DAC's transfer experiment."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lightning_rl import DAC, EnvData, InputError
from lightning_rl.envs.making import EnvRecipe
from tests.helpers import assert_same_run, fit, tiny

pytest.importorskip("dm_control")

SEED = 8  # with which the reacher touches the large target only
PAIRS = {
    "Cartpole": ("dm_control/cartpole-balance", "dm_control/cartpole-balance_sparse"),
    "Reacher": ("dm_control/reacher-easy", "dm_control/reacher-hard"),
    "Cheetah": ("dm_control/cheetah-run", "lightning_rl/CheetahBackward"),
    "Fish": ("dm_control/fish-upright", "lightning_rl/FishDownleft"),
    "WalkerSquat": ("lightning_rl/WalkerSquat", "dm_control/walker-stand"),
    "WalkerWalk": ("dm_control/walker-walk", "lightning_rl/WalkerBackward"),
}


def made(name, **arguments):
    return EnvRecipe(f"{name}-v0", arguments).make()


def played(env):
    env.reset(seed=SEED)
    steps = [env.step(np.full(env.action_space.shape, -0.5)) for _ in range(15)]
    return [np.hstack([*obs.values(), reward]).tolist() for obs, reward, *_ in steps]


def body(**readings):
    return SimpleNamespace(**{name: lambda value=value: value for name, value in readings.items()})


@pytest.mark.parametrize("pair", PAIRS)
def test_a_pair_plays_its_first_task_and_then_its_second(pair):
    env, tasks = made(f"lightning_rl/{pair}Transfer", switch_after=1), [made(name) for name in PAIRS[pair]]
    env.reset()  # an episode without steps does not count
    expected = [played(task) for task in tasks]
    assert expected[0] != expected[1]
    assert [played(env), played(env)] == expected


@pytest.mark.parametrize(
    ("custom", "base", "reading", "factor"),
    [
        ("CheetahBackward", "cheetah-run", "speed", -1),
        ("FishDownleft", "fish-upright", "upright", -1),
        ("WalkerBackward", "walker-walk", "horizontal_velocity", -1),
        ("WalkerSquat", "walker-stand", "torso_height", 2),
    ],
)
def test_a_custom_reward_is_the_suites_with_one_reading_changed(custom, base, reading, factor):
    ours, theirs = (made(name).unwrapped.task.get_reward for name in (f"lightning_rl/{custom}", f"dm_control/{base}"))
    posture = {"torso_height": 0.9, "torso_upright": 0.3}
    for value in np.linspace(-1, 1, 9) * {"speed": 12, "horizontal_velocity": 1.5}.get(reading, 1):
        expected = theirs(body(**posture | {reading: factor * value}))
        assert ours(body(**posture | {reading: value})) == pytest.approx(expected)


@pytest.mark.parametrize("episodes", [-1, 2.5, None])
def test_the_switch_needs_a_count_of_episodes(episodes):
    with pytest.raises(InputError, match="switch_after must be a whole number"):
        made("lightning_rl/CheetahTransfer", switch_after=episodes)


def test_a_run_switches_by_the_episodes_of_all_its_envs_and_resumes_exactly_on_either_side():
    def data(steps):
        options = {"num_envs": 2, "max_episode_steps": 7, "eval_every": 20, "eval_episodes": 0}
        return EnvData("lightning_rl/CartpoleTransfer-v0", steps, env_kwargs={"switch_after": 4}, **options)

    fit(tiny(DAC), data(60), "whole")
    is_sparse = pd.read_csv("whole/episodes.csv")["return"] % 1 == 0
    assert is_sparse.tolist() == [False] * 4 + [True] * 4
    fit(tiny(DAC), data(20), "parts")
    for steps in (40, 60):
        fit(tiny(DAC), data(steps), "parts", ckpt_path="parts/checkpoints/last.ckpt")
    assert_same_run("whole", "parts")
