import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lightning_rl.envs.bundled.registration import register_envs

TOYS = ["FourRooms-v0", "MultiNormEasy-v0", "MultiNormHard-v0"]
LOCOMOTION = ["HopperD4RL-v0", "HalfCheetahD4RL-v0", "Walker2dD4RL-v0"]


def test_registering_again_is_silent():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        register_envs()
    assert {f"lightning_rl/{name}" for name in TOYS + LOCOMOTION} <= set(gymnasium.registry)


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|infinity)")
@pytest.mark.parametrize("name", TOYS + LOCOMOTION)
def test_made_without_warnings_and_passes_the_checker(name):
    if name in LOCOMOTION:
        pytest.importorskip("mujoco")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gymnasium.make(f"lightning_rl/{name}")
    check_env(env.unwrapped, skip_render_check=name in LOCOMOTION)  # MuJoCo draws only with OpenGL


@pytest.mark.parametrize("name", TOYS)
def test_frames_follow_the_agent(name):
    env = gymnasium.make(f"lightning_rl/{name}", render_mode="rgb_array")
    frames = []
    for seed in (0, 1, 0):
        env.reset(seed=seed)
        frames.append(env.render())
    assert not np.array_equal(frames[0], frames[1])
    assert np.array_equal(frames[0], frames[2])
