"""The stored figures, the page that shows them, and the commands that renew them."""

import shutil
import statistics
from pathlib import Path

import pytest

from benchmarks.__main__ import main, subjects
from benchmarks.results import records, tables
from benchmarks.shared import rows
from benchmarks.shared.trained import task_of
from benchmarks.speed.cases import CASES
from benchmarks.speed.ours import _make_agent
from lightning_rl import EnvData, InputError
from tests.helpers import run_cli


@pytest.fixture
def copies(monkeypatch, tmp_path):
    """Of the page and its data."""
    monkeypatch.setattr(records, "DATA", shutil.copytree(records.DATA, tmp_path / "data"))
    monkeypatch.setattr(tables, "PAGE", shutil.copy(tables.PAGE, tmp_path / "page.md"))
    for name in rows.ONE_THREAD:
        monkeypatch.setenv(name, "1")


@pytest.fixture
def measured(copies, monkeypatch):
    """The names of the made-up rows that were measured, in order."""
    names = []

    def row(name, seconds):
        def measure(folder, options):
            assert not folder.exists()
            folder.mkdir()
            if name == "broken":
                raise InputError("it lacks a package")
            names.append(name)
            return {"Checks passed": 700 + len(names)}

        return rows.Row("faults", seconds, measure)

    costs = {"dear": 600, "cheap": 1, "broken": 2, "middling": 30, "very_long": 1000}
    known = {f"faults:{name}": row(name, seconds) for name, seconds in costs.items()}
    monkeypatch.setattr(rows, "of", lambda subject: known if subject == "faults" else {})
    return names


def stored(name):
    return [record for record in records.read_all() if records.name_of(record) == name]


def test_the_page_shows_the_stored_figures():
    assert tables.PAGE.read_text("utf-8") == tables.page_from_data(), "Run `python -m benchmarks results write`."
    page = tables.PAGE.read_text("utf-8")
    assert [name for name in tables.TABLES if f"<!--{name}-->\n\n" not in page] == []


def test_every_stored_figure_can_be_measured_again():
    known = {name: row.table for subject in rows.SUBJECTS for name, row in rows.of(subject).items()}
    assert [each["row"] for each in records.read_all() if known.get(records.name_of(each)) != each["table"]] == []
    assert set(known.values()) - {None} == set(tables.TABLES)
    assert set(rows.SUBJECTS) < set(subjects())


def test_due_rows_are_measured_once_and_cheapest_first_and_a_failure_stops_no_other(measured):
    with pytest.raises(SystemExit, match=r"Not measured: faults:broken$"):
        main(["results", "measure", "--minutes=1"])
    assert measured == ["cheap", "middling"]
    main(["results", "measure", "faults:[cdmv]*"])
    assert measured[2:] == ["dear"]
    main(["results", "measure", "faults:very_long"])
    main(["results", "measure", "faults:cheap", "--processor=another"])
    assert measured[3:] == ["very_long", "cheap"]
    assert "`cheap` | 705\n" in tables.PAGE.read_text("utf-8")
    assert len(stored("faults:cheap")) == 1


def test_an_outdated_figure_is_marked_until_it_is_measured_again(measured):
    main(["results", "measure", "faults:cheap"])
    main(["results", "outdate", "faults:ch*"])
    assert "`cheap`† | 701\n" in tables.PAGE.read_text("utf-8")
    main(["results", "measure", "faults:cheap"])
    assert "`cheap` | 702\n" in tables.PAGE.read_text("utf-8")
    with pytest.raises(SystemExit, match="No row is named 'faults:cheep'"):
        main(["results", "outdate", "faults:cheep"])


def test_a_figure_from_another_machine_is_merged_from_its_file(measured):
    for _ in range(2):
        main(["results", "measure", "faults:cheap", "--store=far.jsonl"])
    assert (measured, stored("faults:cheap")) == (["cheap"], [])
    main(["results", "merge", "far.jsonl"])
    assert "`cheap` | 701\n" in tables.PAGE.read_text("utf-8")
    Path("other.jsonl").write_text('{"row": 1}')
    with pytest.raises(SystemExit, match="is not a file that --store wrote"):
        main(["results", "merge", "other.jsonl"])


