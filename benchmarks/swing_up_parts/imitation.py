"""mjlab's cart-pole swing-up in NumPy: its masses, rail, observations and reward, at a small part of its cost."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

MASS = 1.1  # of the cart and the pole
MOMENT, INERTIA = 0.05, 0.0344  # the pole's, about its hinge
GRAVITY, FORCE, TICK, TICKS, EPISODE = 9.81, 10.0, 0.01, 5, 1000
RAIL, STIFFNESS, DAMPING, HARDNESS = 1.8, 164.0, 26.3, 0.95  # MuJoCo's soft limit


class SwingUp(VectorEnv):
    """With `staggered`, the first episodes start at random times, as they do in training on the simulator."""

    def __init__(self, num_envs: int, staggered: bool = False) -> None:
        self.num_envs, self.staggered = num_envs, staggered
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = Dict({key: Box(-np.inf, np.inf, (5,)) for key in ("actor", "critic")})
        self.single_action_space = Box(-np.inf, np.inf, (1,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._starts(self.num_envs)
        self.steps = self.np_random.integers(EPISODE if self.staggered else 1, size=self.num_envs)
        return self._observe(), {}

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:
        place, angle, speed, spin = self.state
        force = FORCE * actions[:, 0].clip(-1, 1)
        for _ in range(TICKS):
            sin, lever = np.sin(angle), MOMENT * np.cos(angle)
            torque = MOMENT * GRAVITY * sin
            push = (force + MOMENT * spin**2 * sin - lever * torque / INERTIA) / (MASS - lever**2 / INERTIA)
            side = np.sign(place) * (abs(place) > RAIL)
            held = -DAMPING * speed - STIFFNESS * (place - side * RAIL)
            push += HARDNESS * side * np.minimum(side * (held - push), 0)
            speed += TICK * push
            spin += TICK * (torque - lever * push) / INERTIA
            place += TICK * speed
            angle += TICK * spin
        upright, centred, slow = 1 + np.cos(angle), 1 + 0.1 ** (place**2 / 4), 1 + 0.1 ** (spin**2 / 25)
        gentle = 4 + np.maximum(1 - 0.9 * actions[:, 0] ** 2, 0)
        reward = TICK * TICKS * upright * centred * slow * gentle / 40
        self.steps += 1
        truncated, info = self.steps >= EPISODE, {"final_obs": self._observe()}
        self.state[:, truncated], self.steps[truncated] = self._starts(truncated.sum()), 0
        return self._observe(), reward, np.zeros_like(truncated), truncated, info

    def _starts(self, count: int) -> np.ndarray:
        return (self.np_random.uniform(-1, 1, (count, 4)) * [0, 0.034, 0.01, 0.01] + [0, np.pi, 0, 0]).T.copy()

    def _observe(self) -> dict[str, np.ndarray]:
        place, angle, speed, spin = self.state
        obs = np.stack([place, np.cos(angle), np.sin(angle), speed, spin], axis=1).astype(np.float32)
        return {"actor": obs, "critic": obs}
