"""`agent.save`, and what a checkpoint may hold."""

import math
from pathlib import Path

import pytest
import torch
from torch import nn

from lightning_rl import PPO, TD3, InputError, RunError, load
from lightning_rl.runs.checkpoint import FiniteWeights
from tests.helpers import assert_same_weights, fit, run_cli, tiny
from tests.lightning_tools.runs import At, agent, data


def test_a_saved_agent_loads_tests_and_starts_a_run():
    trained = fit(tiny(TD3), data(30))
    trained.save("new folder/first")
    load("new folder/first").save(Path("second.ckpt"))
    assert_same_weights(load("second.ckpt").actor.state_dict(), trained.actor.state_dict())
    assert "length 5\nmean return" in run_cli("test", "--ckpt_path", "second.ckpt", "--episodes", 1).out
    more = ["--data.env", "Pendulum-v1", "--data.steps", 10, "--data.eval_episodes", 0, "--trainer.accelerator", "cpu"]
    assert run_cli("fit", "--init_from", "second.ckpt", "--out", "run", *more).status == 0
    assert_same_weights(load("run").actor.state_dict(), trained.actor.state_dict())  # it is still warming up
    with pytest.raises(InputError, match="is a folder"):
        trained.save("run")
    with pytest.raises(InputError, match="no networks to save"):
        agent().save("unbuilt.ckpt")


class Attention(nn.Module):
    notes = None

    def get_extra_state(self):
        return {"notes": self.notes}

    def set_extra_state(self, state):
        self.notes = state["notes"]


class Masked(PPO):
    def build(self):
        super().build()
        self.attention = Attention()
        self.attention.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(3))


def test_a_constant_mask_is_saved_and_resumed_but_not_one_that_changes():
    fit(tiny(Masked), data(20), "run")
    learner = tiny(Masked)
    fit(
        learner,
        data(30),
        "run",
        ckpt_path="last",
        callbacks=[At(30, lambda: learner.attention.set_extra_state({"notes": "seen"}))],
    )
    assert load("run/checkpoints/last.ckpt").attention.notes == "seen"
    assert load("run").attention.mask[0, 1] == -math.inf
    spoil = At(40, lambda: learner.attention.mask[1, 0].fill_(-math.inf))
    with pytest.raises(RunError, match=r"attention\.mask became NaN or infinite by step 40"):
        fit(learner, data(40), "run", ckpt_path="last", callbacks=[spoil])
    assert load("run/checkpoints/last.ckpt").progress.steps == 30


@pytest.mark.parametrize("spoiled", [[math.nan, 0], [math.inf, 0], [-math.inf, math.nan], [-math.inf] * 3])
def test_only_what_was_given_may_stay_infinite(spoiled):
    state = {"mask": torch.tensor([-math.inf, 0]), "_extra_state": {"name": "text"}}
    weights = FiniteWeights(state)
    weights.require(state | {"mask": torch.tensor([-math.inf, 1])}, 1)
    for name in ("mask", "other"):
        with pytest.raises(RunError, match=name):
            weights.require(state | {name: torch.tensor(spoiled)}, 1)
