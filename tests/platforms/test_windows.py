"""Windows is imitated: a clone without symlinks, output in cp1252, and no fork or POSIX signals."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lightning_rl.cli.main import COMMANDS, main
from tests.experiments.helpers import summary, wait_for, write_config
from tests.helpers import ROOT

FOLDERS = ("lightning_rl", "callbacks", "configs")
FILES = ("train.py", "setup.cfg", "pyproject.toml", "README.md", "LICENSE")


def clone_without_links(target):
    """As git makes it where `core.symlinks` is off: each link is a text file that holds its destination."""
    for name in FOLDERS:
        shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns(*FOLDERS[1:], "__pycache__"))
    for name in FOLDERS[1:]:
        (target / "lightning_rl" / name).write_text(f"../{name}")
    for name in FILES:
        shutil.copy(ROOT / name, target)
    return target


def test_train_py_runs_a_trial_that_is_not_forked_and_has_it_save_and_stop():
    clone = clone_without_links(Path("clone"))
    Path("slow").touch()
    paths = os.pathsep.join(map(str, (Path(__file__).with_name("windows"), ROOT)))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONIOENCODING": "cp1252"}
    options = ["--config", write_config(), "--data.steps=5000", "--seeds=1", "--out=試験"]
    command = [sys.executable, clone / "train.py", "trials", *options]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, encoding="cp1252") as trials:
        wait_for(lambda: list(Path().glob("pid_*")) or trials.poll() is not None)
        trials.terminate()  # on Windows it dies at once, and its trial notices that
        errors = trials.communicate()[1]
    assert trials.returncode == (143 if os.name == "posix" else 1), errors[-3000:]
    wait_for(lambda: "試験" in Path("試験/seed_1/output.log").read_text(encoding="utf-8"))
    assert summary("試験/seed_1")["status"] == "interrupted"
    assert Path("試験/seed_1/checkpoints/last.ckpt").is_file()


@pytest.mark.parametrize("arguments", [*([name, "--help"] for name in COMMANDS), ["fit", "--model.help", "DQN"]])
def test_help_can_be_written_in_cp1252(arguments):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    with contextlib.redirect_stdout(pipe), pytest.raises(SystemExit) as stop:
        main(arguments)
    pipe.seek(0)
    assert not stop.value.code
    assert "usage:" in pipe.read()


def test_the_shipped_configs_are_ascii_so_that_printing_one_into_a_file_keeps_it_whole():
    assert [path for path in (ROOT / "configs").glob("*/*.yaml") if not path.read_bytes().isascii()] == []
