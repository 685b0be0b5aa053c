"""The command line, as a user meets it."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from PIL import Image

from lightning_rl import load
from lightning_rl.cli.fit import Fit
from lightning_rl.configs import shipped_configs
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from tests.helpers import ROOT, assert_same_run, assert_same_weights, run_cli

CPU = ["--trainer.accelerator", "cpu"]
QUICK = ["fit", "--model", "PPO", "--model.rollout_steps", 20, "--model.hidden", "[8]", "--model.passes", 1, *CPU]
POLE = [*QUICK, "--data.env", "CartPole-v1", "--data.steps", 40, "--data.eval_episodes", 1]


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_refused(arguments, message):
    before = files_in(".")
    status, _, err = run_cli(*arguments)
    assert status == 2
    assert re.fullmatch(f"error: [^\n]*{message}[^\n]*\n", err), err
    assert files_in(".") == before


@pytest.fixture
def run():
    assert run_cli(*POLE, "--out", "run").status == 0
    return Path("run")


def test_help_and_configs_do_not_load_torch():
    script = (
        "import sys; from lightning_rl.cli.main import main\n"
        "main(['configs']); main(['configs', 'ppo/cartpole'])\n"
        "try: main(['--help'])\n"
        "finally: assert 'torch' not in sys.modules"
    )
    shown = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert all(text in shown for text in ("td3/pendulum", "env: CartPole-v1", "Train an agent"))


@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_is_valid(name):
    command = Fit(["--config", name, *CPU])
    assert name.partition("/")[0].replace("_", "") == type(command.model).__name__.lower()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fitt"], "no command 'fitt'. Did you mean fit"),
        (["fit"], "No model was given"),
        (["fit", "--config", "{model: {init_args: {lr: 0.1}}}"], "No model was given"),
        (["fit", "--config", "{model: {class_path: nowhere.Mine}}"], "needs a `class_path`.*No module named 'nowhere'"),
        (["fit", "--config", "ppo/cartpol"], "Did you mean ppo/cartpole"),
        (["fit", "--model", "td3"], "Did you mean TD3"),
        (QUICK, "No env was given"),
        ([*POLE, "--data.env", "Cartpole-v1"], "no env 'Cartpole-v1'. Did you mean CartPole-v1"),
        ([*POLE, "--data.env", "nowhere:Plant-v0"], "No module named 'nowhere'"),
        ([*POLE, "--data.env_kwargs", "{colour: 1}"], "unexpected keyword argument 'colour'"),
        ([*POLE, "--model.gama", 0.9], "Did you mean model.gamma"),
        ([*POLE, "--steps", 9], "Did you mean data.steps"),
        ([*POLE, "--trainer.max_step", 9], "Did you mean trainer.max_steps"),
        ([*POLE, "--model.gamma", 1.5], "gamma cannot be 1.5: should be less than or equal to 1"),
        ([*POLE, "--model.lr", ".nan"], "lr cannot be nan"),
        ([*POLE, "--data.steps", 10.5], "steps cannot be 10.5"),
        ([*POLE, "--data.num_envs", "1e9"], "num_envs cannot be"),
        ([*POLE, "--model.rollout_steps", "1e12"], "GB"),
        (
            [*POLE, "--model.hidden", "[30000, 30000, 30000, 30000, 30000, 30000, 30000, 30000, 30000]"],
            "Use narrower layers",
        ),
        ([*POLE, "--seed_everything", -1], "seed_everything cannot be -1"),
        (["fit", "--model", "SAC", "--data.env", "CartPole-v1"], r"SAC cannot act in Discrete\(2\)"),
        (
            [
                "fit",
                "--model",
                "DQN",
                "--data.env",
                "CartPole-v1",
                "--model.buffer_size",
                "1e13",
                "--data.steps",
                "1e13",
            ],
            "Lower buffer_size",
        ),
        (["fit", "--model", "BC", "--data.env", "CartPole-v1"], "--data OfflineData"),
        ([*POLE, "--data.env", "Pendulum-v1", "--stop_reward", "auto"], "no registered reward threshold"),
        ([*POLE, "--trainer.gradient_clip_val", 1], "max_grad_norm"),
        ([*POLE, "--trainer.val_check_interval", 1000], "--data.eval_every"),
        (["fit", "--model", "tests.helpers:Mine"], "Cannot import the model tests.helpers:Mine: AttributeError"),
        ([*POLE, "--data.env", "tests.toy_envs:Plant"], "neither registers nor defines it"),
        (["fit", "--resume", "nowhere"], "not a run folder"),
        (["test", "--ckpt_path", "nowhere.ckpt"], "no checkpoint at nowhere.ckpt"),
        (["test", "--data.env", "CartPole-v1"], "either --ckpt_path, or --random"),
        (["test", "--random", "--data.env", "tests.toy_envs:Target-v0", "--gif", "a.gif"], "render"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, message):
    assert_refused(arguments, message)


def test_a_missing_extra_is_named(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    assert_refused(["fit", "--config", "ppo/lunarlander"], 'needs the "box2d" extra')


def test_a_run_is_protected_from_others(run):
    assert_refused([*POLE, "--out", run], "already holds a run")
    assert_refused([*POLE, "--out", run / "config.yaml" / "inside"], "Cannot write to")
    assert_refused(["fit", "--resume", run, "--seed_everything", 5], "cannot change its seed")
    assert_refused(["fit", "--resume", run, "--data.num_envs", 2], "cannot change num_envs from 1 to 2")
    assert_refused(["fit", "--ckpt_path", run / "checkpoints/best.ckpt"], "holds only weights")
    holder = "import filelock, sys\nwith filelock.FileLock('run/.lock'): print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert_refused(["fit", "--resume", run], "Another run is writing to run")


@pytest.mark.parametrize("damage", ["truncated", "flipped", "empty"])
def test_a_damaged_checkpoint_is_refused(run, damage):
    path = run / "checkpoints/last.ckpt"
    content = bytearray(path.read_bytes())
    if damage == "flipped":
        with zipfile.ZipFile(path) as archive:
            weights = archive.read(
                max((each for each in archive.infolist() if "/data/" in each.filename), key=lambda each: each.file_size)
            )
        content[content.index(weights) + 9] ^= 1
    path.write_bytes({"truncated": content[:-200], "flipped": content, "empty": b""}[damage])
    assert_refused(["fit", "--resume", run], "last.ckpt is damaged")
    assert_refused(["test", "--ckpt_path", path], "last.ckpt is damaged")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["extra"], Trap(), "pickled object"),
        (["algorithm"], "trap.Agent", "would run .*trap.*--trust"),
        (["algorithm"], "lightning_rl.load", "not an algorithm that has been imported"),
        (["settings", "encoder"], "trap:Encoder", "would run .*trap.*--trust"),
        (["data", "settings", "env"], "trap:CartPole-v1", "would run .*trap.*--trust"),
        (["data", "settings", "wrappers"], [{"trap:Wrapper": {}}], "would run .*trap.*--trust"),
        (["format"], 99, "Upgrade lightning_rl"),
    ],
)
def test_a_checkpoint_cannot_run_or_import_anything(run, place, value, message):
    Path("trap.py").write_text("import os; os.mkdir('sprung')")
    checkpoint = read_checkpoint(run)
    entry = checkpoint[SECTION]
    for key in place[:-1]:
        entry = entry[key]
    entry[place[-1]] = value
    torch.save(checkpoint, run / "checkpoints/best.ckpt")
    assert_refused(["test", "--ckpt_path", run], message)
    assert not Path("sprung").exists()


def test_a_full_disk_keeps_the_last_good_checkpoint(run):
    resource = pytest.importorskip("resource")
    before, limits = (run / "checkpoints/last.ckpt").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        status, _, err = run_cli("fit", "--resume", run, "--data.steps", 80)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert re.search(r"error: Cannot write \S+last.ckpt: File too large. The earlier file is unchanged.\n$", err)
    assert (run / "checkpoints/last.ckpt").read_bytes() == before
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["best.ckpt", "last.ckpt"]


CONFIG = """model:
  class_path: PPO
  init_args: {rollout_steps: 20, passes: 1, lr: 0.0003}
