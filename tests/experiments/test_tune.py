import csv
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lightning_rl.experiments.tuning.search_space import read_space
from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.errors import InputError
from tests.experiments.helpers import crawling, summary, write_config
from tests.helpers import ROOT, assert_same_run, run_cli

optuna = pytest.importorskip("optuna")
open_journal = pytest.importorskip("lightning_rl.experiments.tuning.search").open_journal

RATES = "model.lr: {log_uniform: [1e-4, 1e-2]}\n"


def tune(space, *arguments, out="out"):
    Path("space.yaml").write_text(space)
    common = ["--space", "space.yaml", "--out", out, "--jobs", 1, "--seeds", 5, "--startup_trials", 1]
    return run_cli("tune", "--config", write_config(), *common, *arguments)


def rows(out="out"):
    found = csv.DictReader(Path(out, "trials.csv").read_text().splitlines())
    return sorted(found, key=lambda row: row["trial"])


def test_it_prunes_a_poor_trial_and_scores_the_best_config_on_fresh_seeds():
    Path("bonus_1000001").write_text("-100")
    Path("slow_1000001").touch()
    Path("bonus_1000002").write_text("100")  # luck, which a fresh seed does not have
    outcome = tune("model: {hidden: {choice: [[4], [4, 4]]}, passes: {integer: [1, 3]}}", "--trials", 3)
    assert outcome.status == 0, outcome.err
    assert [row["status"] for row in rows()] == ["complete", "pruned", "complete"]
    assert summary("out/search/trial_1")["status"] == "interrupted"
    result = summary("out")
    assert result["best_trial"] == "trial_2"
    assert result["search_score"] > 900 > 0 > result["mean"] == result["fresh_scores"]["5"]
    best = read_yaml(Path("out/best.yaml"))["model"]
    assert best == read_yaml(Path("out/search/trial_2/config.yaml"))["model"]
    assert result["settings"] == {f"model.{name}": best["init_args"][name] for name in ("hidden", "passes")}
    assert run_cli("fit", "--config", "out/best.yaml", "--out", "alone").status == 0
    assert_same_run("alone", "out/final/trial_2/seed_5")


def test_trials_that_train_in_different_envs_are_scored_in_one():
    env = [
        "--data.env",
        "Pendulum-v1",
        "--data.env_kwargs",
        "{g: 3}",
        "--data.max_episode_steps",
        5,
        "--data.steps",
        50,
    ]
    assert tune("data.env_kwargs.g: {choice: [0, 1]}", *env, "--trials", 1).status == 0
    for config in ("search/trial_0/config.yaml", "final/trial_0/seed_5/config.yaml", "best.yaml"):
        data = read_yaml(Path("out", config))["data"]["init_args"]
        assert data["env_kwargs"]["g"] < 2 and data["eval_env_kwargs"] == {"g": 3}
    for space in ("data.max_episode_steps: {choice: [5, 9]}", "data.wrappers: {choice: [[], [NormalizeReward]]}"):
        outcome = tune(space, *env, out="other")
        assert outcome.status == 2 and "the easiest would win" in outcome.err


@pytest.mark.posix
def test_a_stopped_search_goes_on_as_an_unbroken_one_and_refuses_another():
    def terminate():
        crawling(1)
        os.kill(os.getpid(), signal.SIGTERM)

    Path("slow").touch()
    with ThreadPoolExecutor() as threads:
        threads.submit(terminate)
        assert tune(RATES, "--trials", 2).status == 143
    assert [row["status"] for row in rows()] == ["running"]
    Path("slow").unlink()
    # What a kill in the middle of a write leaves.
    with Path("out/study.log").open("ab") as journal:
        journal.write(b'{"op_code":7,"worker_id":"')
    Path("out/study.log.lock").symlink_to("out/study.log")
    assert tune(RATES, "--trials", 2).status == 0
    assert "Resuming" in Path("out/search/trial_0/output.log").read_text()
    assert tune(RATES, "--trials", 2, out="unbroken").status == 0
    assert rows() == rows("unbroken")
    assert len({row["model.lr"] for row in rows()}) == 2
    refusal = tune("model.lr: {choice: [0.1]}", "--model.gamma", 0.5).err
    assert "the space of model.lr was" in refusal
    assert "model.gamma was" in refusal
    Path("out/best.yaml").write_text("mine: 1")
    assert "was edited" in tune(RATES, "--trials", 2).err


