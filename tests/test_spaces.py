"""Every space that Gymnasium allows either works from end to end, or is refused before training."""

import inspect
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import HealthCheck, Phase, event, given, settings
from hypothesis import strategies as st

from lightning_rl import PPO, EnvData, InputError, load
from lightning_rl.experiments.export import export_policy
from tests.helpers import assert_same_run, fit, tiny
from tests.toy_envs import Sampled

WHOLE = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
DISCRETE_HAS_TYPES = "dtype" in inspect.signature(spaces.Discrete).parameters  # not in Gymnasium 1.2.1
shapes = st.sampled_from([(), (1,), (3,), (0,), (2, 0), (1, 1), (2, 3), (8, 9), (9, 8, 3), (2, 1, 2, 1, 2)])


@st.composite
def boxes(draw, types=(np.float16, np.float32, np.float64, np.bool_, *WHOLE)):
    dtype, shape = draw(st.sampled_from(types)), draw(shapes)
    bounds = [(0, 1)] if dtype is np.bool_ else [(0, 1), (2, 2), (3, 100), (0, 255 if dtype is not np.int8 else 127)]
    bounds += [(-np.inf, np.inf), (0, np.inf), (-0.1, 0.3)] if np.issubdtype(dtype, np.floating) else []
    return spaces.Box(*draw(st.sampled_from(bounds)), shape, dtype)


@st.composite
def choices(draw):
    dtype, shape = draw(st.sampled_from(WHOLE)), draw(st.sampled_from([(1,), (3,), (2, 2)]))
    start = draw(
        st.sampled_from([0, 5, *[-3] * np.issubdtype(dtype, np.signedinteger), *[2**25 + 1] * (dtype().itemsize > 2)])
    )
    counts = np.arange(1, 1 + np.prod(shape)).reshape(shape)
    discrete = spaces.Discrete(
        draw(st.sampled_from([1, 4])), start=start, **{"dtype": dtype} if DISCRETE_HAS_TYPES else {}
    )
    several = spaces.MultiDiscrete(counts, dtype, start=np.full(shape, start))
    return draw(st.sampled_from([discrete, several, spaces.MultiBinary(shape), spaces.MultiBinary(2)]))


ONE = spaces.Discrete(2)
exotic = st.sampled_from(
    [
        spaces.Text(3),
        spaces.Sequence(ONE),
        spaces.Graph(ONE, ONE),
        spaces.OneOf([ONE, ONE]),
        spaces.Dict(),
        spaces.Tuple([]),
    ]
)
any_space = st.recursive(
    st.one_of(boxes(), boxes(), choices(), choices(), exotic),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["a", "b c", "é.d", 0]), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=3,
)
action_spaces = st.one_of(boxes((np.float16, np.float32, np.float64)), choices(), choices(), any_space)


def take_through(observed, acted, folder):
    """Returns whether the spaces were accepted."""
    agent = partial(tiny, PPO, hidden=[4], passes=1)
    data = partial(EnvData, partial(Sampled, observed, acted), eval_episodes=1, eval_every=10)
    first = agent()
    try:
        fit(first, data(steps=10), folder / "run")
    except InputError:
        assert first.progress.steps == 0
        return False
    fit(agent(), data(steps=20), folder / "run", ckpt_path=folder / "run/checkpoints/last.ckpt")
    fit(agent(), data(steps=20), folder / "whole")
    assert_same_run(folder / "run", folder / "whole")
    loaded, obs = load(folder / "run"), observed.sample()
    assert (loaded.observations.space, loaded.actions.space) == (observed, acted)
    action = loaded.policy()(obs)
    assert acted.contains(action)
    export_policy(loaded, folder / "policy.pt2")
    inputs = [torch.from_numpy(np.array([leaf.take(obs)] * 2)) for leaf in loaded.observations.leaves]
    exported = torch.export.load(folder / "policy.pt2").module()(*inputs)[0].numpy()
    np.testing.assert_allclose(exported, action, atol=1e-5 if acted.dtype != np.float16 else 0.2)
    return True


@pytest.mark.filterwarnings("error:.*differs from an unbroken", "error:The env .* returned")
@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
@given(any_space, action_spaces)
def test_a_space_works_from_fit_to_export_or_is_refused_at_the_start(observed, acted):
    with tempfile.TemporaryDirectory() as folder:
        event(f"accepted: {take_through(observed, acted, Path(folder))}")


def test_choices_that_float32_would_merge_are_not_trained_on():
    with pytest.raises(InputError, match="counts from 33554433"):
        tiny(PPO).build_for(spaces.Discrete(4, start=2**25 + 1), ONE)


def test_an_ordinary_pair_of_spaces_is_accepted(tmp_path):
    assert take_through(spaces.Dict(gear=ONE, speed=spaces.Box(0, 1, ())), spaces.MultiBinary(2), tmp_path)
