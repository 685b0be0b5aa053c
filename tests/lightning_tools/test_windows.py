"""Windows, imitated: a file that another program has open can be read, but neither written nor replaced."""

import os
import sys
from pathlib import Path

import pytest
from lightning.pytorch.loggers import CSVLogger

from lightning_rl import RunError
from lightning_rl.callbacks import RunCheckpoint
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.utils.files import replacing
from lightning_rl.utils.messages import quoted
from tests.helpers import assert_same_run, fit
from tests.lightning_tools.runs import At, agent, copied_at, data, steps_of

TABLES = {"episodes.csv", "evaluations.csv", "summary.json", "metrics.csv"}


@pytest.fixture
def in_excel(monkeypatch):
    """The names of the files that are open."""
    names, open_file, replace = set(), Path.open, os.replace

    def refuse(path):
        if Path(path).name in names:
            raise PermissionError(13, "Permission denied", str(path))

    def guarded_open(path, mode="r", *arguments, **options):
        if "r" not in mode:
            refuse(path)
        return open_file(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", guarded_open)
    monkeypatch.setattr(os, "replace", lambda source, target: refuse(target) or replace(source, target))
    return names


def run(folder, *callbacks, **options):
    options |= {"logger": CSVLogger(folder, "", ""), "callbacks": [RunCheckpoint(every=140), *callbacks]}
    return fit(agent(), data(170, max_episode_steps=1, eval_every=50), folder, **options)


def test_tables_that_are_open_lose_no_row_even_across_a_kill(in_excel):
    def assert_whole(folder):
        assert_same_run("whole", folder)
        assert steps_of(f"{folder}/metrics.csv", "loss/actor") == list(range(10, 171, 10))
        assert not list(Path(folder).glob("*.pending"))

    run("whole")
    with pytest.warns(UserWarning, match="is open in another program"):
        run("run", At(20, lambda: in_excel.update(TABLES)), copied_at(160, "run", "killed"), At(170, in_excel.clear))
    assert_whole("run")

    in_excel.update(TABLES)
    with pytest.warns(UserWarning, match=r"\.pending takes its place"):
        run("killed", ckpt_path="last")
    assert Path("killed/episodes.csv.pending").read_text() == Path("whole/episodes.csv").read_text()
    assert read_summary(Path("killed"))["status"] == "finished"
    in_excel.clear()
    run("killed", ckpt_path="last")
    assert_whole("killed")


def test_a_checkpoint_waits_for_a_reader_and_then_names_the_cause(in_excel, monkeypatch):
    path = Path("last.ckpt")
    path.write_bytes(b"old")
    in_excel.add(path.name)
    with pytest.raises(RunError, match="open in another program"), replacing(path, patience=0) as file:
        file.write(b"new")
    assert [each.read_bytes() for each in Path().iterdir()] == [b"old"]
    monkeypatch.setattr("time.sleep", lambda seconds: in_excel.clear())
    with replacing(path) as file:
        file.write(b"new")
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        (r"C:\runs\ppo-1", r"C:\runs\ppo-1"),
        ("my runs\\", '"my runs\\\\"'),
        ("R&D", '"R&D"'),
        ("it's", '"it\'s"'),
        ('{"a": 1}', '"{""a"": 1}"'),
        ("%TEMP%", '""^%"TEMP"^%""'),
        ("", '""'),
    ],
)
def test_a_word_is_quoted_for_cmd(monkeypatch, word, shown):
    monkeypatch.setattr(sys, "platform", "win32")
    assert quoted(word) == shown
    assert RunPaths("a b").resume_command == 'lightning-rl fit --resume "a b"'
