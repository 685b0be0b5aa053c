import json

import numpy as np
import pytest

from lightning_rl.experiments.report.curves import task_curves
from lightning_rl.experiments.report.grouping import group_runs
from lightning_rl.experiments.report.runs import find_runs
from tests.report.folders import write_run


def curves(folder, metric="auto", window=1, max_steps=None):
    notes = []
    (task,) = group_runs(find_runs([folder], None, notes), notes)
    (method,) = task_curves(task, metric, window, max_steps, notes).methods
    return method, " ".join(notes)


def test_trials_align_by_step_and_a_short_one_is_not_padded(tmp_path):
    write_run(tmp_path / "long", [0, 10, 20, 30, 40, 50])
    short = write_run(tmp_path / "short", seed=1, status="failed")
    (short / "episodes.csv").write_text("step,return,length\n5,100,5\n25,140,20\n")
    method, _ = curves(tmp_path)
    assert method.band.loc[15].tolist() == pytest.approx([(5 + 120) / 2, 115 / 2**0.5, 2])
    assert method.band.loc[26, ["mean", "runs"]].tolist() == [16, 1]
    assert method.lines[1].dropna().index[[0, -1]].tolist() == [5, 25]
    assert [trial.run.path for trial in method.stopped] == [short]


def test_ending_one_episode_apart_is_not_an_early_stop(tmp_path):
    write_run(tmp_path / "a", [0] * 100)
    write_run(tmp_path / "b", [10] * 99, seed=1)
    method, _ = curves(tmp_path)
    assert not method.stopped
    assert set(method.band["mean"]) == {5}


def test_the_score_is_the_last_window_before_the_limit(tmp_path):
    write_run(tmp_path / "run", range(100), status="interrupted", evaluations=[9, 7])
    assert curves(tmp_path, window=50)[0].scores == [74.5]
    assert curves(tmp_path, "evaluation", window=50)[0].scores == [7]
    limited, _ = curves(tmp_path, window=50, max_steps=605)
    assert (limited.scores, limited.stopped, limited.band.index[-1]) == ([34.5], [], 600)


def test_what_is_left_out_is_said(tmp_path):
    write_run(tmp_path / "a", [1, "nan", 3, "inf"])
    write_run(tmp_path / "b", [], seed=1, status="failed")
    method, notes = curves(tmp_path, window=50)
    assert method.scores == [2]
    for phrase in ["left out 2 of 4 episodes", "only 2 of 50 episodes", "no episodes (status: failed)"]:
        assert phrase in notes


def test_a_table_that_thins_out_gives_the_curve_of_the_whole_one(tmp_path):
    """On batched envs many episodes end at one step, and of the later ones only a sample gets a row."""
    steps = 64 * (np.arange(40_000) // 8 + 1)
    rows = np.column_stack([steps, steps / steps[-1] * 100, np.full(len(steps), 8)])
    for seed in range(3):
        chance = 4_000 / np.arange(1, len(rows) + 1)
        kept = rows[np.random.default_rng(seed).random(len(rows)) < chance]
        run = write_run(tmp_path / str(seed), seed=seed)
        np.savetxt(run / "episodes.csv", kept, fmt="%d,%.6f,%d", header="step,return,length", comments="")
        (run / "summary.json").write_text(json.dumps({"status": "finished", "steps": int(steps[-1])}))
    method, notes = curves(tmp_path, window=50)
    assert (method.stopped, notes) == ([], "")
    assert method.band.index[-1] == pytest.approx(steps[-1], rel=0.002)
    assert set(method.band["runs"]) == {3}
    # The last 50 rows span 500 episodes, so their mean lags by 250, in which the return rises by 0.6.
    assert method.band["mean"].to_numpy() == pytest.approx(method.band.index / steps[-1] * 100, abs=1)
    assert method.scores == pytest.approx([99.4] * 3, abs=0.3)