data:
  env: CartPole-v1
  steps: 40
  eval_every: 1000000
"""


@pytest.mark.parametrize(
    "content",
    [
        CONFIG.replace("1000000", "1e6").replace("0.0003", "3e-4").replace("40", "4.0e+1").encode(),
        CONFIG.replace("1000000", "1_000_000").replace("\n", "\r\n").encode("utf-8-sig"),
        f"# température\n{CONFIG}".encode("utf-16"),
    ],
)
def test_a_config_as_people_write_it_gives_the_same_run(content):
    Path("clean.yaml").write_text(CONFIG)
    Path("mon réglage.yaml").write_bytes(content)
    assert run_cli("fit", "--config", "clean.yaml", "--out", "clean", *CPU).status == 0
    assert run_cli("fit", "--config=mon réglage.yaml", "--out", "été 1", *CPU).status == 0
    assert_same_run("clean", "été 1")
    assert Path("clean/config.yaml").read_text() == Path("été 1/config.yaml").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONFIG + "  steps: 80\n", "'steps' is given twice, on lines 6 and 8"),
        (CONFIG.replace("  env", "\tenv"), "line 5"),
        ("", "must hold keys and values"),
        ("a: &0 [1, 1]\n" + "".join(f"a{n}: &{n + 1} [*{n}, *{n}, *{n}]\n" for n in range(30)), "aliases expand"),
    ],
)
def test_a_broken_config_names_the_file_and_the_fault(content, message):
    Path("mine.yaml").write_text(content)
    assert_refused(["fit", "--config", "mine.yaml"], f"mine.yaml.*{message}")


def test_counts_may_be_written_with_exponents_and_the_default_folder_is_new_each_time():
    for _ in range(2):
        assert run_cli(*POLE, "--data.steps", "1e6", "--trainer.max_steps", "2e0").status == 0
    summary = json.loads(Path("runs/ppo_cartpole-v1/version_1/summary.json").read_text())
    assert (summary["budget"], summary["steps"]) == (1_000_000, 40)


def test_resuming_with_a_larger_budget_says_that_schedules_stretch():
    run_cli(*POLE, "--model.lr", "{start: 1e-3, end: 0}", "--out", "run")
    assert "already spent" in run_cli("fit", "--resume", "run").err
    assert "schedule of lr now stretches" in run_cli("fit", "--resume", "run", "--data.steps", 80).err
    assert "steps: 80" in Path("run/config.yaml").read_text()
    assert load("run/checkpoints/last.ckpt").progress.steps == 80


def test_a_run_killed_before_its_first_checkpoint_starts_again(run):
    Path("early").mkdir()
    Path("early/config.yaml").write_bytes((run / "config.yaml").read_bytes())
    assert "starts again from step 0" in run_cli("fit", "--resume", "early").err
    assert_same_run(run, "early")


def test_init_from_starts_a_new_run_from_the_weights(run):
    options = ["--data.steps", 20, "--model.lr", 0, *CPU]
    assert run_cli("fit", "--init_from", run, "--data.env", "CartPole-v1", *options, "--out", "next").status == 0
    assert_same_weights(load(run).actor.state_dict(), load("next").actor.state_dict())
    assert load("next").progress.steps == 20
    assert_refused(["fit", "--init_from", run, "--data.env", "Acrobot-v1", *options], "trained to observe")
    assert_refused([*POLE, "--init_from", run, "--model.hidden", "[9]"], "networks differ")


def test_test_plays_episodes_or_steps_and_writes_a_gif(run):
    lines = run_cli(
        "test", "--ckpt_path", run, "--episodes", 3, "--gif", "films/a.gif", "--stride", 3, "--fps", 10
    ).out.splitlines()
    lengths = [int(line.rpartition(" ")[2]) for line in lines[:3]]
    assert lines[3].startswith(f"mean return {sum(lengths) / 3:.2f}")
    with Image.open("films/a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (-(-lengths[0] // 3), 100)
    assert run_cli("test", "--ckpt_path", run, "--episodes", 3).out.splitlines() == lines[:4]
    assert run_cli("test", "--ckpt_path", run, "--episodes", 3, "--explore").out.splitlines() != lines[:4]

    lines = run_cli(
        "test", "--random", "--data.env", "Pendulum-v1", "--data.max_episode_steps", 10, "--steps", 25
    ).out.splitlines()
    assert [line.rpartition(" ")[2] for line in lines[:2]] == ["10", "10"]
    assert lines[2].endswith("after 5 steps")


def test_the_live_window_shows_every_step(run, monkeypatch):
    pygame, shown = pytest.importorskip("pygame"), []
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.display, "flip", lambda: shown.append(pygame.display.get_surface().get_size()))
    assert run_cli("test", "--ckpt_path", run, "--steps", 4, "--render", "--fps", 1000).status == 0
    assert shown == [(600, 400)] * 4


def test_a_run_that_a_trainer_limit_ended_goes_on_when_resumed():
    assert "fit --resume run" in run_cli(*POLE, "--trainer.max_steps", 1, "--out", "run").err
    assert run_cli("fit", "--resume", "run/checkpoints/last.ckpt").status == 0
    assert load("run/checkpoints/last.ckpt").progress.steps == 40


def test_a_finished_run_without_checkpoints_is_not_started_again():
    assert run_cli(*POLE, "--trainer.enable_checkpointing", "false", "--out", "run").status == 0
    assert_refused(["fit", "--resume", "run"], "last.ckpt is missing")


def test_a_fast_dev_run_of_an_unregistered_env_class_leaves_nothing():
    assert (
        run_cli(
            *POLE,
            "--data.env",
            "gymnasium.envs.classic_control:CartPoleEnv",
            "--trainer.fast_dev_run",
            "true",
            "--out",
            "run",
        ).status
        == 0
    )
    assert files_in(".") == {}
