"""The installed package, used from a folder that has nothing to do with the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT


@pytest.mark.skipif(shutil.which("git") is None or not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_installed_from_a_git_url_it_is_whole_and_trains_by_config_name():
    """pip builds a wheel from the commit and installs that, so this covers wheels too.

    Git checks the links out as text files here, as it does on Windows.
    """
    target = Path("site").resolve()
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        target,
        f"git+{ROOT.resolve().as_uri()}",
    ]
    no_links = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.symlinks", "GIT_CONFIG_VALUE_0": "false"}
    subprocess.run(install, env=os.environ | no_links, check=True)

    tracked = subprocess.run(
        ["git", "ls-tree", "-r", "--name-only", "HEAD"], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.split()
    sources = [
        name.removeprefix("lightning_rl/")
        for name in tracked
        if name.startswith(("lightning_rl/", "callbacks/", "configs/"))
    ]
    assert [name for name in sources if not (target / "lightning_rl" / name).exists()] == []
    assert not (target / "callbacks").exists()

    environment = os.environ | {"PYTHONPATH": str(target)}
    where = subprocess.run(
        [sys.executable, "-c", "import lightning_rl.configs as c; print(c.FOLDER)"],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert where.stdout.startswith(str(target))
    script = shutil.which("lightning-rl", path=target / "bin")
    subprocess.run(
        [script, "fit", "--config", "ppo/cartpole", "--data.steps", "256", "--out", "run"],
        env=environment,
        check=True,
    )
    assert Path("run/checkpoints/best.ckpt").is_file()
