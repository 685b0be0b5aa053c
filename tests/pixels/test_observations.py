import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from lightning_rl.envs.making import EnvRecipe
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.errors import InputError
from tests.pixels.envs import image

ROOMS, LAMP = "lightning_rl/FourRooms-v0", "tests.pixels.envs:LampAndSwitch-v0"
STACK = {"FrameStackObservation": {"stack_size": 4}}


@pytest.mark.parametrize(
    ("shape", "channels_first"),
    [
        ((9, 12), lambda obs: obs[None]),
        ((9, 12, 3), lambda obs: obs.transpose(2, 0, 1)),
        ((3, 9, 12), lambda obs: obs),
        ((16, 9, 9), lambda obs: obs),
        ((2, 9, 12, 3), lambda obs: np.concatenate([frame.transpose(2, 0, 1) for frame in obs])),
        ((2, 3, 9, 12), np.concatenate),
    ],
)
def test_images_are_packed_channels_first(shape, channels_first):
    observations, obs = Observations(image(*shape)), np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    vector, pixels, _ = observations.pack(obs)
    assert (vector.size, pixels.dtype) == (0, np.uint8)
    assert np.array_equal(pixels.reshape(observations.images[0]), channels_first(obs))


def test_a_mixed_observation_puts_continuous_parts_before_discrete_ones():
    space = spaces.Dict(a=spaces.Discrete(9), b=spaces.Tuple([image(8, 8), spaces.Box(0, 9, (2,))]), c=image(2, 2))
    obs = {"c": np.ones((2, 2), np.uint8), "b": (np.full((8, 8), 200, np.uint8), [3, 4]), "a": 7}
    vector, pixels, batched = Observations(space).pack(obs)
    assert (vector.tolist(), pixels.tolist(), batched) == ([[3, 4, 1, 1, 1, 1, 7]], [[200] * 64], False)


@pytest.mark.parametrize(
    ("env", "wrappers", "images", "vector_size"),
    [
        (ROOMS, [{"ResizeObservation": {"shape": [20, 30]}}, "GrayscaleObservation", STACK], [(4, 20, 30)], 0),
        ("CartPole-v1", [{"ResizeObservation": {"shape": [20, 30]}}, STACK], [(12, 20, 30)], 0),
        (LAMP, [{"FilterObservation": {"filter_keys": ["lamp"]}}], [(1, 8, 8)], 0),
        (LAMP, [{"SelectObservation": {"key": "lamp"}}, {"ResizeObservation": {"shape": [9, 9]}}], [(1, 9, 9)], 0),
        (LAMP, [STACK], [(4, 8, 8)], 4),
    ],
)
def test_wrappers_by_name(env, wrappers, images, vector_size):
    pytest.importorskip("cv2")
    with EnvRecipe(env, wrappers=wrappers if env == LAMP else ["RenderedObservation", *wrappers]).make() as made:
        observations = Observations(made.observation_space)
        assert (observations.images, observations.vector_size) == (images, vector_size)
        assert observations.pack(made.reset(seed=0)[0])[1].std() > 0


def test_frames_beside_the_state():
    space, _ = EnvRecipe(ROOMS, wrappers=[{"RenderedObservation": {"keep_state": True}}]).spaces()
    assert space == spaces.Dict(pixels=image(104, 104, 3), state=spaces.Discrete(104))


@pytest.mark.filterwarnings("ignore:.*not in the possible render_modes")
@pytest.mark.parametrize(
    ("wrapper", "complaint"),
    [
        ("GreyscaleObservation", "Did you mean GrayscaleObservation"),
        ({"SelectObservation": {"key": "lamb"}}, "Did you mean lamp"),
        ({"FrameStackObservation": 4}, "Name the wrapper's arguments"),
        ({"FrameStackObservation": {"size": 4}}, "FrameStackObservation.*size"),
        ("GrayscaleObservation", "GrayscaleObservation"),
        ("RenderedObservation", "cannot be rendered"),
    ],
)
def test_a_wrong_wrapper_is_named(wrapper, complaint):
    with pytest.raises(InputError, match=complaint):
        EnvRecipe(LAMP, wrappers=[wrapper]).make()


@pytest.mark.parametrize(
    ("module", "recipe", "extra"),
    [
        ("cv2", EnvRecipe(ROOMS, {}, ["RenderedObservation", {"ResizeObservation": {"shape": [9, 9]}}]), "pixels"),
        ("ale_py", EnvRecipe("ALE/Pong-v5"), "atari"),
        ("pybullet_envs_gymnasium", EnvRecipe("HopperBulletEnv-v0"), "bullet"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, recipe, extra):
    monkeypatch.setitem(sys.modules, module, None)
    if extra != "pixels":
        monkeypatch.delitem(gym.registry, recipe.env, raising=False)
    with pytest.raises(InputError, match=f'"{extra}" extra'):
        recipe.make()
