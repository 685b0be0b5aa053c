import pytest
import torch
from gymnasium import spaces
from torch import nn

from lightning_rl import ALH, DQN, PPO, EnvData, load
from lightning_rl.networks.encoders import Encoder
from lightning_rl.runs.checkpoint import read_checkpoint
from lightning_rl.utils.errors import InputError
from tests.helpers import assert_same_weights, fit, tiny
from tests.pixels.envs import FOUR_ROOMS, Brightness, LampAndSwitch, image


def encoder_for(space, choice="auto"):
    agent = tiny(PPO, encoder=choice)
    agent.build_for(space, spaces.Discrete(2))
    return agent.features


@pytest.mark.parametrize(
    ("space", "choice", "size"),
    [
        (image(4, 84, 84), "auto", 64 * 7 * 7),
        (image(13, 13), "auto", 32 * 4 * 4),
        (image(13, 13), "mlp", 13 * 13),
        (image(13, 13), {"name": "cnn", "layers": [[2, 5, 4]]}, 2 * 3 * 3),
        (spaces.Tuple([image(8, 8), spaces.Discrete(3), image(9, 9, 3)]), {"name": "cnn", "features": 6}, 6 + 3 + 6),
        (spaces.Box(0, 1, (3,)), nn.Linear(3, 7), 7),
    ],
)
def test_the_number_of_features(space, choice, size):
    assert encoder_for(space, choice).size == size


def test_an_encoder_sees_images_between_0_and_1():
    encoder = Encoder(1, [(1, 1, 2)], [nn.Identity()])
    torch.testing.assert_close(encoder(torch.tensor([[40.0, 51, 255]])), torch.tensor([[40, 0.2, 1]]))


@pytest.mark.parametrize(
    ("space", "choice", "complaint"),
    [
        (image(8, 8), "cmn", "Did you mean cnn"),
        (image(8, 8), {"name": "cnn", "layers": [[4, 9, 1]]}, "too small"),
        (image(8, 8), {"name": "cnn", "layer": []}, "layer"),
        (image(8, 8), nn.Linear(3, 3), "cannot take inputs"),
        (image(8, 8), "no_such_module:Net", "no_such_module"),
        (image(8, 8), "vae", "path"),
        (spaces.Box(0, 1, (3, 8, 8)), "cnn", "uint8"),
    ],
)
def test_a_wrong_encoder_is_explained(space, choice, complaint):
    with pytest.raises(InputError, match=complaint):
        encoder_for(space, choice)


def test_alh_refuses_images():
    with pytest.raises(InputError, match="cannot take images"):
        ALH().build_for(image(8, 8), spaces.Box(-1, 1))


@pytest.mark.parametrize(
    "choice", [Brightness, "tests.pixels.envs:Brightness", {"name": Brightness, "features": 2}, Brightness((3,))]
)
def test_the_users_own_encoder_learns_and_loads(choice):
    data = EnvData(**FOUR_ROOMS, wrappers=["RenderedObservation"], steps=40, eval_episodes=0)
    agent = fit(tiny(DQN, encoder=choice), data, "run")
    [ours], [earlier] = agent.q[0].image_networks, agent.target_q.network[0].image_networks
    assert isinstance(ours, Brightness)
    assert not torch.equal(ours.linear.weight, earlier.linear.weight)
    again = {}
    if isinstance(choice, nn.Module):
        with pytest.raises(InputError, match="Pass it again"):
            load("run")
        again = {"encoder": Brightness((3,))}
    loaded = load("run/checkpoints/last.ckpt", **again)
    assert_same_weights(loaded.state_dict(), read_checkpoint("run/checkpoints/last.ckpt")["state_dict"])


@pytest.mark.parametrize(("kind", "steps"), [(PPO, 2048), (DQN, 1300)])
def test_default_settings_learn_what_needs_both_image_and_vector(kind, steps):
    policy = fit(kind(), EnvData(LampAndSwitch, steps, eval_episodes=0)).policy()
    env = LampAndSwitch()
    assert [env.step(policy(env.reset(seed=seed)[0]))[1] for seed in range(20)] == [1] * 20
