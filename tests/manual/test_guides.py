"""Follows each page from top to bottom in an empty folder, as a reader with only the installed package would.

`bash` and `python` blocks run, at a tiny budget. `sh` and `py` blocks do not.
"""

import importlib
import re
import runpy
import sys
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType

import h5py
import numpy as np
import pandas as pd
import pytest

from lightning_rl.utils import settings
from tests.assess.conftest import small_fits
from tests.helpers import run_cli
from tests.manual.pages import PAGES, blocks_of, links_of, name_of, outputs_of, text_of

GUIDES = [page for page in PAGES if {"bash", "python"} & {block.language for block in blocks_of(page)}]
MOST = {
    "steps": 60,
    "eval_every": 60,
    "eval_episodes": 1,
    "num_envs": 2,
    "rollout_steps": 30,
    "batch_size": 32,
    "passes": 1,
    "warmup_steps": 20,
    "updates": 2,
    "tdm_steps": 10,
    "tdm_warmup_steps": 5,
    "compile": False,
}
SHORTER = {
    "check": ["--seconds", 0, "--episodes", 2],
    "trials": ["--seeds", 0],
    "tune": ["--seeds", 0, "--trials", 2],
    "record": ["--steps", 60],
    "test": ["--episodes", 1],
    "compare": ["--episodes", 3],
}
NOT_OURS = ("pip", "git", "pytest", "tensorboard")


class Ended:
    def poll(self):
        return 0


class InProcess:
    """Runs trials one by one in this process, where the budget is tiny."""

    jobs = stack = 1

    def __init__(self, options):
        options.out.mkdir(parents=True, exist_ok=True)

    def start(self, trial):
        outcome = run_cli(*trial.prepare())
        assert succeeded(outcome), outcome.err
        return Ended()


@pytest.fixture
def most(monkeypatch):
    """Caps these settings once they are checked, whether a flag, a config, Python or a default gave them."""
    most, checked = dict(MOST), settings.checked

    def capped(name, value, hint):
        value = checked(name, value, hint)
        return min(value, most[name]) if name in most and isinstance(value, int) else value

    monkeypatch.setattr(settings, "checked", capped)
    for command in ("trials", "tune"):
        monkeypatch.setattr(f"lightning_rl.cli.{command}.open_runner", lambda options: nullcontext(InProcess(options)))
    monkeypatch.setattr("lightning_rl.cli.experiment.start_server", lambda: None)
    with small_fits():
        yield most


@pytest.fixture
def script(tmp_path, monkeypatch):
    """The reader's Python session. Afterwards, nothing remembers the reader's files."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "script", module := ModuleType("script"))
    yield vars(module)
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def provide_the_readers_logs(text):
    random = np.random.default_rng(0)
    if "hopper.hdf5" in text:
        with h5py.File("hopper.hdf5", "w") as log:
            log.update(observations=random.normal(size=(50, 11)), actions=random.uniform(-1, 1, (50, 3)))
            log.update(rewards=random.random(50), terminals=np.arange(50) % 25 == 24, timeouts=np.zeros(50, bool))
    if "plant.csv" in text:
        table = pd.DataFrame(random.random((50, 4)), columns=["temperature", "pressure", "valve", "profit"])
        table.assign(batch=np.arange(50) // 10).to_csv("plant.csv", index=False)


def save(block):
    Path(block.file).write_text(block.text, encoding="utf-8")
    importlib.invalidate_caches()


def succeeded(outcome):
    """So short a run may end over its cost limits, which the status 1 says."""
    errors = re.findall("error: .*", outcome.err)
    return outcome.status == 0 or (outcome.status == 1 and all("the cost limits" in error for error in errors))


def run(most, program, *arguments):
    if program in NOT_OURS:
        return
    if program == "python":
        runpy.run_path(*arguments, run_name="__main__")
        return
    assert program == "lightning-rl"
    if "--resume" in arguments:
        most["steps"] *= 2
    outcome = run_cli(*arguments, *SHORTER.get(arguments[0], []))
    assert succeeded(outcome), f"lightning-rl {' '.join(arguments)}\n{outcome.err}"
    assert [path for path in outputs_of(arguments) if not Path(path).exists()] == []


@pytest.mark.usefixtures("png_only")
@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_reader_can_follow(page, most, script):
    provide_the_readers_logs(text_of(page))
    linked = {file for file, _ in links_of(page)} & set(PAGES) - {page}
    for block in (block for other in linked for block in blocks_of(other) if block.file):
        save(block)
    for block in blocks_of(page):
        if block.file:
            save(block)
        elif block.language == "python":
            exec(re.sub(r"\bepisodes=[\d_]+", "episodes=3", block.text), script)
        elif block.language == "bash":
            for command in block.commands:
                run(most, *command)
