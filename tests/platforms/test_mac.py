"""No Mac is at hand, so Lightning is told that it runs on one, and another device stands in for its GPU."""

import json
import os
import subprocess
import sys

import pytest
from lightning import Trainer
from lightning.fabric.accelerators import MPSAccelerator

from lightning_rl import DQN, TD3, EnvData
from lightning_rl.callbacks import DevicePlacement
from lightning_rl.runs.checkpoint import read_checkpoint
from tests.helpers import ROOT, assert_same_weights, fit, run_cli, tiny
from tests.pixels.envs import image
from tests.toy_envs import Sampled


class ReachedTheGpu(Exception):
    pass


@pytest.fixture
def _mac(monkeypatch):
    def move(strategy):
        if strategy.root_device.type == "mps":
            raise ReachedTheGpu
        strategy.model.to(strategy.root_device)

    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr("lightning.pytorch.strategies.SingleDeviceStrategy.model_to_device", move)
    assert Trainer(logger=False).strategy.root_device.type == "mps"


def pendulum():
    return EnvData("Pendulum-v1", 40, eval_episodes=1, max_episode_steps=5)


@pytest.mark.usefixtures("_mac")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_left_to_choose_small_networks_learn_exactly_as_on_the_cpu(precision):
    chosen, told = (fit(tiny(TD3), pendulum(), accelerator=each, precision=precision) for each in ("auto", "cpu"))
    assert chosen.progress.updates > 0
    assert_same_weights(chosen.state_dict(), told.state_dict())
    assert chosen.policy()([1.0, 0.0, 0.0]).shape == (1,)


@pytest.mark.usefixtures("_mac")
def test_convolutions_and_a_plain_wish_get_the_gpu():
    with pytest.raises(ReachedTheGpu):
        fit(tiny(TD3), pendulum(), accelerator="mps", callbacks=[DevicePlacement(learning="device")])
    choices = EnvData("CartPole-v1").spaces()[1]
    with pytest.raises(ReachedTheGpu):
        fit(tiny(DQN), EnvData(lambda: Sampled(image(9, 9, 3), choices), 40), accelerator="auto")


@pytest.mark.usefixtures("_mac")
def test_the_commands_use_the_gpu_only_when_told():
    command = ("fit", "--config", "ppo/cartpole", "--data.steps", 256, "--data.eval_episodes", 1)
    outcome = run_cli(*command, "--out", "run")
    assert (outcome.status, outcome.err.count("--trainer.accelerator mps")) == (0, 1)
    assert read_checkpoint("run/checkpoints/last.ckpt")["lightning_rl"]["run"]["device_type"] == "cpu"
    assert run_cli("test", "--ckpt_path", "run", "--episodes", 1).status == 0
    with pytest.raises(ReachedTheGpu):
        run_cli(*command, "--out", "other", "--trainer.accelerator", "mps")


def test_a_device_without_float64_trains_and_resumes_exactly():
    cases = ["generators", "resuming", "envs", "IQL"]
    command = [sys.executable, "-m", "tests.platforms.imitated_mac", *cases]
    ran = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-3000:]
    assert json.loads(ran.stdout.splitlines()[-1]) == cases
