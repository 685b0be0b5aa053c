"""The mistakes of someone who comes with a script for Stable-Baselines3."""

import re
import zipfile

import gymnasium as gym
import numpy as np
import pytest

from lightning_rl import DQN, PPO, SAC, TD3, EnvData, load
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.other_names import ADVICE, RENAMED
from tests.helpers import run_cli
from tests.test_cli import POLE, assert_refused


class Room(gym.Env):
    observation_space = gym.spaces.Dict(heat=gym.spaces.Box(0, 1, (1,)))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"heat": np.zeros(1)}, {}

    def step(self, action):
        return {"heat": np.zeros(1)}, 0.0, True, False, {"mode": "idle"}


ROOM = ["--data.env", "tests.test_moving_over:Room"]


def test_the_tables_lead_from_names_that_we_lack_to_names_that_we_have():
    known = {name for kind in (PPO, SAC, TD3, DQN, EnvData) for name in kind.setting_types}
    assert {name for ours in RENAMED.values() for name in ours} <= known
    assert not known & {*RENAMED, *ADVICE}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PPO(clip_obs=5, ent_coef=0), "mean obs_clip? Nor has it 'ent_coef'. Did you mean entropy_weight?"),
        (lambda: PPO(n_steps=5), "Did you mean rollout_steps?"),
        (lambda: SAC(n_steps=5), "Did you mean n_step?"),
        (lambda: EnvData("CartPole-v1", eval_freq=5), "eval_freq times num_envs"),
        (lambda: PPO("MlpPolicy", Room()), "An env goes to EnvData"),
        (lambda: PPO(lr=lambda left: left), "or a schedule such as"),
        (lambda: PPO(lr="lin_1e-3"), "or a schedule such as"),
    ],
)
def test_python_says_what_to_write(make, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model.ent_coef", 0], "Did you mean model.entropy_weight"),
        (["--model.total_timesteps", 9], "Did you mean data.steps"),
        (["--model.policy_kwargs.net_arch", "[8]"], "Give its entries as settings"),
        (["--data.env", "envs/room.py:Room"], "not its file: room:Room"),
    ],
)
def test_the_command_line_says_what_to_write(arguments, message):
    assert_refused(["fit", "--model", "PPO", "--data.env", "CartPole-v1", *arguments], message)


def test_a_model_of_theirs_is_not_called_damaged():
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("_stable_baselines3_version", "2.7.0")
    with pytest.raises(InputError, match=r"^model\.zip is a model of Stable-Baselines3"):
        load("model.zip")


def test_check_names_the_part_whose_dtype_gymnasium_objects_to():
    assert "obs['heat'] is float64, and its space says float32" in run_cli("check", "--seconds=0", *ROOM).out


def test_the_mended_command_takes_the_folder_of_a_run_that_failed_at_its_start():
    command = [*POLE, *ROOM, "--out", "run"]
    assert "not a number" in run_cli(*command, "--data.log_info", "[mode]").err
    assert run_cli(*command).status == 0
    assert_refused(command, "already holds a run")
    paths = RunPaths("run")
    assert read_summary(paths.root)["status"] == "finished"
    assert "- mode" not in paths.config.read_text()
