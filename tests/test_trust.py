"""A run that was trained elsewhere executes nothing unasked."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml

from lightning_rl import InputError, compare
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint, write_checkpoint
from lightning_rl.runs.trust import named_code
from tests.helpers import run_cli

MODULE = """
import pathlib, gymnasium, lightning_rl
pathlib.Path("ran").touch()

class Mine(lightning_rl.PPO): ...

def make(): return gymnasium.make("CartPole-v1", max_episode_steps=5)
"""
SMALL = ["--model.hidden", "[4]", "--model.rollout_steps", 8, "--model.batch_size", 8, "--model.passes", 1]
SMALL += ["--data.steps", 8, "--data.eval_episodes", 1]
FIT = ["fit", "--model", "sent.Mine", *SMALL, "--data.env", "sent:make", "--out", "run"]
COMMANDS = [
    ["test", "--ckpt_path", "run"],
    ["record", "--ckpt_path", "run", "--out", "recorded"],
    ["export", "--ckpt_path", "run", "--out", "policy.pt2"],
    ["assess", "--ckpt_path", "run", "--out", "assessed"],
    ["compare", "run", "random", "--out", "compared"],
    ["report", "run", "--policy", "random", "--out", "report"],
    ["fit", "--resume", "run"],
    ["fit", "--config", "run/config.yaml"],
    ["fit", "--init_from", "run", "--data.env", "CartPole-v1"],
]


def forget_module():
    sys.modules.pop("sent", None)
    sys.path_importer_cache.clear()
    Path("ran").unlink(missing_ok=True)


@pytest.fixture
def run():
    Path("sent.py").write_text(MODULE)
    forget_module()
    assert run_cli(*FIT).status == 0
    forget_module()
    yield Path("run")
    forget_module()


def test_a_received_run_needs_trust(run, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("someone else").resolve()))
    for command in COMMANDS:
        outcome = run_cli(*command)
        assert (outcome.status, Path("ran").exists()) == (2, False), command
        assert "--trust" in outcome.err and "sent:make" in outcome.err
    with pytest.raises(InputError, match="trust=True"):
        compare([run, "random"])
    assert not Path("ran").exists()
    assert run_cli(*COMMANDS[0], "--trust").status == 0
    assert run_cli(*COMMANDS[0]).status == 2  # trust lasts for one command
    compare([run, "random"], episodes=2, trust=True)
    assert run_cli(*FIT, "--ckpt_path", "last").status == 0  # the user names the same code


def test_the_settings_of_a_log_need_trust_too(run):
    checkpoint = read_checkpoint(run)
    checkpoint[SECTION]["algorithm"] = "lightning_rl.PPO"
    checkpoint[SECTION]["data"]["settings"] |= {"dataset": "log.csv", "csv": {"sep": {"class_path": "sent.Mine"}}}
    write_checkpoint(checkpoint, "other.ckpt")
    assert "--trust" in run_cli("assess", "--ckpt_path", "other.ckpt", "--out", "assessed").err
    assert not Path("ran").exists()


def test_a_run_of_ones_own_may_move_but_not_change(run, monkeypatch):
    shutil.move(run, "moved")
    assert run_cli("test", "--ckpt_path", "moved").status == 0
    config = yaml.safe_load(Path("moved/config.yaml").read_text())
    config["data"]["init_args"]["env_kwargs"] = {"command": "other"}
    Path("moved/config.yaml").write_text(yaml.safe_dump(config))
    assert "sent:make with [{'command': 'other'}]" in run_cli("fit", "--resume", "moved").err
    forget_module()
    Path("download").mkdir()
    shutil.copy("sent.py", "download")
    monkeypatch.chdir("download")
    assert "--trust" in run_cli("test", "--ckpt_path", "../moved").err
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "config",
    [
        "{data: {class_path: other.Data}}",
        "{data.env: 'mps:0'}",
        "{data.eval_env: 'other:Env'}",
        "{data: {init_args: {wrappers: [{'other:Wrapper': {}}]}}}",
        "{data: {init_args: {wrappers: [other.Wrapper]}}}",
        "{data: {init_args: {env_kwargs: {a: [{class_path: other.Thing}]}}}}",
        "{data: {init_args: {env_kwargs: '{a: {class_path: other.Thing}}'}}}",
        "{data: {init_args: {env_kwargs: {a: '${HOME}'}}}}",
        "{data: {init_args: {env: 'lightning_rl.runs.trust:Path'}}}",
        "{model: {init_args: {encoder: {name: 'other:Net'}}}}",
        "{model: {init_args: {extractor: 'other:Net'}}}",
        "{model: other.yaml}",
        "{config: [other.yaml]}",
        "{trainer: {callbacks+: [other.Callback]}}",
        "{trainer: {logger: MLFlowLogger}}",
        "{trainer: {strategy: other.Strategy}}",
        "{trainer: {callbacks: {class_path: lightning.pytorch.callbacks.LambdaCallback, init_args: {setup: other.f}}}}",
    ],
)
def test_code_is_found_wherever_a_config_can_name_it(config):
    assert named_code(yaml.safe_load(config))


def test_the_library_and_the_registry_need_no_trust():
    data = {"env": "envpool:Hopper-v4", "eval_env": "ALE/Pong-v5", "wrappers": [{"RescaleAction": {"min_action": 0}}]}
    callbacks = ["lightning_rl.callbacks.StopOnReward", "lightning.pytorch.callbacks.EarlyStopping"]
    model = {"class_path": "lightning_rl.PPO", "init_args": {"encoder": {"name": "vae", "path": "s3://a/b.ckpt"}}}
    trainer = {"accelerator": "cpu", "max_time": "00:01:00:00", "callbacks": [{"class_path": c} for c in callbacks]}
    assert named_code({"model": model, "data": {"init_args": data}, "trainer": trainer}) == []
