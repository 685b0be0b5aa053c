"""Videos, and the simulators that come as extras."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lightning_rl import PPO, EnvData, load
from lightning_rl.callbacks import Video
from lightning_rl.utils.errors import InputError
from tests.helpers import ROOT, assert_same_run, fit, run_cli, tiny


def test_videos_reach_the_folder_and_tensorboard_and_change_nothing():
    def data():
        return EnvData("Pendulum-v1", 30, max_episode_steps=6, eval_every=10, eval_episodes=1)

    fit(tiny(PPO), data(), "filmed", callbacks=[Video(every=2)])
    fit(tiny(PPO), data(), "plain")
    assert_same_run("filmed", "plain")
    assert sorted(path.name for path in Path("filmed/videos").iterdir()) == ["step_20.gif", "step_30.gif"]
    last = EventAccumulator("filmed").Reload().Images("eval/video")[-1]
    assert (last.step, last.encoded_image_string) == (30, Path("filmed/videos/step_30.gif").read_bytes())
    assert Image.open(io.BytesIO(last.encoded_image_string)).n_frames == 3


@pytest.mark.filterwarnings("ignore:.*not in the possible render_modes")
def test_an_env_that_cannot_render_is_refused_before_training():
    with pytest.raises(InputError, match="cannot be rendered"):
        fit(tiny(PPO), EnvData("tests.toy_envs:Counter-v0", 10), "run", callbacks=[Video()])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_mujoco_renders_with_no_display():
    """In a process of its own, since MuJoCo chooses its backend as it is imported."""
    pytest.importorskip("mujoco")
    script = """
from lightning_rl.envs.making import EnvRecipe
with EnvRecipe("InvertedPendulum-v5", {"width": 32, "height": 32}, ["RenderedObservation"]).make() as env:
    print(env.reset(seed=0)[0].std())
"""
    environment = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "MUJOCO_GL")}
    done = subprocess.run([sys.executable, "-c", script], env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) > 1


@pytest.mark.parametrize(
    ("config", "package", "options", "images"),
    [
        ("ppo/atari", "ale_py", ("--model.rollout_steps", 16, "--model.passes", 1), [(4, 84, 84)]),
        ("dqn/atari", "ale_py", ("--model.warmup_steps", 16, "--model.updates", 1), [(4, 84, 84)]),
        ("ppo/bullet_hopper", "pybullet_envs_gymnasium", ("--model.rollout_steps", 16), []),
    ],
)
def test_a_config_steps_and_updates(config, package, options, images):
    pytest.importorskip(package)
    small = ("--data.steps", 16, "--data.num_envs", 1, "--data.eval_episodes", 0, "--best_by", "training")
    outcome = run_cli("fit", "--config", config, *options, *small, "--out", "run")
    assert outcome.status == 0, outcome.err
    agent = load("run")
    assert agent.progress.updates > 0
    assert agent.observations.images == images
