import csv
import shutil
import sys
from pathlib import Path

from tests import test_manual
from tests.helpers import ROOT

PAGE = ROOT / "docs/ablation.md"


def test_the_guide_ends_in_a_figure_and_a_table_that_show_the_subclass(monkeypatch):
    example = Path(shutil.copy(ROOT / "examples/diverse_dac.py", "."))
    assert f"```py\n{example.read_text()}```" in PAGE.read_text()
    monkeypatch.delitem(sys.modules, "diverse_dac", raising=False)
    short = ["--data.steps", 1024, "--model.rollout_steps", 16, "--data.eval_episodes", 0, "--seeds", 0]
    monkeypatch.setitem(test_manual.SHORTER, "trials", short)
    test_manual.test_a_page_runs(PAGE)

    assert Path("paper/lightning_rl_FourRooms-v0_curves.pdf").read_bytes().startswith(b"%PDF")
    rows = csv.DictReader(Path("paper/scores.csv").read_text().splitlines())
    divergence = {row["method"]: float(row["iqm"]) for row in rows}
    # With one seed, a subclass whose loss was never called would repeat DAC exactly.
    assert divergence["With diversity"] > divergence["DAC"]
    assert divergence["With both"] > divergence["With penalty"]
    table = Path("paper/lightning_rl_FourRooms-v0_scores.tex").read_text()
    assert all(f"\n{method} & 1 & " in table for method in divergence)
