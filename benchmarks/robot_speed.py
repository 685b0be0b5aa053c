"""The trainer's CPU time for one rollout of mjlab's swing-up and its updates, compiled, beside rsl_rl's.

python -m benchmarks.robot_speed [--rollouts 10]

It needs mjlab, which brings rsl_rl. Time inside the simulator is left out, and so are the rollouts that compile.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from lightning import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback

from lightning_rl import PPO, EnvData

TASK, ENVS, WARM_ROLLOUTS = "Mjlab-Cartpole-Swingup", 256, 2


class Stopwatch:
    """CPU seconds outside the envs that it has made."""

    def __init__(self) -> None:
        self.inside, self.laps = 0.0, []

    def lap(self, *_: Any, **__: Any) -> None:
        self.laps.append(time.process_time() - self.inside)

    def make(self, num_envs: int) -> Any:
        from mjlab.envs import ManagerBasedRlEnv
        from mjlab.tasks.registry import load_env_cfg

        config = load_env_cfg(TASK)
        config.scene.num_envs = num_envs
        env = ManagerBasedRlEnv(config, device="cpu")
        env.step, env.reset = self._left_out(env.step), self._left_out(env.reset)
        return env

    def _left_out(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            started = time.process_time()
            result = method(*arguments, **options)
            self.inside += time.process_time() - started
            return result

        return timed


def train_rsl_rl(recipe: Any, rollouts: int, watch: Stopwatch, folder: str) -> None:
    from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper

    settings = asdict(recipe) | {"logger": "tensorboard", "upload_model": False}
    runner = MjlabOnPolicyRunner(RslRlVecEnvWrapper(watch.make(ENVS)), settings, folder, "cpu")
    log = runner.logger.log
    runner.logger.log = lambda **values: (log(**values), watch.lap())
    runner.learn(rollouts, init_at_random_ep_len=True)


def train_ours(recipe: Any, rollouts: int, watch: Stopwatch, folder: str) -> None:
    rows, theirs = recipe.num_steps_per_env * ENVS, recipe.algorithm
    agent = PPO(
        hidden=recipe.actor.hidden_dims,
        activation=recipe.actor.activation,
        rollout_steps=recipe.num_steps_per_env,
        batch_size=rows // theirs.num_mini_batches,
        passes=theirs.num_learning_epochs,
        lr=theirs.learning_rate,
        adaptive_kl=theirs.desired_kl,
        entropy_weight=theirs.entropy_coef,
        compile=True,
    )
    data = EnvData(watch.make, rollouts * rows, vectorized=True, num_envs=ENVS, eval_episodes=0)
    callbacks: list[Any] = [LambdaCallback(on_train_batch_end=watch.lap)]
    Trainer(accelerator="cpu", default_root_dir=folder, callbacks=callbacks, enable_progress_bar=False).fit(agent, data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rollouts", type=int, default=10, help="That are timed.")
    rollouts = WARM_ROLLOUTS + parser.parse_args().rollouts
    from mjlab.tasks.registry import load_rl_cfg

    torch.set_num_threads(1)
    medians = []
    for name, train in (("rsl_rl", train_rsl_rl), ("lightning_rl", train_ours)):
        seed_everything(0, verbose=False)
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            train(load_rl_cfg(TASK), rollouts, watch := Stopwatch(), folder)
        times = 1000 * np.diff(watch.laps[WARM_ROLLOUTS - 1 :])
        medians.append(np.median(times))
        print(f"{name}: median {medians[-1]:.0f} ms a rollout, from {times.min():.0f} to {times.max():.0f}")
    print(f"lightning_rl is {medians[0] / medians[1]:.2f} times as fast.")


if __name__ == "__main__":
    main()
