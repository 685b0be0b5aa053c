import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from lightning_rl import PPO, EnvData, compare, load
from lightning_rl.experiments.report.settings import flatten_settings
from lightning_rl.experiments.trials.ranking import describe_ranking, require_limits_kept, write_ranking
from lightning_rl.experiments.tuning.search import Search
from lightning_rl.utils.errors import RunError
from tests.helpers import AtStep, fit, run_cli, tiny
from tests.limits import envs
from tests.limits.envs import THROTTLE

LIMITED = ("--data.env", THROTTLE, "--data.cost_limits", "{fuel: 0.6}")


def scripted(folder, *speeds):
    """A run whose evaluations meet these constant policies in turn. 0.3 is at the limit."""

    def setting(speed):
        def set_speed(agent):
            last = agent.actor[-1]
            torch.nn.init.zeros_(last.weight)
            torch.nn.init.constant_(last.bias, 2 * speed - 1)

        return set_speed

    steps = [AtStep(10 * number, setting(speed)) for number, speed in enumerate(speeds, 1)]
    data = EnvData(THROTTLE, 10 * len(speeds), cost_limits={"fuel": 0.6}, eval_every=10)
    return fit(tiny(PPO, compile=False, passes=1), data, folder, callbacks=steps)


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    out = tmp_path_factory.mktemp("trials")
    scripted(out / "seed_0", 0.9, 0.5, 0.7)
    scripted(out / "seed_1", 0.9, 0.1, 0.2, 0.3, 0.9)
    return out


def test_the_best_is_the_highest_within_the_limit_or_else_the_nearest(trials):
    assert [load(trials / name).progress.steps for name in ("seed_0", "seed_1")] == [20, 30]


def test_fit_fails_if_no_policy_kept_the_limit_and_keeps_the_run():
    options = ("--model", "PPO", "--model.rollout_steps", 20, "--data.steps", 20, "--data.env_kwargs", "{idle: 1}")
    outcome = run_cli("fit", *LIMITED, *options, "--out", "run")
    assert outcome.status == 1
    assert "No policy kept cost_limits" in outcome.err
    assert json.loads(Path("run/summary.json").read_text())["status"] == "finished"


def test_test_plays_until_it_can_tell_and_fails_over_the_limit(trials):
    near = run_cli("test", *LIMITED, "--policy", "tests.limits.envs:near")
    assert near.status == 0
    assert int(near.out.split(" episodes: within its limit of 0.6")[0].rpartition(" ")[2].replace(",", "")) > 100
    over = run_cli("test", "--ckpt_path", trials / "seed_0")
    assert (over.status, "in 10 episodes: over its limit of 0.6" in over.out) == (1, True)
    assert "No policy of its run kept the cost limits" in over.err
    wrong = run_cli("test", "--ckpt_path", trials / "seed_0", "--data.cost_limits", "{oil: 1}")
    assert (wrong.status, "the keys fuel, miles" in wrong.err) == (2, True)


def test_compare_ranks_a_policy_over_the_limit_last_whatever_its_return():
    data = EnvData(THROTTLE, cost_limits={"fuel/miles": 0.15})
    found = compare({"fast": envs.fast, "slow": envs.slow}, data=data)
    assert (found.ranking, found.verdict("fast", "slow"), len(found.episodes)) == (["slow", "fast"], "worse", 30)
    assert found.costs["slow"][0].low < 0.1 < found.costs["slow"][0].high
    found = compare({"slow": envs.slow, "near": envs.near}, data=data)
    assert (found.ranking[0], found.costs["near"][0].verdict, len(found.episodes)) == ("near", "within", 2000)


def test_compare_takes_the_limit_from_a_run_and_fails_if_none_keeps_it(trials):
    outcome = run_cli("compare", trials / "seed_0", "tests.limits.envs:fast", "--out", "out")
    assert outcome.status == 1
    page = Path("out/compare.html").read_text(encoding="utf-8")
    assert "<h1>No policy keeps the cost limits.</h1>" in page
    assert "Return against cost" in page
    assert pd.read_csv("out/limits.csv").verdict.tolist() == ["over", "over"]


def test_trials_rank_by_the_limit_first(trials):
    shutil.copytree(trials, out := Path("trials"))
    rows = write_ranking(out, ["seed_0", "seed_1"], {})
    assert [(row["trial"], row["limits"]) for row in rows] == [("seed_1", "within"), ("seed_0", "over")]
    assert rows[0]["score"] < rows[1]["score"]
    require_limits_kept(rows)
    rows = write_ranking(out, ["seed_0"], {})
    assert "Nearest to the limits" in describe_ranking(out, rows)
    with pytest.raises(RunError, match="No trial kept"):
        require_limits_kept(rows)


def test_tune_ranks_by_the_limit_first_and_scores_the_checked_policy(trials):
    config = {"data": {"init_args": {"cost_limits": {"fuel": 0.6}, "eval_every": 10, "steps": 50}}}
    method = SimpleNamespace(config=config, budget=50, flatten_stored=flatten_settings, require_same_as=bool)
    search = Search(lambda _: method, [], Path(), startup_trials=1, prune_after=0)
    summaries = [json.loads((trials / f"seed_{number}/summary.json").read_text()) for number in range(2)]
    for number, summary in enumerate(summaries):
        Path(f"search/trial_{number}").mkdir(parents=True)
        finished = summary | {"seed": 1_000_000 + number, "budget": 50}
        Path(f"search/trial_{number}/summary.json").write_text(json.dumps(finished))
    search.run(2, SimpleNamespace(jobs=1), {})
    assert [(row["limits"], row["score"]) for row in search.rows()] == [
        (verdict, summaries[number]["best"]["score"]) for verdict, number in (("within", 1), ("over", 0))
    ]


def test_a_report_shows_each_runs_cost_beside_its_limit(trials):
    outcome = run_cli("report", trials, "--out", "out", "--width", 3)
    assert "no policy kept the cost limits" in outcome.out
    assert pd.read_csv("out/limits.csv").verdict.tolist() == ["within", "over"]
    assert Path("out/Throttle_costs.png").is_file()
