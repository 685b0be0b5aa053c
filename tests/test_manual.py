"""The manual's `bash` and `python` blocks run as written, but for their budgets. `sh` and `py` blocks do not."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from lightning_rl import EnvData, load
from lightning_rl.configs import shipped_configs
from tests.assess.conftest import small_fits
from tests.helpers import ROOT, fit, run_cli
from tests.test_learning import miss

BLOCK = re.compile(r"```(bash|python)\n(.*?)```", re.DOTALL)
PAGES = [page for page in sorted((ROOT / "docs").rglob("*.md")) if BLOCK.search(page.read_text())]
PAGES.remove(ROOT / "docs/beat-a-rule.md")  # comparing/test_guide.py runs it in full
SHORT = ["--data.steps", 100, "--data.eval_episodes", 1]
OFFLINE = re.compile("--data.dataset|--config vae/")
SHORTER = {
    "check": ["--seconds", 0],
    "fit": SHORT,
    "trials": [*SHORT, "--seeds", 0],
    "tune": [*SHORT, "--seeds", 0, "--trials", 1],
    "record": ["--steps", 100],
    "test": ["--episodes", 1],
    "compare": ["--episodes", 3],
}
PAGES.remove(ROOT / "docs/ablation.md")  # test_ablation_guide.py runs it, and checks what it makes


@pytest.fixture
def _examples(tmp_path, monkeypatch):
    for folder in (tmp_path, tmp_path / "examples"):
        shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("a2c", None)


@pytest.fixture
def _small_assessments():
    with small_fits():
        yield


def provide_the_readers_files(text):
    random = np.random.default_rng(0)
    if "hopper.hdf5" in text:
        with h5py.File("hopper.hdf5", "w") as log:
            log.update(observations=random.normal(size=(50, 11)), actions=random.uniform(-1, 1, (50, 3)))
            log.update(rewards=random.random(50), terminals=np.arange(50) % 25 == 24, timeouts=np.zeros(50, bool))
    if "plant.csv" in text:
        table = pd.DataFrame(random.random((50, 4)), columns=["temperature", "pressure", "valve", "profit"])
        table.assign(batch=np.arange(50) // 10).to_csv("plant.csv", index=False)
    if "export --ckpt_path runs/cartpole" in text:
        run_command("lightning-rl", "fit", "--config", "ppo/cartpole", "--out", "runs/cartpole")


def run_command(program, *arguments):
    if program == "python":
        runpy.run_path(*arguments)
        return
    shorter = SHORTER.get(arguments[0], [])
    if "--resume" in arguments:
        shorter = ["--data.steps", 200]
    elif "tsrl/hopper" in arguments:
        shorter = [*shorter, "--data.steps", 10, "--model.tdm_steps", 10]
    elif "ppo/reacher_vae" in arguments:
        shorter = [*shorter, "--data.num_envs", 1]
    elif "TDM" in arguments:
        shorter = ["--data.steps", 2]
    elif arguments[0] == "fit" and OFFLINE.search(" ".join(arguments)) and "--init_from" not in arguments:
        shorter = [*shorter, "--data.steps", 10]  # each is an update
    outcome = run_cli(*arguments, *shorter)
    assert outcome.status == 0, outcome.err


@pytest.mark.usefixtures("_examples", "_small_assessments", "png_only")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_runs(page):
    provide_the_readers_files(page.read_text())
    names = {}
    for language, block in BLOCK.findall(page.read_text()):
        if language == "bash":
            for line in block.replace("\\\n", "").splitlines():
                run_command(*shlex.split(line, comments=True))
        else:
            exec(re.sub(r"steps=[\d_]+", "steps=100", block), names)


def test_the_readmes_example_runs():
    [block] = [block for language, block in BLOCK.findall((ROOT / "README.md").read_text()) if language == "python"]
    exec(re.sub(r"steps=[\d_]+", "steps=100", block), names := {})
    assert abs(names["action"].item()) <= 2


@pytest.mark.usefixtures("_examples")
def test_the_example_algorithm_learns_and_loads():
    from a2c import A2C

    data = EnvData("Target-v0", steps=6000, num_envs=8, env_kwargs={"discrete": True}, eval_episodes=0)
    fit(A2C(lr=3e-3), data, "run")
    assert miss(load("run"), discrete=True) < 0.1


def test_every_shipped_config_has_a_score_or_says_that_it_has_none():
    page = Path(ROOT, "docs/scores.md").read_text()
    assert [name for name in shipped_configs() if f"`{name}`" not in page] == []
