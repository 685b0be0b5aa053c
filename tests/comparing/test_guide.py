"""The guide "Rules and limits": the battery at its full budget, and the inventory at a small one."""

import inspect
import pkgutil
import shlex
import shutil
from pathlib import Path

import pandas as pd

from tests.helpers import ROOT, run_cli
from tests.test_manual import BLOCK

SHORTER = {
    "fit": ["--data.steps", 3000, "--data.eval_every", 3000, "--data.eval_episodes", 20],
    "compare": ["--episodes", 20],
}


def test_the_guide_runs_and_its_agent_beats_the_batterys_rule(monkeypatch, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    guide = (ROOT / "docs/beat-a-rule.md").read_text()
    for line in (line for _, block in BLOCK.findall(guide) for line in block.replace("\\\n", "").splitlines()):
        _, command, *arguments = shlex.split(line)
        outcome = run_cli(command, *arguments, *([] if "battery" in line else SHORTER.get(command, [])))
        assert outcome.status == 0, outcome.err

    assert inspect.getsource(pkgutil.resolve_name("inventory:capped_rule")) in guide
    assert set(pd.read_csv("comparison/limits.csv").policy) == {"runs/inventory", "inventory:capped_rule"}
    assert len(pd.read_csv("trace.csv")) == 3 * 52
    assert Path("inventory.onnx").is_file()

    page = Path("battery_comparison/compare.html").read_text(encoding="utf-8")
    assert "<h1>runs/battery is better than battery:price_rule and random.</h1>" in page
    assert "very episodes" not in page
    means = pd.read_csv("battery_comparison/returns.csv").mean()
    assert means["runs/battery"] > 1.1 * means["battery:price_rule"] > 1
