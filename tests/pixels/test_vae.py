import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from PIL import Image

from lightning_rl import VAE, OfflineData, load
from lightning_rl.data.batches import Transitions
from tests.helpers import assert_same_run, curves, fit, run_cli
from tests.pixels.envs import image

pytest.importorskip("minari")

FRAMES = ("--data.env", "lightning_rl/FourRooms-v0", "--data.wrappers", "[RenderedObservation]")
FRAMES += ("--data.env_kwargs", "{cell_pixels: 1}", "--data.max_episode_steps", 10)
AGENT = ("fit", "--model", "PPO", "--model.rollout_steps", 10, "--model.passes", 1, "--data.eval_episodes", 0, *FRAMES)


def succeed(*arguments):
    outcome = run_cli(*arguments)
    assert outcome.status == 0, outcome.err


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vae")
    succeed("record", "--random", *FRAMES, "--steps", 50, "--out", folder / "frames")
    model = ("--model", "VAE", "--model.hidden", [8], "--model.batch_size", 4, "--model.lr", 0.01)
    data = ("--data", "OfflineData", "--data.dataset", folder / "frames", "--data.steps", 50)
    succeed("fit", *model, "--model.jitter", 0.05, *data, "--out", folder / "run")
    return folder / "run"


def test_the_losses_by_hand():
    vae = VAE(hidden=[2], latent_size=3, beta=0.5)
    vae.build_for(image(9, 8), spaces.Discrete(2))
    with torch.no_grad():
        for parameter in vae.parameters():
            parameter.zero_()
        vae.posterior.mean.bias.fill_(2)  # so the KL is 3 · 2² / 2, and each pixel is decoded as mid-grey
    white = torch.full((4, 72), 255, dtype=torch.uint8)
    tags, values = vae.updater.measure(Transitions(white, *[None] * 4), {}, learn=False)
    assert dict(zip(tags, values.tolist(), strict=True)) == {"loss/reconstruction": 72, "loss/kl": 6, "loss/total": 75}


def test_it_learns_where_one_pixel_is_on_a_busy_background():
    frames = np.repeat(np.random.default_rng(0).integers(100, size=(1, 8, 8), dtype=np.uint8), 40, axis=0)
    frames[np.arange(40), 3, 2 * (np.arange(40) % 4)] = 255
    log = {"observations": frames, "actions": np.zeros(40), "rewards": np.zeros(40), "timeouts": np.zeros(40)}
    vae = fit(VAE(hidden=[8], latent_size=4, batch_size=8, lr=0.005, beta=0.01), OfflineData(log, 200))
    images = torch.tensor(frames[:4, None]) / 255
    assert (vae.reconstruct(images) - images).abs().max() < 0.2  # the mean frame is off by more than 0.45


def test_a_run_logs_its_losses_and_draws_frames(trained):
    assert {"loss/total", "loss/reconstruction", "loss/kl", "held_out/reconstruction"} <= curves(trained).keys()
    inputs, reconstructions = np.split(np.asarray(Image.open(trained / "pictures/reconstructions.png"), float), 2)
    assert inputs.std() > 80
    assert 0 < np.abs(inputs - reconstructions).mean() < 20


@pytest.mark.parametrize("finetune", [False, True])
def test_an_agent_carries_its_vae(trained, finetune):
    shutil.copytree(trained, "vae")
    encoder = ("--model.encoder", f"{{name: vae, path: vae, finetune: {finetune}}}")
    succeed(*AGENT, *encoder, "--data.steps", 10, "--out", "parts")
    succeed(*AGENT, *encoder, "--data.steps", 20, "--out", "whole")
    shutil.rmtree("vae")
    succeed("fit", "--resume", "parts", "--data.steps", 20)
    assert_same_run("parts", "whole")
    frames = torch.rand(2, 3, 13, 13)
    assert torch.equal(load("parts").features.image_networks[0](frames), load(trained).posterior(frames)) != finetune


def test_stacked_frames_are_encoded_one_by_one(trained):
    features, frames = load(trained).features((6, 13, 13)), torch.rand(2, 6, 13, 13)
    torch.testing.assert_close(features(frames), torch.cat([features(each) for each in frames.split(3, dim=1)], dim=1))


@pytest.mark.parametrize(
    ("path", "options", "complaint"),
    [
        ("gone.ckpt", (), "no checkpoint at gone.ckpt"),
        (None, ("--data.env_kwargs", "{cell_pixels: 2}"), "(3, 26, 26)"),
        (None, ("--data.wrappers", "[RenderedObservation, GrayscaleObservation]"), "(1, 13, 13)"),
    ],
)
def test_a_missing_file_or_a_wrong_size_fails_at_the_start(trained, path, options, complaint):
    outcome = run_cli(*AGENT, "--model.encoder", f"{{name: vae, path: {path or trained}}}", *options, "--out", "run")
    assert outcome.status == 2
    assert complaint in outcome.err
    assert not Path("run").exists()
