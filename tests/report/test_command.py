import html
import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from lightning_rl.utils.errors import InputError
from tests.report.folders import column, report, write_run


def test_a_whole_report(tmp_path, capsys):
    runs, out = tmp_path / "runs", tmp_path / "out"
    for seed, score in enumerate([1, 2, 3, 4, 100]):
        write_run(runs / f"ppo/seed_{seed}", [score] * 50, seed=seed)
    write_run(runs / "trpo", [3.5] * 50, algorithm="lightning_rl.TRPO", status=None)
    write_run(runs / "bc", [], evaluations=[-7], algorithm="lightning_rl.BC", dataset="expert.hdf5")
    tables = report(out, runs)

    assert [(row["method"], row["metric"], row["iqm"], row["note"]) for row in tables["scores"]] == [
        ("TRPO", "training", "3.5", "too few seeds for an interval"),
        ("PPO", "training", "3.0", ""),
        ("BC", "evaluation", "-7.0", "too few seeds for an interval"),
    ]
    assert 1 <= float(tables["scores"][1]["low"]) < 3 < float(tables["scores"][1]["high"]) <= 100
    assert [(row["method"], row["against"], row["probability"]) for row in tables["comparisons"]] == [
        ("TRPO", "PPO", "0.6")
    ]
    assert column(tables["runs"], "status") == ["running"] + ["finished"] * 6
    assert {row["mean"] for row in tables["curves"] if row["method"] == "PPO"} == {"22.0"}
    assert {path.name for path in out.glob("*_curves.png")} == {
        "CartPole-v1_curves.png",
        "CartPole-v1_expert_curves.png",
    }

    page, printed = (out / "index.html").read_text("utf-8"), capsys.readouterr().out
    assert len(re.findall('src="data:image/png', page)) == 4
    assert not re.search('(src|href)="(?!data:|#)', page)
    assert re.search(r"TRPO +1 +3\.5 +too few seeds", printed)
    assert "Too few seeds for an interval" in page
    assert "1 of 1 runs scored at an early step" in printed


@pytest.mark.parametrize("style", ["band", "lines"])
def test_names_stay_text(tmp_path, monkeypatch, capsys, style):
    env, algorithm = "=1+1</title><script>alert(1)</script>\x1b[2J", r"_$\nosuchcommand$"
    write_run(tmp_path / "run", env=env, algorithm=algorithm)
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: (figures.append(self), save(self, *a, **k)))
    tables = report(tmp_path / "out", tmp_path / "run", "--style", style)

    shown = env.replace("\x1b", r"\x1b")
    assert column(tables["scores"], "env") == [f"'{shown}"]
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert "<script" not in page
    assert shown in html.unescape(page)
    assert shown in capsys.readouterr().out
    assert figures[0].axes[0].get_legend().get_texts()[0].get_text() == f"{algorithm}, 1 run"


def test_only_an_unchanged_earlier_report_is_replaced(tmp_path):
    first, second, out = write_run(tmp_path / "a"), write_run(tmp_path / "b", env="Other-v0"), tmp_path / "out"
    out.mkdir()
    (out / "mine.png").write_text("mine")
    report(out, first)
    (out / "CartPole-v1_scores.png").write_text("retouched")
    assert column(report(out, second)["scores"], "env") == ["Other-v0"]
    kept = {"mine.png", "CartPole-v1_scores.png", "Other-v0_curves.png", "Other-v0_scores.png"}
    assert {path.name for path in out.glob("*.png")} == kept

    (out / "scores.csv").write_text("my remarks")
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(InputError, match=r"holds scores\.csv"):
        report(out, second)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["runs/pop"], "does not exist. Did you mean runs.ppo"),
        (["runs/ppo", "empty"], "No runs in empty"),
        (["runs/ppo/config.yaml"], "Pass the run's folder"),
        (["runs", "--window", "0"], "--window must be at least 1"),
        (["runs", "--max_steps", "5e0"], "no episodes up to step 5"),
        (["runs", "--metric", "evaluation"], "no evaluations"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_run(Path("runs/ppo"))
    Path("empty").mkdir()
    with pytest.raises(InputError, match=message):
        report(Path("out"), *arguments)
    assert not Path("out").exists()


def test_heavy_packages_stay_unloaded():
    code = """
import sys
import lightning_rl.cli.report, lightning_rl.experiments.report.statistics
assert not {"pandas", "matplotlib"} & set(sys.modules)
import lightning_rl.experiments.report.build
assert not {"torch", "lightning"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
