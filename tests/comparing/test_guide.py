"""The guide "Beat a rule", at its full budget."""

import inspect
import pkgutil
import shutil
from pathlib import Path

import pandas as pd

from tests import test_manual
from tests.helpers import ROOT


def test_the_agent_beats_the_rule_and_is_exported(monkeypatch, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(test_manual, "SHORTER", {})
    test_manual.test_a_page_runs(ROOT / "docs/beat-a-rule.md")

    assert inspect.getsource(pkgutil.resolve_name("battery:price_rule")) in (ROOT / "docs/beat-a-rule.md").read_text()
    page = Path("comparison/compare.html").read_text(encoding="utf-8")
    assert "<h1>runs/battery is better than battery:price_rule and random.</h1>" in page
    assert "very episodes" not in page
    means = pd.read_csv("comparison/returns.csv").mean()
    assert means["runs/battery"] > 1.1 * means["battery:price_rule"] > 1
    assert len(pd.read_csv("trace.csv")) == 30 * 24
    assert Path("battery.onnx").is_file()
