"""MinAtar, and the encoders and options of PQN and BTR."""

import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from lightning_rl import BTR, DQN, PQN, EnvData, InputError
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.networks.convolutions import Grid, Impala, MaxPoolTo
from lightning_rl.networks.encoders import ChannelNorm
from tests.algorithms.parts import built
from tests.helpers import assert_same_run, fit, tiny
from tests.masks.envs import gated_batch
from tests.test_contract import break_move_and_resume
from tests.test_export import in_onnx, samples
from tests.toy_envs import Sampled

PLANES, FRAMES = spaces.Box(0, 1, (5, 6, 2), bool), spaces.Box(0, 255, (2, 9, 9), np.uint8)
SMALL_IMPALA = {"name": "impala", "channels": [2], "pooled": 2}


def parts_of(agent):
    return {type(each) for each in agent.modules()}


def test_the_grid_is_a_convolution_with_a_layer_norm_over_its_channels():
    grid, planes = Grid(PLANES.shape, 4), torch.rand(3, *PLANES.shape)
    for parameter in grid.parameters():
        nn.init.normal_(parameter)
    kernel = grid.weight.view(4, 3, 3, 2).permute(0, 3, 1, 2)
    convolved = nn.functional.conv2d(planes.movedim(-1, 1), kernel, grid.bias[:, 0]).movedim(1, -1)
    normed = nn.functional.layer_norm(convolved, [4], grid.gain[:, 0], grid.shift[:, 0], 1e-6)
    torch.testing.assert_close(grid(planes.flatten(1)), normed.relu().movedim(-1, 1).flatten(1))


def test_impala_has_the_published_shape():
    images = torch.randn(2, 3, 11, 4)
    assert torch.equal(MaxPoolTo(6)(images), nn.AdaptiveMaxPool2d(6)(images))
    network = Impala(4)
    assert network(torch.rand(1, 4, 84, 84)).shape == (1, 64 * 6 * 6)
    normed = [each.weight.flatten(1) for each in network.modules() if hasattr(each, "parametrizations")]
    assert [float(torch.linalg.matrix_norm(each.detach(), 2)) for each in normed] == pytest.approx([1] * 12, abs=0.1)


def test_each_algorithm_chooses_its_encoder_and_a_grid_is_not_standardised():
    make = partial(built, actions=spaces.Discrete(2), normalize_obs=True)
    assert ChannelNorm in parts_of(make(PQN, FRAMES))
    assert Impala in parts_of(make(BTR, FRAMES))
    for agent in (make(PQN, PLANES), make(BTR, PLANES), make(DQN, PLANES, encoder="grid")):
        assert (Grid in parts_of(agent), agent.preprocessor.normalizer) == (True, None)
    for agent in (make(DQN, PLANES), make(PQN, spaces.Box(0, 1, (2, 6, 7), bool))):
        assert (Grid in parts_of(agent), agent.preprocessor.normalizer is None) == (False, False)
    for space, message in ((FRAMES, "needs one Box"), (spaces.Box(0, 1, (2, 6, 7)), "2 x 6 cells is too small")):
        with pytest.raises(InputError, match=message):
            make(DQN, space, encoder="grid")


@pytest.mark.parametrize(("space", "encoder"), [(PLANES, "grid"), (FRAMES, SMALL_IMPALA)])
def test_the_encoders_export(space, encoder):
    agent, obs = built(PQN, space, spaces.Discrete(9), encoder=encoder, hidden=[]), samples(space, 30)
    [action] = in_onnx(agent).run(None, {"obs": obs})
    assert action.tolist() == agent.policy()(obs).tolist()


@pytest.mark.parametrize(
    ("kind", "settings", "env", "options"),
    [
        (PQN, {}, "MinAtar/Breakout-v0", {}),
        (PQN, {"recurrent": 4, "recurrent_steps": 4}, gated_batch, {"action_masks": True, "vectorized": True}),
        (BTR, {"recurrent": 4, "recurrent_steps": 4}, gated_batch, {"action_masks": True, "vectorized": True}),
        (BTR, {"encoder": SMALL_IMPALA}, partial(Sampled, FRAMES, spaces.Discrete(2)), {}),
    ],
)
@pytest.mark.usefixtures("interpreted")
def test_compiles_and_resumes_exactly(kind, settings, env, options, tmp_path, recwarn):
    if isinstance(env, str):
        pytest.importorskip("minatar")
    make_agent = partial(tiny, kind, compile=True, **settings)
    make_data = partial(EnvData, env, steps=80, num_envs=2, eval_every=40, eval_episodes=1, **options)
    agent = fit(make_agent(), make_data(), tmp_path / "whole")
    assert all((each.traced is None) == ("encoder" in settings) for each in agent.acting.prepared.values())
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (3,)))
    assert [str(each.message) for each in recwarn if "eagerly" in str(each.message)] == []


def test_btr_replays_with_hindsight():
    data = partial(EnvData, "lightning_rl/BitFlipping-v0", 40, eval_episodes=0)
    plain, relabelled = (fit(tiny(BTR, hindsight=each), data()).q.embedding.bias for each in (0, 4))
    assert not torch.equal(plain, relabelled)


def test_a_minatar_episode_follows_from_the_generator_and_its_own_actions():
    pytest.importorskip("minatar")
    sticky = {"sticky_action_prob": 0.9}
    used, new = (EnvRecipe("MinAtar/Freeway-v1", sticky).make(render=True) for _ in range(2))
    used.reset(seed=0), new.reset(seed=1)
    for _ in range(50):
        used.step(1)
    new.np_random.bit_generator.state = used.np_random.bit_generator.state
    np.testing.assert_equal(*([env.reset(), *(env.step(2) for _ in range(20))] for env in (used, new)))
    assert (new.action_space.n, new.spec.max_episode_steps) == (3, 10_000)
    assert (new.render().shape, new.render().dtype) == ((240, 240, 3), np.uint8)


def test_a_missing_minatar_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "minatar.gym", None)
    monkeypatch.delitem(sys.modules, "lightning_rl.envs.minatar_games", raising=False)
    monkeypatch.delitem(gym.registry, "MinAtar/Breakout-v1", raising=False)
    with pytest.raises(InputError, match='MinAtar/Breakout-v1 needs the "minatar" extra'):
        EnvRecipe("MinAtar/Breakout-v1").make()
