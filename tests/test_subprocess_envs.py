"""`EnvData(subprocesses=True)`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from lightning_rl import PPO, TD3, EnvData, RunError
from lightning_rl.envs.batched.journaled_env import Start
from lightning_rl.envs.batched.pool import ProcessPool
from lightning_rl.envs.failures import EnvFailure
from lightning_rl.envs.making import EnvRecipe
from tests.experiments.helpers import have_ended, wait_for
from tests.helpers import ROOT, assert_same_run, fit, tiny
from tests.toy_envs import Counter

# Starts three workers, and then either ends without closing them or leaves the first stuck in a step.
TRAINER = """
import sys, time
import gymnasium as gym
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.envs.batched.pool import ProcessPool

class Stuck(gym.Wrapper):
    def step(self, action):
        print("stuck", flush=True)
        time.sleep(600)

if __name__ == "__main__":
    pool = ProcessPool(EnvRecipe("CartPole-v1", wrappers=[Stuck]), 3)
    print("started", flush=True)
    if input() == "step":
        pool.call("advance", {0: 0})
"""


@pytest.fixture(autouse=True)
def _no_worker_is_left():
    earlier = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= earlier


@pytest.mark.parametrize(("kind", "env"), [(PPO, "CartPole-v1"), (TD3, "Pendulum-v1")])
def test_results_equal_those_in_process_also_after_a_resume(kind, env):
    def data(steps, subprocesses):
        options = {"num_envs": 2, "max_episode_steps": 13, "eval_every": 60, "eval_episodes": 3}
        return EnvData(env, steps, subprocesses=subprocesses, **options)

    fit(tiny(kind), data(120, False), "inside")
    fit(tiny(kind), data(60, True), "outside")
    fit(tiny(kind), data(120, True), "outside", ckpt_path="outside/checkpoints/last.ckpt")
    assert_same_run("inside", "outside")


class Dying(Counter):
    def step(self, action):
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.posix
def test_a_worker_that_dies_gives_a_clear_error():
    with pytest.raises(RunError, match=r"The env Dying lost its worker process.* at step 1"):
        fit(tiny(PPO), EnvData(Dying, 100, num_envs=2, subprocesses=True))


def test_an_error_in_a_worker_names_its_cause():
    data = EnvData("tests.toy_envs:Faulty-v0", 100, env_kwargs={"fault": "raise", "at": 5}, subprocesses=True)
    with pytest.raises(RunError, match=r"OSError: the valve is stuck.* at step 5"):
        fit(tiny(PPO), data)


def test_an_env_that_cannot_be_made_a_second_time_leaves_no_worker():
    trainer = os.getpid()

    def licensed():
        if os.getpid() != trainer:
            Path("licence").touch(exist_ok=False)
        return Counter()

    with pytest.raises(RunError, match="ended while it made the env licensed"):
        ProcessPool(EnvRecipe(licensed), 2)


def test_an_observation_that_cannot_be_pickled_is_named():
    pool = ProcessPool(
        EnvRecipe(lambda: gym.wrappers.TransformObservation(Counter(), lambda obs: lambda: obs, None)), 1
    )
    with pytest.raises(EnvFailure, match="cannot be sent"):
        pool.call("begin", {0: Start(0, None, 0, 0)})
    pool.close()


def test_envs_that_use_the_global_generator_differ_from_each_other_and_repeat():
    def noisy():
        return gym.wrappers.TransformObservation(Counter(), lambda obs: np.random.random(), None)

    pool, starts = ProcessPool(EnvRecipe(noisy), 2), {index: Start(index, None, 0, 0) for index in (0, 1)}
    first, again = (pool.call("begin", starts) for _ in range(2))
    pool.close()
    assert first == again
    assert first[0] != first[1]


@pytest.mark.posix
@pytest.mark.parametrize("killed", [True, False])
def test_no_worker_outlives_its_trainer(killed):
    Path("trainer.py").write_text(TRAINER)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "trainer.py"], env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes
    ) as trainer:
        assert trainer.stdout.readline() == "started\n"
        workers = psutil.Process(trainer.pid).children(recursive=True)
        assert len(workers) >= 3
        print("step" if killed else "end", file=trainer.stdin, flush=True)
        if killed:
            assert trainer.stdout.readline() == "stuck\n"
            trainer.kill()
        assert trainer.wait(60) == (-signal.SIGKILL if killed else 0)
    wait_for(lambda: have_ended(workers))
