"""Stable-Baselines3 with the RL Zoo's settings, until it solves a task. Arguments: task, seed, evaluation seed."""

import json
import sys
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.solving_parts.tasks import EPISODES, TASKS, Task
from lightning_rl.runs.folder import RunPaths

# Algorithm, envs, budget and settings.
ZOO: dict[str, tuple[Any, int, int, dict[str, Any]]] = {
    "cartpole": (
        PPO,
        8,
        100_000,
        {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
        | {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left},
    ),
    "pendulum": (SAC, 1, 20_000, {"learning_rate": 1e-3}),
    "lunarlander": (
        PPO,
        16,
        1_000_000,
        {"n_steps": 1024, "batch_size": 64, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01},
    ),
}


class StopWhenSolved(BaseCallback):
    def __init__(self, task: Task, seed: int) -> None:
        super().__init__()
        self.task, self.seed, self.solved = task, seed, False
        self.envs = [gym.make(task.env) for _ in range(EPISODES)]

    def _on_rollout_start(self) -> None:  # the steps so far have been learned from, as in our evaluations
        if self.num_timesteps and self.num_timesteps % self.task.interval == 0:
            self.evaluate()

    def _on_step(self) -> bool:
        return not self.solved

    def _on_training_end(self) -> None:
        if not self.solved:
            self.evaluate()

    def evaluate(self) -> None:
        """All episodes side by side, which is the quickest way for this library."""
        playing = {env: env.reset(seed=self.seed + number)[0] for number, env in enumerate(self.envs)}
        total = 0.0
        while playing:
            actions, _ = self.model.predict(np.array(list(playing.values())), deterministic=True)
            for env, action in zip(list(playing), actions, strict=True):
                playing[env], reward, terminated, truncated, _ = env.step(action)
                total += float(reward)
                if terminated or truncated:
                    del playing[env]
        self.solved, self.steps = total / EPISODES >= self.task.threshold, self.num_timesteps


def main(name: str, seed: int, evaluation_seed: int) -> None:
    torch.set_num_threads(1)
    algorithm, envs, budget, settings = ZOO[name]
    stop = StopWhenSolved(TASKS[name], evaluation_seed)
    model = algorithm("MlpPolicy", make_vec_env(stop.task.env, envs, seed=seed), seed=seed, device="cpu", **settings)
    model.learn(budget, stop).save("run/model")
    summary = {"status": "solved" if stop.solved else "finished", "steps": stop.steps}
    RunPaths("run").summary.write_text(json.dumps(summary))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
