"""The command behind docs/papers.md."""

from pathlib import Path

import pandas as pd
import pytest

from benchmarks.papers import __main__ as papers
from benchmarks.papers import measures, records
from benchmarks.papers.experiments import EXPERIMENTS
from benchmarks.papers.variants import AsymmetricTSRL, PacedSGEE
from lightning_rl import TSRL, EnvData
from tests.helpers import fit, run_cli, tiny
from tests.test_contract import data_for

QUICK = ["--seeds", "0", "--model.compile=false", "--data.eval_episodes=1", "--out=out"]


def fit_here(words):
    """In place of `trials`, which would start a process for each run."""
    out, *options = words[words.index("--seeds") + 2 :]
    for file in map(Path, words[2 : words.index("--seeds")]):
        outcome = run_cli("fit", "-c", file, f"{out}/{file.stem}/seed_0", *options)
        assert outcome.status == 0, outcome.err


def runs_of(method, scores, task="HalfCheetah"):
    return pd.DataFrame({"task": task, "method": method, "seed": scores.keys(), "score": scores.values()})


def test_the_transfer_experiment_scores_the_episodes_after_the_switch(monkeypatch):
    pytest.importorskip("dm_control")
    monkeypatch.setattr(papers, "command_line", fit_here)
    options = "--data.steps=80 --data.num_envs=2 --data.max_episode_steps=5 --data.env_kwargs.switch_after=5"
    options += " --model.rollout_steps=20 --model.batch_size=40 --model.passes=1 --tasks Cartpole"
    papers.main(["transfer", *QUICK, *options.split()])
    row = records.read(Path("out/transfer.csv")).set_index("method").loc["DAC"]
    returns = pd.read_csv("out/cartpole/dac/seed_0/episodes.csv")["return"]
    sparse = returns[returns % 1 == 0]  # only the second task pays whole numbers
    assert (len(sparse), row["Second task"]) == (10, pytest.approx(sparse.mean(), abs=0.005))
    assert (len(row["options"]), set(row["options"]) <= set("abcd")) == (5, True)
    assert Path("out/transfer.png").is_file()


def test_a_stopped_experiment_keeps_the_curves_so_far(monkeypatch):
    def stopped(words):
        (run := Path("out/halfcheetah/no_filter/seed_0")).mkdir(parents=True)
        (run / "evaluations.csv").write_text("step,mean,std\n10,1,0\n20,3,0\n")
        (run / "summary.json").write_text('{"seed": 0, "steps": 25, "updates": 5}')
        raise SystemExit(143)

    monkeypatch.setattr(papers, "command_line", stopped)
    with pytest.raises(SystemExit, match="143"):
        papers.main(["sgee", *QUICK])
    assert records.read(Path("out/sgee.csv"))[["method", "x", "y"]].to_numpy().tolist() == [
        ["No filter", "10 20", "1.0 3.0"]
    ]


def test_too_few_episodes_are_refused():
    Path("episodes.csv").write_text("step,return,length\n5,1,5\n")
    with pytest.raises(measures.InputError, match="1 of 1,200 episodes"):
        measures.moved_goal(Path())


def test_differences_are_taken_seed_by_seed():
    plain = {seed: 100.0 * (seed + 2) for seed in range(5)}
    filtered = {seed: score - 20 for seed, score in reversed(plain.items())}
    table = records.table(pd.concat([runs_of("No filter", plain), runs_of("reference", filtered)]), EXPERIMENTS["sgee"])
    assert table.replace("\N{MINUS SIGN}", "-").endswith("| -20 (-20 to -20) |\n")


def test_new_rows_replace_all_seeds_of_their_method_and_no_others():
    records.write(pd.concat([runs_of("a", {0: 1, 1: 1}), runs_of("b", {0: 2})]), path := Path("rows.csv"))
    records.write(runs_of("a", {0: 3}), path)
    assert records.read(path)[["method", "score"]].to_numpy().tolist() == [["b", 2], ["a", 3]]


@pytest.mark.parametrize("length", [5, 40])
def test_paced_updates_do_not_depend_on_the_episodes(length):
    agent = tiny(PacedSGEE, warmup_steps=40, update_every=20, updates=2, filter_correction=False)
    fit(agent, EnvData("Pendulum-v1", steps=120, max_episode_steps=length, eval_episodes=0), "run")
    assert agent.progress.updates == 10


def test_the_asymmetric_model_lacks_only_the_terms_that_tie_its_directions():
    whole, ablated = (fit(tiny(kind), data_for(kind, "vector", "Box")).trainer for kind in (TSRL, AsymmetricTSRL))
    assert whole.callback_metrics.keys() ^ ablated.callback_metrics.keys() == {"tdm/cycle", "tdm/antisymmetry"}


def test_the_page_shows_the_stored_results():
    page = (papers.DOCS / "papers.md").read_text("utf-8")
    for path in records.STORED.glob("*.csv"):
        assert records.table(records.read(path), EXPERIMENTS[path.stem]) in page, path.stem
