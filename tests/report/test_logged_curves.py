import pytest

from lightning_rl.experiments.report.logs import read_scalars
from lightning_rl.utils.errors import InputError
from tests.report.folders import column, log_scalars, report, write_run
from tests.report.test_curves import curves


def test_any_logged_curve_is_drawn_and_scored(tmp_path, capsys):
    for seed, last in enumerate([4, 8]):
        run = write_run(tmp_path / f"runs/{seed}", seed=seed)
        log_scalars(run, "options/steps_per_termination", {10: 1, 20: 2, 30: last})
        log_scalars(run, "options/steps_per_termination_too", {10: 99, 40: 99})
    write_run(tmp_path / "runs/silent", algorithm="lightning_rl.TRPO")
    tables = report(tmp_path / "out", tmp_path / "runs", "--metric", "options/duration")
    assert [(row["metric"], row["iqm"]) for row in tables["scores"]] == [("options/duration", "6.0")]
    assert column(tables["curves"], "mean")[::10] == ["1.0", "2.0", "6.0"]
    assert "silent: it has no points of options/duration" in capsys.readouterr().out
    assert curves(tmp_path / "runs", "options/steps_per_termination", window=2)[0].scores == [3, 5]


def test_a_wrong_name_lists_the_right_ones(tmp_path):
    log_scalars(write_run(tmp_path / "run"), "loss/critic", {1: 1})
    with pytest.raises(InputError, match=r"Did you mean loss/critic\? .* training, evaluation, loss/critic\.$"):
        report(tmp_path / "out", tmp_path / "run", "--metric", "loss/critc")
    assert not (tmp_path / "out").exists()


def test_a_resumed_run_has_each_step_once(tmp_path):
    log_scalars(tmp_path, "pretraining", {100: 7, 900: 7})
    log_scalars(tmp_path, "loss", {10: 0, 20: 0})  # killed before its first checkpoint
    log_scalars(tmp_path, "loss", {10: 1, 20: 1, 30: 1, 40: 1})  # killed after a checkpoint at 20
    log_scalars(tmp_path, "loss", {35: 2, 50: 2}, resumed_at=20)
    assert read_scalars(tmp_path)["loss"].tolist() == [[10, 1], [20, 1], [35, 2], [50, 2]]
    assert read_scalars(tmp_path)["pretraining"].tolist() == [[100, 7], [900, 7]]


def test_a_csv_loggers_table_serves_as_well(tmp_path):
    (tmp_path / "metrics.csv").write_text("eval/return,loss,step\r\n,1.5,10\r\n3,,10\r\n,2.5,20\r\n,3.5,3")
    assert read_scalars(tmp_path)["loss"].tolist() == [[10, 1.5], [20, 2.5]]
    assert set(read_scalars(tmp_path)) == {"eval/return", "loss"}


def test_a_file_cut_at_any_byte_never_gives_a_wrong_point(tmp_path):
    log_scalars(tmp_path, "loss", {1: 5, 2: 6})
    [path] = tmp_path.glob("events.*")
    data, lengths = path.read_bytes(), set()
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        points = [list(point) for point in read_scalars(tmp_path).get("loss", ())]
        assert points == [[1, 5], [2, 6]][: len(points)]
        lengths.add(len(points))
    assert lengths == {0, 1, 2}


@pytest.mark.parametrize("held_out", [{"eval_env_kwargs": {"days": [90, 120]}}, {"eval_scenarios": [{"day": 90}]}])
def test_training_return_of_runs_that_hold_data_out_comes_with_a_note(tmp_path, held_out):
    write_run(tmp_path / "run", evaluations=[1], **held_out)
    assert f"held out with data.{next(iter(held_out))}" in curves(tmp_path)[1]
    assert not curves(tmp_path, "evaluation")[1]
