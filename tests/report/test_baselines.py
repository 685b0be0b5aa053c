from pathlib import Path

import pytest

from lightning_rl import EnvData
from lightning_rl.experiments.report import build
from lightning_rl.utils.errors import InputError
from tests.experiments.rules import DAILY, Middle
from tests.helpers import fit, tiny
from tests.report.folders import report, write_run

RULE = "tests.experiments.rules:middle"


def train(folder, seed=0, **data):
    """An agent that acts as the rule does."""
    return fit(tiny(Middle), EnvData(DAILY, 10, eval_episodes=2, **data), folder, seed=seed)


def test_a_rule_is_drawn_on_the_runs_own_evaluation_episodes(capsys):
    agents = [train(f"runs/{seed}", seed, eval_env_kwargs={"bonus": 10}) for seed in (1, 2)]
    first, second = (agent.progress.evaluations[-1].mean for agent in agents)
    assert first != second
    tables = report(Path("out"), "runs", "random", "--policy", RULE, "--label", RULE, "Our rule")
    means = {row["method"]: float(row["mean"]) for row in tables["scores"]}
    assert means["Our rule"] == pytest.approx((first + second) / 2) == means["Middle"] != means["random"]
    assert all("Our rule" in Path(f"out/Daily-v0_{name}").read_text() for name in ("curves.svg", "scores.tex"))
    assert "Note" not in capsys.readouterr().out


def test_methods_that_are_evaluated_in_different_envs_get_a_line_each(monkeypatch):
    for name in ("plot_curves", "plot_scores"):
        monkeypatch.setattr(build, name, lambda *_: {"png": b""})
    for bonus in (1, 2):
        train(f"runs/{bonus}", env_kwargs={"bonus": bonus})
    means = {row["method"]: row["mean"] for row in report(Path("out"), "runs", RULE)["scores"]}
    for method in ("Middle (env_kwargs.bonus=1)", "Middle (env_kwargs.bonus=2)"):
        assert float(means[f"{RULE}, as for {method}"]) == pytest.approx(float(means[method]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--policy", f"{RULE}e"], "Did you mean middle?"),
        (["run", RULE, "--metric", "loss/actor"], "has no loss/actor"),
        (["run", RULE], "cannot play the episodes of run"),
        (["run", "--policy", "run"], "without --policy"),
        (["random"], "Name some runs too"),
    ],
)
def test_a_policy_that_cannot_be_drawn_is_refused(arguments, message):
    write_run(Path("run"), evaluations=[1])
    with pytest.raises(InputError, match=message):
        report(Path("out"), *arguments)
    assert not Path("out").exists()
