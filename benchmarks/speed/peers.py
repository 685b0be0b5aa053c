"""Stable-Baselines3, sb3-contrib, SBX and d3rlpy, set to do each case's work."""

from functools import partial
from importlib import import_module
from typing import Any

import torch

from benchmarks.speed.cases import WARMUP, Case, make_dataset, make_env
from benchmarks.speed.contestant import Turns


def train(name: str, case: Case, device: str, turns: Turns) -> None:
    torch.set_num_threads(1)
    if name == "d3rlpy":
        _train_d3rlpy(case, device, turns)
    else:
        algorithm = "MaskablePPO" if case.env == "taxi" else "RecurrentPPO" if case.memory else case.algorithm
        is_contributed = algorithm in ("TRPO", "MaskablePPO", "RecurrentPPO")
        package = "sbx" if name == "sbx" else "sb3_contrib" if is_contributed else "stable_baselines3"
        _train_baselines(getattr(import_module(package), algorithm), case, device, turns)


def _train_baselines(algorithm: Any, case: Case, device: str, turns: Turns) -> None:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env

    class Clock(BaseCallback):
        def _on_training_start(self) -> None:
            turns.started()

        def _on_rollout_start(self) -> None:
            turns.tick(self.num_timesteps)

        def _on_step(self) -> bool:
            return True

    options: dict[str, Any] = {"batch_size": case.batch_size, "policy_kwargs": {"net_arch": list(case.hidden)}}
    if case.algorithm == "PPO":
        options |= {"n_steps": case.cycle, "n_epochs": case.updates}
    elif case.algorithm == "TRPO":
        options |= {"n_steps": case.cycle, "n_critic_updates": case.updates, "cg_max_steps": 10}
    else:
        options |= {
            "train_freq": case.cycle,
            "gradient_steps": case.updates,
            "learning_starts": WARMUP,
            "buffer_size": 50_000,
        }
    if case.algorithm == "DQN":
        options |= {"exploration_initial_eps": 0.05, "exploration_final_eps": 0.05, "target_update_interval": 250}
    envs = make_vec_env(partial(make_env, case.env), case.envs)
    policy = "CnnPolicy" if case.env == "frames" else "MlpPolicy"
    if case.memory:
        policy, options["policy_kwargs"]["lstm_hidden_size"] = "MlpLstmPolicy", case.memory
    if case.hindsight:
        policy, options["replay_buffer_class"] = "MultiInputPolicy", import_module("stable_baselines3").HerReplayBuffer
        options["replay_buffer_kwargs"] = {"n_sampled_goal": case.hindsight}
    algorithm(policy, envs, device=device, seed=0, **options).learn(case.budget, Clock())


def _train_d3rlpy(case: Case, device: str, turns: Turns) -> None:
    import d3rlpy

    network = d3rlpy.models.VectorEncoderFactory(list(case.hidden))
    options = {"actor_encoder_factory": network, "critic_encoder_factory": network, "batch_size": case.batch_size}
    if case.algorithm == "IQL":
        config = d3rlpy.algos.IQLConfig(value_encoder_factory=network, **options)
    else:
        config = d3rlpy.algos.TD3PlusBCConfig(**options)
    dataset = d3rlpy.dataset.MDPDataset(**make_dataset())
    turns.started()
    config.create(device="cuda:0" if device == "cuda" else "cpu:0").fit(
        dataset,
        n_steps=case.budget,
        show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        callback=lambda _, epoch, step: turns.tick(step),
    )
