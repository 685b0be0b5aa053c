"""Examples learn what they say that they do."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from examples.a2c import A2C
from lightning_rl import EnvData, load
from tests.helpers import ROOT, fit, run_cli
from tests.test_learning import miss


def test_a2c_learns_and_loads():
    data = EnvData("Target-v0", steps=6000, num_envs=8, env_kwargs={"discrete": True}, eval_episodes=0)
    fit(A2C(lr=3e-3), data, "run")
    assert miss(load("run"), discrete=True) < 0.1


@pytest.fixture
def _in_their_folder(monkeypatch, tmp_path, png_only):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)


def run(*commands):
    for command in commands:
        outcome = run_cli(*command.split())
        assert outcome.status == 0, outcome.err


@pytest.mark.usefixtures("_in_their_folder")
def test_the_workshop_trains_and_its_rule_with_memory_is_the_better_one():
    run(
        "fit --config workshop.yaml --data.steps 60 --data.num_envs 2 --data.eval_episodes 0 --out runs/workshop",
        "compare runs/workshop workshop:first_free workshop:FastestKnown --episodes 10 --out comparison",
    )
    assert pd.read_csv("comparison/returns.csv").mean().filter(like="workshop").idxmax() == "workshop:FastestKnown"


@pytest.mark.usefixtures("_in_their_folder")
def test_the_batterys_agent_beats_its_rule():
    run(
        "fit --config battery.yaml --out runs/battery",
        "compare runs/battery battery:price_rule random --config battery_test_days.yaml --out comparison",
    )
    page = Path("comparison/compare.html").read_text(encoding="utf-8")
    assert "<h1>runs/battery is better than battery:price_rule and random.</h1>" in page
    assert "very episodes" not in page
    means = pd.read_csv("comparison/returns.csv").mean()
    assert means["runs/battery"] > 1.1 * means["battery:price_rule"] > 1
