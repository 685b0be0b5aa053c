"""Whole runs with hindsight."""

from functools import partial

import gymnasium as gym
import pandas as pd
import pytest
import torch

from lightning_rl import DDPG, DQN, SAC, TD3, EnvData
from lightning_rl.data.datasets import read_dataset
from tests.goals.parts import Draw, Line, Numbered, batch_of, collecting
from tests.helpers import AtStep, assert_same_run, assert_same_weights, fit, run_cli, tiny
from tests.test_contract import break_move_and_resume

BITS = "lightning_rl/BitFlipping-v0"
CONTINUOUS = {"env": Numbered, "env_kwargs": {"continuous": True}}


class NotTwice(gym.Wrapper):
    """Forbids flipping the same bit back."""

    def reset(self, **arguments):
        return self.env.reset(**arguments)[0], {"action_mask": [True] * 4}

    def step(self, action):
        return *self.env.step(action)[:4], {"action_mask": [bit != action for bit in range(4)]}


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (DQN, {"env": BITS, "env_kwargs": {"bits": 4}}),
        (DQN, {"env": BITS, "env_kwargs": {"bits": 4}, "wrappers": [NotTwice], "action_masks": True}),
        (DQN, {"env": batch_of, "vectorized": True}),
        *((kind, CONTINUOUS) for kind in (DDPG, TD3, SAC)),
    ],
)
def test_a_run_resumes_exactly(kind, data, tmp_path):
    make_agent = partial(tiny, kind, hindsight=4, n_step=2, buffer_size=37)
    make_data = partial(EnvData, steps=80, num_envs=2, eval_every=40, eval_episodes=1, **data)
    assert fit(make_agent(), make_data(), tmp_path / "whole").progress.updates > 0
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (6,)))


def test_a_longer_budget_grows_replay_and_goes_on_alike(tmp_path):
    make_agent = partial(tiny, DQN, hindsight=4, epsilon=0.5)
    whole = fit(make_agent(), EnvData(BITS, 100, eval_episodes=0))
    agent, data = make_agent(), EnvData(BITS, 30, eval_episodes=0)
    fit(agent, data, callbacks=[AtStep(20, lambda agent: setattr(agent.progress, "budget", 100))])
    assert agent.run.stream.buffer.reserved > 40
    assert_same_weights(agent.state_dict(), whole.state_dict())


def test_compiled_updates_match_eager_ones(interpreted):
    compiled, eager = (
        fit(tiny(DQN, hindsight=4, compile=choice), EnvData(BITS, 60, eval_episodes=0)) for choice in (True, False)
    )
    assert compiled.run.compiled
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=1e-5, rtol=1e-4)


def test_a_mixed_in_log_keeps_its_goals_while_replay_is_relabelled():
    keys = list(Line().observation_space)
    log = pd.DataFrame({**dict.fromkeys(keys, 7.0), "actions": [0, 1] * 3, "rewards": 3.0, "terminals": True})
    data = EnvData(Line, 3, eval_episodes=0, dataset=log, columns={"observations": keys})
    fit(collecting(3), data, callbacks=[draw := Draw(800)])
    [rows] = draw.blocks
    assert rows.vector[rows.reward == 3, 1].tolist() == [7] * 400
    assert rows.vector[rows.reward < 3, 1].unique().tolist() == [1, 2, 3, 9]


def test_the_shipped_config_learns_ten_bits_and_its_policy_can_be_tested_and_recorded(monkeypatch):
    pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", "store")
    for command in (
        ["fit", "--config=dqn/bit_flipping", "--data.steps=1500", "--trainer.accelerator=cpu", "--out=run"],
        ["test", "--ckpt_path=run", "--episodes=2"],
        ["record", "--ckpt_path=run", "--steps=300", "--out=log"],
    ):
        outcome = run_cli(*command)
        assert outcome.status == 0, outcome.err
    log = read_dataset("log")
    assert log.terminals.sum() / log.ends.sum() > 0.9
