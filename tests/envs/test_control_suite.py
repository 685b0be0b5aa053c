"""DeepMind Control by id."""

import os
import pickle
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_rl import SAC, EnvData, OfflineData
from lightning_rl.envs.control import loading
from lightning_rl.envs.making import EnvRecipe
from tests.helpers import ROOT, assert_same_run, fit, run_cli, tiny

pytest.importorskip("dm_control")

WALKER, REACHER = "dm_control/walker-run-v0", "dm_control/reacher-easy-v0"
TWICE = [{"RepeatAction": {"num_repeats": 2}}]
SHORT = {"task_kwargs": {"time_limit": 0.34}}  # 14 steps of the walker, and 17 of the reacher
SMALL_FRAMES = {"render_kwargs": {"height": 16, "width": 24}, "plain_frames": True}


def walker_data(steps, **settings):
    return EnvData(WALKER, steps, env_kwargs=SHORT, wrappers=TWICE, eval_every=40, **{"eval_episodes": 0} | settings)


def succeed(*arguments):
    outcome = run_cli(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


def test_an_episode_is_that_of_dm_control_with_the_same_seed():
    ours = EnvRecipe(WALKER, SHORT, TWICE).make()
    theirs = sys.modules["dm_control.suite"].load("walker", "run", {"random": 3, "time_limit": 0.34})
    assert ours.reset(seed=3)[0]["height"] == theirs.reset().observation["height"]
    for action in np.random.default_rng(0).uniform(-1, 1, (7, 6)):
        obs, reward, terminated, truncated, _ = ours.step(action)
        first, second = theirs.step(action), theirs.step(action)
        assert np.array_equal(obs["velocity"], second.observation["velocity"])
        assert (reward, terminated, truncated) == (first.reward + second.reward, False, second.last())
    assert truncated


def test_envs_differ_in_their_unseeded_episodes_but_not_in_their_model():
    envs = [EnvRecipe("dm_control/lqr-lqr_2_1-v0").make().unwrapped]
    envs.append(pickle.loads(pickle.dumps(envs[0])))
    assert np.array_equal(*(env.physics.model.jnt_stiffness for env in envs))
    assert not np.array_equal(*(env.reset()[0]["position"] for env in envs))


def test_a_run_counts_the_agents_steps_bootstraps_and_resumes_exactly_also_in_workers():
    agent = fit(tiny(SAC), walker_data(80, num_envs=2), "whole")
    assert (agent.progress.steps, agent.progress.episode_count) == (80, 10)
    assert agent.run.stream.buffer.gather(np.arange(80)).discount.min() == pytest.approx(agent.gamma)
    fit(tiny(SAC), walker_data(40, num_envs=2), "parts")
    fit(tiny(SAC), walker_data(80, num_envs=2, subprocesses=True), "parts", ckpt_path="parts/checkpoints/last.ckpt")
    assert_same_run("whole", "parts")


def test_a_run_can_be_tested_filmed_and_exported():
    agent = fit(tiny(SAC), walker_data(20, eval_episodes=1), "run")
    succeed("test", "--ckpt_path=run", "--episodes=1", "--gif=walk.gif", f"--data.env_kwargs={SMALL_FRAMES}")
    assert Image.open("walk.gif").info["duration"] == 2 * 2 * 25  # every second step, of two in the simulator, in ms
    succeed("export", "--ckpt_path=run", "--out=policy.pt2")
    obs, _ = EnvRecipe(WALKER).make().reset(seed=0)
    exported = torch.export.load("policy.pt2").module()(*(torch.tensor(obs[key])[None] for key in sorted(obs)))
    assert exported[0].numpy() == pytest.approx(agent.policy()(obs), abs=1e-5)


def test_check_finds_no_fault_and_a_recording_names_its_env():
    pytest.importorskip("minari")
    checked = succeed("check", "--seconds=0", f"--data.env={REACHER}", "--episodes=1")
    assert "of 1000.0 steps" in checked.out
    assert "warning" not in (checked.out + checked.err).lower()
    succeed("record", "--random", f"--data.env={REACHER}", "--steps=20", "--out=log")
    data = OfflineData("log")
    data.spaces()
    assert data.env == REACHER


def test_frames_are_those_of_dm_controls_first_camera_and_stay_as_they_were_drawn():
    with closing(EnvRecipe(REACHER, {"render_kwargs": {"height": 16, "width": 24}}).make(render=True)) as env:
        frames, expected = [], []
        for seed in (0, 1):
            env.reset(seed=seed)
            frames.append(env.render())
            expected.append(env.unwrapped.physics.render(16, 24, camera_id=0))
    assert np.array_equal(frames, expected)
    assert not np.array_equal(*frames)


@pytest.mark.parametrize("env", [WALKER, "lightning_rl/CheetahTransfer-v0"])
@pytest.mark.parametrize("package", ["dm_control", "shimmy"])
def test_a_missing_package_gives_one_line(env, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.setattr(loading, "_import_packages", loading._import_packages.__wrapped__)
    [line] = run_cli("fit", "--model=SAC", f"--data.env={env}").err.splitlines()
    assert 'needs the "dmc" extra' in line


def test_a_misspelt_task_gets_a_suggestion():
    assert f"Did you mean {WALKER}" in run_cli("check", "--data.env=dm_control/walker_run-v0").err


def run_without_display(script, **variables):
    """In a process of its own, since dm_control opens its renderer as it is imported."""
    if sys.platform != "linux":
        pytest.skip("other systems always have a display")
    unset = ("DISPLAY", "MUJOCO_GL", "LP_NUM_THREADS")
    environment = {name: value for name, value in os.environ.items() if name not in unset} | variables
    command = [sys.executable, "-c", f"from lightning_rl.envs.making import EnvRecipe{script}"]
    return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=120)


def test_states_need_no_graphics_driver_and_frames_say_that_they_do():
    script = f"""
print(list(EnvRecipe({REACHER!r}).make().reset(seed=0)[0]))
EnvRecipe({REACHER!r}).frame_rate()
"""
    ran = run_without_display(script, __EGL_VENDOR_LIBRARY_FILENAMES="none.json")
    assert "to_target" in ran.stdout
    assert "libegl1" in ran.stderr.splitlines()[-1]


def test_a_worker_draws_the_same_frames_after_this_process_has_drawn():
    script = f"""
from lightning_rl.envs.batched.pool import ProcessPool, Start
recipe = EnvRecipe({REACHER!r}, {SMALL_FRAMES}, ["RenderedObservation"])
here, _ = recipe.make().reset(seed=0)
[there] = ProcessPool(recipe, 1).call("begin", {{0: Start(0, None, 0, 0)}})
print(here.shape, here.std() > 1, (here == there).all())
"""
    ran = run_without_display(script)
    assert (ran.stdout, ran.stderr) == ("(16, 24, 3) True True\n", "")
