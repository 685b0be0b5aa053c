"""`compare`, from the command line and from Python."""

import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lightning_rl
from lightning_rl import PPO, EnvData, InputError
from lightning_rl.acting.player import PlayPlan
from lightning_rl.callbacks import RunCheckpoint
from lightning_rl.experiments.policies import find_policy, play_episodes
from lightning_rl.runs.steps import finished_episodes
from tests.comparing.envs import SHOP, Rising, Shop, one, shops
from tests.comparing.test_equal_terms import RULES, succeed
from tests.helpers import fit, run_cli, tiny


@pytest.fixture(scope="module")
def _trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for folder, seed, days in [("trials/seed_0", 0, [90, 99]), ("trials/seed_1", 1, [90, 99]), ("other", 0, [50, 59])]:
        data = EnvData(SHOP, 20, eval_env_kwargs={"days": days}, eval_seed=seed, log_info=["sum(sold)"])
        fit(tiny(PPO, lr=0.05), data, root / folder, seed=seed, callbacks=[RunCheckpoint(best_by="evaluation")])
    return root


@pytest.fixture
def _runs(_trained):
    shutil.copytree(_trained, ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("_runs")
def test_runs_trials_rules_and_random_play_the_same_episodes():
    policies = ["trials/seed_1", "trials", f"{RULES}:one", f"{RULES}:Rising", "random"]
    changed = "--data.env_kwargs", "{price: 2}", "--episodes", 12, "--seed", 40
    printed = succeed("compare", *policies[:3], *changed, *policies[3:], "--out", "result").out
    assert f"12 episodes in {SHOP} with env_kwargs {{'days': [90, 99], 'price': 2}}" in printed
    assert f"{RULES}:Rising is better than {RULES}:one" in printed

    returns = pd.read_csv("result/returns.csv")
    days = np.array([Shop((90, 99)).reset(seed=40 + number)[0][0] for number in range(12)])
    assert list(returns) == policies
    assert returns[policies[2]].tolist() == (6 * days).tolist() == (returns[policies[3]] / 2).tolist()
    tested = [succeed("test", "--ckpt_path", f"trials/seed_{seed}", *changed).out for seed in (0, 1)]
    seeds = np.array([re.findall(r"return (\S+),", each) for each in tested], float)
    np.testing.assert_allclose(returns["trials/seed_1"], seeds[1], atol=0.01)
    np.testing.assert_allclose(returns["trials"], seeds.mean(axis=0), atol=0.01)

    differences = pd.read_csv("result/differences.csv").set_index(["measure", "policy", "against"]).sort_index()
    assert differences.loc["sum(sold)", policies[3], policies[2]][["verdict", "difference"]].tolist() == ["higher", 3]
    assert len(pd.read_csv("result/details.csv")) == 6 * 12
    assert "trials was trained 2 times" in Path("result/compare.html").read_text()


@pytest.mark.usefixtures("_runs")
def test_runs_that_were_evaluated_differently_need_the_env_named():
    refused = run_cli("compare", "trials", "other", "--data.env_kwargs", "{price: 2}", "--out", "result")
    assert (
        refused.status == 2 and "env_kwargs.days is [90, 99] for trials/seed_0, but [50, 59] for other" in refused.err
    )
    with pytest.raises(InputError, match="not evaluated alike"):
        lightning_rl.compare(["trials", "other"])
    settled = succeed(
        "compare", "trials", "other", "--data.env_kwargs", "{days: [1, 5]}", "--episodes", 1, "--out", "r"
    )
    assert "{'days': [1, 5]}" in settled.out and "cannot tell" in settled.out and "needs 5 episodes" in settled.out
    assert "picked as its best on some of these very episodes" in settled.out


@pytest.mark.usefixtures("_runs")
def test_methods_are_not_pooled_as_seeds():
    for name in ("a", "b"):
        shutil.copytree("trials", f"ablation/{name}")
    assert list(lightning_rl.compare(["ablation"], episodes=1).returns) == ["ablation/a", "ablation/b"]
    fit(tiny(PPO, clip=0.5), EnvData(SHOP, 10), "trials/seed_2")
    with pytest.raises(InputError, match="not seeds of one method: they differ in lr"):
        lightning_rl.compare(["trials", "random"])


@pytest.mark.usefixtures("_runs")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["other", "--out", "r"], "two policies or more"),
        (["other", "random"], "--out"),
        (["othr", "random", "--out", "r"], "Did you mean other"),
        (["random", f"{RULES}:one", "--out", "r"], "--data.env"),
        (["other", "random", "--out", "other/config.yaml"], "is a file"),
        (["other", "random", "--out", "r", "--episodes", "0"], "episodes cannot be"),
        (["other", "random", "--out", "r", "--data.env", "CartPole-v1"], "other cannot play in CartPole-v1"),
    ],
)
def test_what_cannot_be_compared_is_refused(arguments, message):
    outcome = run_cli("compare", *arguments)
    assert outcome.status == 2 and message in outcome.err
    assert not Path("r").exists()


def test_names_stay_text():
    class Tags(HTMLParser):
        seen, words = set(), ""

        def handle_starttag(self, tag, attributes):
            self.seen.add(tag)
            assert all(value.startswith("data:") for name, value in attributes if name in ("src", "href"))

        def handle_data(self, data):
            self.words += data

    names = ["=SUM(A1;B1)", '<script>alert("$x$")</script>, {{ 7 * 7 }}']
    data = EnvData(Shop, eval_scenarios=[{"day": day, "<iframe>": "=1"} for day in range(1, 7)])
    comparison = lightning_rl.compare(dict(zip(names, (one, one), strict=True)), "result", data=data)
    assert comparison.verdict(*names) == "cannot tell"
    assert list(pd.read_csv("result/returns.csv")) == [f"'{names[0]}", names[1]]
    page = Tags()
    page.feed(Path("result/compare.html").read_text(encoding="utf-8"))
    assert not page.seen & {"script", "iframe"} and "img" in page.seen
    assert f"{names[0]} and {names[1]}: cannot tell. They had the same return" in page.words


@pytest.mark.parametrize("data", [EnvData(Shop), EnvData(shops, num_envs=3, vectorized=True)])
@pytest.mark.parametrize("policy", ["random", Rising])
def test_the_episode_that_is_drawn_is_the_one_that_was_scored(data, policy):
    agent = find_policy(policy)
    scored = play_episodes(agent, data, 7, 11)
    for only in (0, 4, 6):
        steps = agent.evaluator.play(data.evaluation_envs(7), PlayPlan(7, 11, wants_observations=True, only=only))
        assert finished_episodes(steps) == [scored[only]]
