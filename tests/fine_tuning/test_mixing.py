"""A log in the minibatches of an online run."""

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback

from lightning_rl import ALH, DDPG, DQN, PPO, SAC, SGEE, TD3, EnvData
from lightning_rl.utils.errors import InputError
from tests.fine_tuning.parts import AIM, log_of, online
from tests.helpers import assert_same_run, assert_same_weights, fit, run_cli, tiny


class Batches(Callback):
    def on_fit_start(self, trainer, agent):
        self.seen, optimize = [], agent.optimize
        agent.optimize = lambda batch: (self.seen.append(batch), optimize(batch))


def batches_of(agent, data):
    fit(agent, data, callbacks=[batches := Batches()])
    assert len(batches.seen) > 8
    return batches.seen


@pytest.mark.parametrize(
    ("kind", "share", "logged"),
    [(DQN, 0.5, 4), (DDPG, 0.25, 2), (TD3, 0.7, 6), (SAC, 1, 8), (SGEE, 0.5, 4), (ALH, 0.5, 4), (TD3, 0, 0)],
)
def test_every_minibatch_has_its_share_of_logged_rows(kind, share, logged):
    choices = 3 * (kind is DQN)
    data = online(80, {"choices": choices}, dataset=log_of(choices=choices), dataset_share=share, num_envs=2)
    batches = batches_of(tiny(kind, normalize_reward=False), data)
    assert {(len(batch.reward), int((batch.reward > 0).sum())) for batch in batches} == {(8, logged)}


def test_logged_rows_sum_rewards_within_their_episodes_and_take_the_envs_action_range():
    log = {
        "observations": np.arange(5.0),
        "next_observations": np.arange(5.0) + 1,
        "actions": np.full(5, 1.5),
        "rewards": 2.0 ** np.arange(5),
        "terminals": np.arange(5) == 4,
        "timeouts": np.arange(5) == 2,
    }
    agent = tiny(TD3, n_step=2, gamma=0.5, normalize_obs=False, normalize_reward=False)
    data = online(dataset=log, dataset_share=1)
    seen = {tuple(row) for batch in batches_of(agent, data) for row in torch.column_stack(batch).tolist()}
    assert {row for row in seen if row[3]} == {
        (0, 0.5, 2, 0.25, 2),
        (1, 0.5, 4, 0.25, 3),
        (2, 0.5, 4, 0.5, 3),
    }
    assert {row[:3] for row in seen if not row[3]} == {(3, 0.5, 16), (4, 0.5, 16)}


def test_new_statistics_start_from_the_log():
    agent = fit(tiny(TD3), online(10, dataset=log_of()))
    assert agent.preprocessor.normalizer.moments[0].item() == 70


def test_a_run_resumes_exactly_and_only_with_its_log():
    whole = fit(tiny(TD3, n_step=3), online(dataset=log_of()))
    fit(tiny(TD3, n_step=3), online(40, dataset=log_of()), "run")

    def resumed(**settings):
        return fit(tiny(TD3, n_step=3), online(**settings), ckpt_path="run/checkpoints/last.ckpt")

    assert_same_weights(resumed(dataset=log_of()).state_dict(), whole.state_dict())
    for settings, message in [
        ({"dataset": log_of(seed=1)}, "not the one that this run learned from"),
        ({}, "cannot be added to a run or taken from it"),
        ({"dataset": log_of(), "dataset_share": 0.25}, "cannot change dataset_share"),
    ]:
        with pytest.raises(InputError, match=message):
            resumed(**settings)


class WithMemory(TD3):
    def extra_columns(self):
        return ("memory",)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (PPO, {}, "PPO learns only from its own latest steps"),
        (WithMemory, {}, r"WithMemory needs the columns \['memory'\]"),
        (TD3, {"env_kwargs": {"low": -1}}, r"actions, row 0 .* is outside the env's Box"),
        (TD3, {"dataset": log_of() | {"observations": np.zeros((60, 2))}}, r"observations has shape \(2,\)"),
        (TD3, {"dataset_share": 0.01}, "no row for the log in a minibatch of 8"),
        (TD3, {"dataset": None, "dataset_share": 0.3}, "dataset_share needs a dataset"),
    ],
)
def test_a_log_that_cannot_be_mixed_in_is_refused(kind, settings, message):
    with pytest.raises(InputError, match=message):
        tiny(kind).prepare(online(**{"dataset": log_of()} | settings))


def test_a_log_needs_an_env():
    with pytest.raises(InputError, match=r"No env was given.* offline algorithm"):
        tiny(TD3).prepare(EnvData(dataset=log_of()))


def test_the_command_line_mixes_in_a_table_and_resumes_after_it_moved(tmp_path):
    log = log_of(choices=3)
    table = {"level": log["observations"][:, 0], "gain": log["rewards"], "day": np.arange(60) // 10}
    pd.DataFrame(table | {"gear": np.array(["low", "mid", "high"])[log["actions"].astype(int)]}).to_csv(
        "log.csv", sep=";", index=False
    )
    model = "{model: {class_path: DQN, init_args: {hidden: [8], warmup_steps: 20, update_every: 10, epsilon: 0.3}}}"
    command = [
        *("fit", "--config", model, "--data.env", AIM, "--data.env_kwargs", "{choices: 3}", "--data.dataset=log.csv"),
        *("--data.columns", "{observations: level, actions: gear, rewards: gain, episode: day}"),
        *("--data.action_choices", "[low, mid, high]", "--data.eval_episodes=1", "--data.eval_every=20"),
        "--trainer.accelerator=cpu",
    ]
    for steps, out in ((60, "whole"), (40, "parts")):
        outcome = run_cli(*command, "--data.steps", steps, "--out", out)
        assert outcome.status == 0, outcome.err
    (tmp_path / "log.csv").rename("moved.csv")
    assert run_cli("test", "--ckpt_path", "parts", "--episodes", 1).status == 0
    outcome = run_cli("fit", "--resume", "parts", "--data.steps", 60, "--data.dataset", "moved.csv")
    assert outcome.status == 0, outcome.err
    assert_same_run("whole", "parts")