@pytest.mark.parametrize("retries", [0, 1, 2])
def test_a_journal_that_was_cut_anywhere_in_its_last_line_opens_without_that_line(retries, monkeypatch):
    """An earlier release, tried on such a journal, added a line each time before it failed."""
    monkeypatch.delattr(os, "symlink")  # which Windows allows only with a privilege
    path = Path("study.log")

    def opened():
        return optuna.create_study(storage=open_journal(path), study_name="tune", load_if_exists=True)

    study = opened()
    study.tell(study.ask(), 1.5)
    study.set_user_attr("last", "line")
    opening, *middle, last = path.read_bytes().splitlines(keepends=True)
    for length in (1, len(last) // 2, len(last) - 1):
        path.write_bytes(b"".join([opening, *middle, last[:length], opening * retries]))
        study = opened()
        study.tell(study.ask(), 2.5)
        assert ([trial.value for trial in opened().trials], study.user_attrs) == ([1.5, 2.5], {})


def test_a_journal_that_is_damaged_before_its_end_is_refused_and_kept():
    path = Path("study.log")
    optuna.create_study(storage=open_journal(path)).ask()
    path.write_bytes(damaged := b"?" + path.read_bytes())
    with pytest.raises(InputError, match=r"Line 1 of study\.log is damaged"):
        open_journal(path)
    assert path.read_bytes() == damaged


def test_a_search_in_which_every_trial_fails_says_why():
    Path("break_1000000").touch()
    outcome = tune(RATES, "--trials", 1)
    assert outcome.status == 1
    assert "No trial completed" in outcome.err
    assert "the valve is stuck" in rows()[0]["error"]


@pytest.mark.parametrize(
    ("space", "arguments", "message"),
    [
        ("model.gama: {uniform: [0.9, 1]}", [], "Did you mean model.gamma?"),
        ("model.gamma: {uniform: [0.9, 2]}", [], "gamma cannot be 2"),
        ("model.passes: {uniform: [1, 9]}", [], "the uniform of model.passes"),
        (RATES, ["--data.eval_episodes", 0], "goes by evaluation return"),
        (RATES, ["--seeds", 1_000_001], "not fresh"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_anything_is_written(space, arguments, message):
    outcome = tune(space, *arguments)
    assert outcome.status == 2
    assert message in outcome.err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("model.lr: [1, 2]", "needs one of uniform"),
        ("model.lr: {loguniform: [1, 2]}", "Did you mean log_uniform?"),
        ("model.lr: {log_uniform: [0, 1]}", "above 0"),
        ("model.lr: {uniform: [2, 1]}", "the lower first"),
        ("model.lr: {uniform: [0,5, 1]}", "two numbers"),
        ("model.passes: {integer: [1.5, 3]}", "whole numbers"),
        ("model.lr: {uniform: [1, 2], log: true}", "exactly one"),
        ("model.lr: {choice: [1]}\nmodel: {init_args: {lr: {choice: [2]}}}", "given twice"),
        ("data.steps: {choice: [1, 2]}", "cannot be searched"),
    ],
)
def test_a_mistake_in_the_space_is_named(space, message):
    Path("space.yaml").write_text(space)
    with pytest.raises(InputError, match=message):
        read_space(Path("space.yaml"))


def test_the_example_space_reads_the_same_as_windows_saves_it():
    example = ROOT / "examples" / "ppo_search_space.yaml"
    Path("saved.yaml").write_bytes(example.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert read_space(Path("saved.yaml")) == read_space(example)
    assert read_space(example)[0].values == [0.0001, 0.01]
