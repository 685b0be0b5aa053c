import csv
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from tests.experiments.helpers import crawling, have_ended, summary, write_config
from tests.helpers import assert_same_run, run_cli


def trials(*arguments, seeds=(0, 1)):
    return run_cli("trials", "--config", write_config(), "--seeds", *seeds, "--jobs", 2, "--out", "out", *arguments)


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_trial_is_fit_with_its_seed_and_the_summary_ranks_them(alone):
    outcome = trials(seeds=(3, 1))
    assert outcome.status == 0, outcome.err
    assert_same_run("out/seed_1", alone)
    assert Path("out/seed_1/config.yaml").read_text() == (alone / "config.yaml").read_text()
    scores = {name: summary(f"out/{name}")["best"]["score"] for name in ("seed_1", "seed_3")}
    top, other = sorted(scores, key=scores.get, reverse=True)
    assert scores[top] > scores[other]
    assert summary("out")["best"][0]["checkpoint"] == f"{top}/checkpoints/best.ckpt"
    assert f"out/{top}/checkpoints/best.ckpt" in outcome.out
    rows = list(csv.DictReader(Path("out/trials.csv").read_text().splitlines()))
    assert [(row["rank"], row["trial"]) for row in rows] == [("1", top), ("2", other)]


def test_several_configs_get_a_folder_each_which_report_compares():
    outcome = trials("--config", write_config("=wide.yaml", hidden=[16]), seeds=[0])
    assert outcome.status == 0, outcome.err
    names = {row["trial"] for row in summary("out")["trials"]}
    assert names == {"small/seed_0", "=wide/seed_0"}
    assert '"\'=wide/seed_0"' in Path("out/trials.csv").read_text()
    assert run_cli("report", "out", "--window", 5).status == 0
    rows = list(csv.DictReader(Path("report/scores.csv").read_text().splitlines()))
    assert [(row["runs"], float(row["max_step"])) for row in rows] == [("1", 200)] * 2


def test_a_finished_fit_counts_as_a_trial_and_a_larger_budget_extends_it(alone):
    before = files_in(shutil.copytree(alone, "out/seed_1"))
    assert trials("--trainer.enable_progress_bar=false", seeds=[1]).status == 0
    assert files_in("out/seed_1") == before
    assert trials("--data.steps", 250, seeds=[1]).status == 0
    assert "Resuming at step 200" in Path("out/seed_1/output.log").read_text()
    assert summary("out/seed_1")["steps"] == 250


def test_other_settings_are_refused_even_for_new_seeds(alone):
    before = files_in(shutil.copytree(alone, "out/seed_1"))
    for option, value in [("model.lr", 0.5), ("data.steps", 100), ("stop_reward", 3)]:
        outcome = trials(f"--{option}={value}", seeds=[2])
        assert outcome.status == 2
        assert f"{option} was" in outcome.err
    assert files_in("out") == before
    Path("out/seed_1").rename("out/seed_0")
    assert "the seed 1, not 0" in trials().err
    assert "no trials wrote" in trials("--out", "out/seed_0").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model.gama", "0.9"], "Did you mean model.gamma?"),
        (["--data.env", "CartPol-v1"], "Did you mean CartPole-v1?"),
        (["--seeds", "1", "1"], "given twice"),
        (["--seed_everything", "1"], "give --seeds"),
        (["--config", "small.yaml"], "Two configs are called"),
        (["--trainer.devices", "2", "--trainer.accelerator", "cpu"], "one device"),
    ],
)
def test_a_mistake_is_reported_once_before_anything_is_written(arguments, message):
    outcome = trials(*arguments)
    assert (outcome.status, outcome.err.count(message)) == (2, 1)
    assert not Path("out").exists()


def test_one_failure_spares_the_others_and_a_rerun_resumes_it(alone):
    Path("break_1").touch()
    outcome = trials("--jobs", 1, seeds=(1, 0))
    assert outcome.status == 1
    assert "the valve is stuck" in outcome.err
    assert [(row["seed"], row["status"]) for row in summary("out")["trials"]] == [(0, "finished"), (1, "failed")]
    Path("break_1").unlink()
    spared = files_in("out/seed_0")
    assert trials().status == 0
    assert files_in("out/seed_0") == spared
    assert "Resuming at step 100" in Path("out/seed_1/output.log").read_text()
    assert_same_run("out/seed_1", alone)


@pytest.mark.posix
@pytest.mark.parametrize(("number", "stack"), [(signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGINT, 2)])
def test_a_signal_saves_every_running_trial_and_starts_no_other(number, stack):
    def interrupt():
        processes = crawling(2 // stack)
        for process in [psutil.Process(), *(processes if number == signal.SIGINT else [])]:  # Ctrl-C reaches them all
            process.send_signal(number)
        return processes

    Path("slow" if stack == 1 else "slow_1").touch()  # in a stack, the last to take its turn
    with ThreadPoolExecutor() as threads:
        interrupted = threads.submit(interrupt)
        outcome = trials("--data.steps", 1000, "--stack", stack, "--jobs", 2 // stack, seeds=(0, 1, 2))
    assert outcome.status == 128 + number
    assert have_ended(interrupted.result())
    assert [row["status"] for row in summary("out")["trials"]] == ["interrupted", "interrupted", "waiting"]
    saved = read_checkpoint("out/seed_1/checkpoints/last.ckpt")[SECTION]["progress"]["steps"]
    assert saved == summary("out/seed_1")["steps"] > 100
