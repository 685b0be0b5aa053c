"""A batched simulator as an env: balance a pole in MuJoCo Warp. After `pip install mujoco-warp`, from this folder:

lightning-rl fit --model PPO --model.rollout_steps 32 --model.batch_size 1024 --model.passes 5 --model.lr 3e-3 \
    --data.env warp_cartpole:WarpCartPole --data.vectorized true --data.num_envs 256 \
    --data.steps 200000 --data.eval_every 50000 --best_by evaluation
"""

from typing import Any

import gymnasium as gym
import mujoco
import mujoco_warp
import numpy as np
import torch
import warp
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

MAX_OFFSET, MAX_ANGLE, START_NOISE = 2.0, 0.25, 0.05
MODEL = """
<mujoco>
  <option timestep="0.02"><flag contact="disable"/></option>
  <worldbody>
    <body name="cart">
      <joint name="rail" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.2 0.1 0.05" mass="1"/>
      <body name="pole">
        <joint type="hinge" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0 0 1" size="0.02" mass="0.1"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="rail" gear="10" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


class WarpCartPole(VectorEnv):
    """A reward of 1 for each step until the pole falls or the cart runs off. The library resets the envs that end."""

    def __init__(self, num_envs: int, device: str = "cpu", max_episode_steps: int = 500) -> None:
        self.num_envs, self.device, self.max_episode_steps = num_envs, device, max_episode_steps
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.single_observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))  # offset, angle, and their speeds
        self.single_action_space = gym.spaces.Box(-1, 1, (1,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.generator = torch.Generator(device)
        self.steps = torch.zeros(num_envs, dtype=torch.long, device=device)
        model = mujoco.MjModel.from_xml_string(MODEL)
        with warp.ScopedDevice(device):
            self.model, self.data = mujoco_warp.put_model(model), mujoco_warp.make_data(model, nworld=num_envs)
        # These share the simulator's memory: write them in place, and hand out only copies.
        self.position, self.speed, self.control = map(warp.to_torch, (self.data.qpos, self.data.qvel, self.data.ctrl))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tensor, dict[str, Any]]:
        if seed is not None:
            self.generator.manual_seed(seed)
        mask = (options or {}).get("reset_mask", torch.ones_like(self.steps, dtype=torch.bool))
        # Without contacts or limits, positions and speeds are the whole state. Otherwise, see mujoco_warp.reset_data.
        for values in (self.position, self.speed):
            start = torch.empty_like(values).uniform_(-START_NOISE, START_NOISE, generator=self.generator)
            values.copy_(torch.where(mask[:, None], start, values))
        self.steps.masked_fill_(mask, 0)
        return self._observe(), {}

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, dict[str, Any]]:
        self.control.copy_(actions)
        with warp.ScopedDevice(self.device):
            mujoco_warp.step(self.model, self.data)
        self.steps += 1
        offset, angle = self.position.abs().unbind(dim=1)
        terminated = (offset > MAX_OFFSET) | (angle > MAX_ANGLE)
        return self._observe(), torch.ones_like(angle), terminated, self.steps >= self.max_episode_steps, {}

    def state_dict(self) -> dict[str, Tensor]:
        state = {name: getattr(self, name).clone() for name in ("position", "speed", "steps")}
        return state | {"generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name in ("position", "speed", "steps"):
            getattr(self, name).copy_(state[name])
        self.generator.set_state(state["generator"])

    def _observe(self) -> Tensor:
        return torch.cat([self.position, self.speed], dim=1)