def test_a_rate_stays_beside_those_of_other_processors_unless_it_is_outdated(copies):
    rate = {"subject": "speed", "row": "new", "table": "speed"}
    for processor, device, is_current in (
        *(("old", "cpu", False), ("old GPU", "cuda", False)),
        *(("one", "cpu", True), ("two", "cpu", True), ("two", "cpu", True)),
    ):
        records.store(rate | {"processor": processor, "device": device, "current": is_current})
    assert [record["processor"] for record in stored("speed:new")] == ["old GPU", "one", "two"]


@pytest.mark.parametrize(("is_current", "seconds"), [(True, 10), (False, None)])
def test_a_score_from_another_processor_keeps_the_usual_ones_time_unless_that_is_outdated(copies, is_current, seconds):
    score = {"subject": "scores", "row": "new", "table": "small", "current": True, "measures": {}}
    records.store(score | {"processor": records.USUAL_PROCESSOR, "seconds": 10, "current": is_current})
    records.store(far := score | {"processor": "another", "seconds": 20})
    assert stored("scores:new") == [far | {"seconds": seconds}]
    records.store(far, Path("far.jsonl"))
    assert records.read(Path("far.jsonl")) == [far]


def test_a_changed_config_outdates_its_figure_and_a_comment_does_not(tmp_path):
    (config := tmp_path / "config.yaml").write_text("lr: 1")
    record = {"current": True, "configs": {str(config): records.digest(str(config))}}
    for text, is_current in (("lr: 1  # why", True), ("lr: 2", False)):
        config.write_text(text)
        assert records.is_current(record) == is_current


def test_a_score_is_the_median_of_what_test_prints_and_other_settings_are_not_stored(copies, capsys):
    before = records.read_all()
    changes = ["--data.steps=200", "--data.eval_every=50", "--data.eval_episodes=1", "--best_by=evaluation"]
    changes += ["--model.warmup_steps=40", "--model.update_every=20", "--model.updates=5"]
    main(["scores", "dqn/cartpole", "--out=out", *changes])
    _, steps, *cells, _ = capsys.readouterr().out.splitlines()[2].split(" | ")
    means = {}
    for checkpoint in ("last", "best"):
        files = Path("out").rglob(f"{checkpoint}.ckpt")
        printed = [run_cli("test", "--ckpt_path", file, "--episodes", 20).out for file in files]
        means[checkpoint] = sorted(float(text.partition("mean return ")[2].split()[0]) for text in printed)
    assert means["last"] != means["best"]
    low, middle, high = means["last"]
    shown = [float(word.strip("()")) for word in " ".join(cells).split() if word != "to"]
    assert shown == pytest.approx([middle, low, high, statistics.median(means["best"])], rel=0.01)
    assert (steps, records.read_all()) == ("0.2k", before)


def test_a_score_is_of_the_runs_task_on_fresh_episodes_and_with_the_envs_own_limit():
    task = {"wrappers": [{"MaxAndSkipObservation": {"skip": 2}}], "action_masks": True, "num_envs": 3}
    only_training = {"max_episode_steps": 5, "eval_seed": 1, "eval_scenarios": [{}], "dataset": "gone.npz"}
    assert task_of(EnvData("CartPole-v1", **task, **only_training).settings).settings == (
        EnvData("CartPole-v1", **task).settings
    )
    assert task_of(EnvData("CliffWalking-v1", max_episode_steps=5).settings).max_episode_steps == 5  # it has none


@pytest.mark.parametrize("name", CASES)
def test_the_agent_of_every_speed_case_takes_its_settings(name):
    agent = _make_agent("eager", CASES[name])
    assert (type(agent).__name__, agent.batch_size) == (CASES[name].algorithm, CASES[name].batch_size)
