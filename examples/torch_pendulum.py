"""A batched env of your own, in torch: Gymnasium's Pendulum-v1, thousands at a time.

lightning-rl fit --model PPO --data.env examples.torch_pendulum:TorchPendulum --data.vectorized true --data.num_envs 256
"""

from math import pi
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

GRAVITY, STEP_SECONDS, MAX_SPEED, MAX_TORQUE = 10.0, 0.05, 8.0, 2.0


class TorchPendulum(VectorEnv):
    """Swing up a rod of one metre and one kilogram. Every tensor has a row for each env, and stays on `device`."""

    def __init__(self, num_envs: int, device: str = "cpu", max_episode_steps: int = 200) -> None:
        self.num_envs, self.device, self.max_episode_steps = num_envs, device, max_episode_steps
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        limits = np.array([1, 1, MAX_SPEED], np.float32)
        self.single_observation_space = gym.spaces.Box(-limits, limits)
        self.single_action_space = gym.spaces.Box(-MAX_TORQUE, MAX_TORQUE, (1,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.generator = torch.Generator(device)  # its own, so that the agent's draws do not change the episodes

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tensor, dict[str, Any]]:
        if seed is not None:
            self.generator.manual_seed(seed)
        self.angle, self.speed = self._draw_starts()
        self.steps = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        return self._observe(), {}

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, dict[str, Any]]:
        torque = actions[:, 0].clamp(-MAX_TORQUE, MAX_TORQUE)
        from_upright = (self.angle + pi) % (2 * pi) - pi
        reward = -(from_upright**2 + 0.1 * self.speed**2 + 0.001 * torque**2)
        acceleration = 1.5 * GRAVITY * self.angle.sin() + 3 * torque
        self.speed = (self.speed + STEP_SECONDS * acceleration).clamp(-MAX_SPEED, MAX_SPEED)
        self.angle = self.angle + STEP_SECONDS * self.speed
        self.steps = self.steps + 1
        truncated = self.steps >= self.max_episode_steps
        info = {"final_obs": self._observe()}  # before the reset: the agent bootstraps from it

        # Draw for every env and choose, as `if truncated.any()` would wait for the GPU on each step.
        angle, speed = self._draw_starts()
        self.angle = torch.where(truncated, angle, self.angle)
        self.speed = torch.where(truncated, speed, self.speed)
        self.steps = torch.where(truncated, 0, self.steps)
        return self._observe(), reward, torch.zeros_like(truncated), truncated, info

    def state_dict(self) -> dict[str, Tensor]:
        """Optional: with this pair of methods, a resumed run goes on exactly where it stopped."""
        return {"angle": self.angle, "speed": self.speed, "steps": self.steps, "generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.angle, self.speed, self.steps = (state[name].to(self.device) for name in ("angle", "speed", "steps"))
        self.generator.set_state(state["generator"])

    def _draw_starts(self) -> tuple[Tensor, Tensor]:
        angle, speed = torch.empty(2, self.num_envs, device=self.device).uniform_(-1, 1, generator=self.generator)
        return pi * angle, speed

    def _observe(self) -> Tensor:
        return torch.stack([self.angle.cos(), self.angle.sin(), self.speed], dim=1)
