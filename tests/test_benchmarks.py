"""The scripts behind the published scores, on tiny budgets."""

import importlib
import re
import statistics
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from benchmarks import few_steps
from benchmarks.score_parts.playing import task_of
from lightning_rl import EnvData
from tests.helpers import run_cli

QUICK = ["--data.steps", 64, "--data.eval_episodes", 1]


@pytest.fixture
def table(monkeypatch, capsys):
    """Runs a script, and returns the cells of the rows that it printed."""

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments), "--out", "out"])
        importlib.import_module(f"benchmarks.{script}").main()
        lines = capsys.readouterr().out.splitlines()
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| ")]

    return run


def test_a_score_is_the_median_of_what_test_prints_and_a_second_call_trains_nothing(table):
    # Its last policy differs from its best.
    arguments = ["scores", "dqn/cartpole", "--data.steps=200", "--data.eval_every=50", "--data.eval_episodes=1"]
    arguments += ["--model.warmup_steps=40", "--model.update_every=20", "--model.updates=5", "--best_by=evaluation"]
    _, row = table(*arguments)
    assert row[1] != row[2]
    for cell, checkpoint in zip(row[1:3], ("last", "best"), strict=True):
        files = Path("out").glob(f"*/*/seed_*/checkpoints/{checkpoint}.ckpt")
        printed = [run_cli("test", "--ckpt_path", file, "--episodes", 20).out for file in files]
        means = [float(text.partition("mean return ")[2].split()[0]) for text in printed]
        expected = pytest.approx([statistics.median(means), min(means), max(means)], abs=0.051)
        assert [float(number) for number in re.findall(r"[\d.]+", cell)] == expected
    assert (row[3], row[4], row[5].isdecimal(), row[6][:3]) == ("3", "200", True, "Zoo")
    assert Path("out/report/index.html").is_file()
    saved = Path("out/dqn/cartpole/seed_0/checkpoints/last.ckpt").stat().st_mtime_ns
    assert table(*arguments)[1] == row
    assert Path("out/dqn/cartpole/seed_0/checkpoints/last.ckpt").stat().st_mtime_ns == saved


def test_a_score_is_of_the_runs_task_on_fresh_episodes_and_with_the_envs_own_limit():
    task = {"wrappers": [{"MaxAndSkipObservation": {"skip": 2}}], "action_masks": True, "num_envs": 3}
    only_training = {"max_episode_steps": 5, "eval_seed": 1, "eval_scenarios": [{}], "dataset": "gone.npz"}
    assert task_of(EnvData("CartPole-v1", **task, **only_training).settings).settings == (
        EnvData("CartPole-v1", **task).settings
    )
    assert task_of(EnvData("CliffWalking-v1", max_episode_steps=5).settings).max_episode_steps == 5  # it has none


def test_an_offline_config_is_scored_in_its_env(table):
    zeros = {name: np.zeros(20) for name in ("rewards", "terminals", "timeouts")}
    np.savez("log.npz", observations=np.zeros((20, 11)), actions=np.zeros((20, 3)), **zeros)
    _, row = table("scores", "bc/hopper", "--seeds", 0, "--data.dataset", "log.npz", *QUICK)
    assert float(row[1]) > 0


def test_the_offline_table_refuses_to_mix_settings(table):
    arrays = {"observations": np.zeros((20, 11)), "actions": np.zeros((20, 3)), "rewards": np.full(20, 160.0)}
    with h5py.File("hopper-tiny.hdf5", "w") as log:
        log.update(arrays, terminals=np.arange(20) == 19, timeouts=np.zeros(20, bool))
    arguments = ["offline", ".", "--methods", "bc", "--seeds", 0, *QUICK]
    _, row, _ = table(*arguments)
    assert (row[0], float(row[1])) == ("hopper-tiny", pytest.approx(99, abs=1))
    with pytest.raises(SystemExit, match="2"):
        table(*arguments, "--model.lr", 0.5)


def test_the_few_steps_benchmark_prints_its_rows_and_draws_them(table, monkeypatch):
    monkeypatch.setattr(few_steps, "CONFIGS", {"XQC": "xqc/small"})
    _, row = table("few_steps", "--seeds", 0, "--data.env=Pendulum-v1", *QUICK)
    assert (row[0], row[4]) == ("`xqc/small`", "64")
    assert Path("out/few-steps.png").is_file()
