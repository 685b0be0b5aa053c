import pytest

from tests.helpers import assert_same_run, run_cli

pytest.importorskip("dm_control")

REPEAT = "--data.wrappers=[{RepeatAction: {num_repeats: 2}}]"
SHORT = "--data.env_kwargs={task_kwargs: {time_limit: 0.35}}"  # 14 steps of the walker
TINY_SAC = "--model=SAC", "--model.hidden=[8]", "--model.batch_size=8", "--model.warmup_steps=20"
OFTEN = "--model.update_every=10", "--model.updates=2", "--data.eval_every=40", "--data.eval_episodes=1"


def succeed(*arguments):
    outcome = run_cli(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


def test_a_run_resumes_exactly_in_mid_episode_and_in_workers(tmp_path):
    run = "fit", *TINY_SAC, *OFTEN, "--data.env=dm_control/walker-run-v0", SHORT, REPEAT, "--data.num_envs=2"
    succeed(*run, "--data.steps=80", f"--out={tmp_path}/whole")
    succeed(*run, "--data.steps=40", f"--out={tmp_path}/parts")
    succeed("fit", "--resume", tmp_path / "parts", "--data.steps=80", "--data.subprocesses=true")
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
