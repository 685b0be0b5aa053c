"""rsl_rl's own runner and PPO, on the same torch env as ours."""

from typing import Any

import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict
from torch import Tensor

from benchmarks.speed.cases import Case, make_batched_env
from benchmarks.speed.contestant import Turns


class Adapter(VecEnv):
    """A torch VectorEnv with same-step resets, in rsl_rl's terms."""

    def __init__(self, env: Any) -> None:
        self.env, self.cfg = env, {}
        self.num_envs, self.num_actions, self.device = env.num_envs, env.single_action_space.shape[0], env.device
        self.obs, _ = env.reset(seed=0)

    def get_observations(self) -> TensorDict:
        return TensorDict({"policy": self.obs}, batch_size=[self.num_envs])

    def step(self, actions: Tensor) -> tuple[TensorDict, Tensor, Tensor, dict[str, Tensor]]:
        self.obs, reward, terminated, truncated, _ = self.env.step(actions)
        return self.get_observations(), reward, terminated | truncated, {"time_outs": truncated}


def train(name: str, case: Case, device: str, turns: Turns) -> None:
    """`name` is rsl_rl, as it comes, or rsl_rl-compiled, with its option to compile the networks."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network = {"class_name": "MLPModel", "hidden_dims": case.hidden, "activation": "tanh", "obs_normalization": False}
    settings = {
        "num_steps_per_env": case.cycle,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": case.updates,
            "num_mini_batches": case.minibatches,
            "schedule": "fixed",
            "learning_rate": 3e-4,
            "use_clipped_value_loss": False,  # ours does not clip it either
        },
        "torch_compile_mode": "default" if name == "rsl_rl-compiled" else None,
        "save_interval": case.budget,
    }
    # With a folder it keeps episode statistics and writes to TensorBoard, as ours does.
    runner = OnPolicyRunner(Adapter(make_batched_env(case, device)), settings, log_dir=name, device=device)
    # An update ends by reading its losses, so a GPU has finished by the time of the tick.
    runner.iteration_callbacks.append(lambda _, cycle, *__: turns.tick((cycle + 1) * case.cycle * case.envs))
    turns.started()
    runner.learn(case.budget // (case.cycle * case.envs))
