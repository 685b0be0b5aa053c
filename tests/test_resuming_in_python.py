"""A resumed `fit` needs its checkpoint, and nothing else that the run began with."""

from pathlib import Path

import torch

from lightning_rl import TD3, EnvData
from tests.helpers import assert_same_run, fit, tiny

LAST = "run/checkpoints/last.ckpt"


def pendulum(steps):
    return EnvData("Pendulum-v1", steps=steps, max_episode_steps=10, eval_episodes=0)


def test_the_checkpoint_is_read_once_and_the_initial_weights_not_at_all(monkeypatch):
    fit(tiny(TD3), pendulum(20), "source").save("initial.ckpt")
    fit(tiny(TD3).init_from("initial.ckpt"), pendulum(40), "whole")
    fit(tiny(TD3).init_from("initial.ckpt"), pendulum(20), "run")
    read, load = [], torch.load
    monkeypatch.setattr(torch, "load", lambda path, **options: read.append(Path(path).name) or load(path, **options))
    fit(tiny(TD3).init_from("initial.ckpt"), pendulum(40), "run", ckpt_path=LAST)
    assert read == ["last.ckpt"]
    assert_same_run("whole", "run")
