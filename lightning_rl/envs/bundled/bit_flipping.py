"""Bit flipping (Andrychowicz et al., 2017): a goal that random actions almost never reach."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary

from lightning_rl.utils.errors import InputError

_BIT_PIXELS = 16
_COLOURS = np.array([(245, 245, 245), (20, 40, 110)], np.uint8)


class BitFlipping(gymnasium.Env[Any, Any]):
    """Flip one bit a step until all match the goal. There are as many steps as bits, and each miss costs 1.

    Args:
        bits: How many there are.
        random_goal: Draw a goal for each episode, as in the paper, instead of all ones.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, bits: int = 10, random_goal: bool = False, render_mode: str | None = None) -> None:
        if type(bits) is not int or bits < 1:
            raise InputError(f"bits must be a whole number, at least 1; got {bits!r}.")
        self.bits, self.random_goal, self.render_mode = bits, random_goal, render_mode
        self.state, self.goal, self.steps = np.zeros(bits, np.int8), np.ones(bits, np.int8), 0
        self.observation_space = Dict({key: MultiBinary(bits) for key in self._observe()})
        self.action_space = Discrete(bits)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        if self.random_goal:
            self.goal = self.np_random.integers(2, size=self.bits, dtype=np.int8)
        self.state, self.steps = self.goal, 0
        while np.array_equal(self.state, self.goal):
            self.state = self.np_random.integers(2, size=self.bits, dtype=np.int8)
        return self._observe(), {}

    def step(self, action: int) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        if not 0 <= action < self.bits:
            raise InputError(f"Bit flipping's actions are 0 to {self.bits - 1}; got {action!r}.")
        self.state[action] ^= 1
        self.steps += 1
        arrived = bool(self.compute_terminated(self.state, self.goal, {}))
        return self._observe(), arrived - 1.0, arrived, self.steps >= self.bits, {"is_success": arrived}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        return (achieved_goal == desired_goal).all(axis=-1)

    def render(self) -> Any:
        """The goal above the state."""
        if self.render_mode is None:
            return None
        return _COLOURS[np.stack([self.goal, self.state])].repeat(_BIT_PIXELS, axis=0).repeat(_BIT_PIXELS, axis=1)

    def _observe(self) -> dict[str, np.ndarray]:
        return {"observation": self.state.copy(), "achieved_goal": self.state.copy(), "desired_goal": self.goal.copy()}
