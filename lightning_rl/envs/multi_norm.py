"""MultiNorm, the toy task published with ALH (github.com/nbtpj/ALH): a walk on a line with a misleading reward."""

import math
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from lightning_rl.utils.errors import InputError

LOW, HIGH = 0.0, 600.0  # leaving this range ends the episode
MAX_MOVE = 6.0
HARD_STARTS = (200.0, 260.0)
MEANS = (0.0, 120.0, 240.0, 360.0, 480.0, 600.0)
WEIGHTS = (-81.0, -27.0, 3.0, -9.0, 27.0, -81.0)
SIGMA = 20.0

_BUMPS = [(mean, weight / (SIGMA * math.sqrt(2 * math.pi))) for mean, weight in zip(MEANS, WEIGHTS, strict=True)]
_FALL_OFF = -0.5 / SIGMA**2
_HALF_RANGE = HIGH / 2

_FRAME_HEIGHT, _FRAME_WIDTH, _FRAME_MARGIN = 160, 640, 20  # one pixel per unit of state
_ZERO_ROW, _PIXELS_PER_REWARD = 48, 64


def reward(states: ArrayLike) -> np.ndarray:
    """The reward for arriving in each state: a weighted sum of six normal densities."""
    means, heights = np.transpose(_BUMPS)
    return np.exp(_FALL_OFF * (np.asarray(states, dtype=float)[..., None] - means) ** 2) @ heights


class MultiNorm(gymnasium.Env[np.ndarray, np.ndarray]):
    """Move by up to 6 a step on [0, 600]. The best place is 480; a small peak at 240 lies between two valleys.

    Args:
        hard: Start near the small peak, in [200, 260], instead of anywhere.
        scaled: Observe state / 300 - 1 instead of the state.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, hard: bool = False, scaled: bool = False, render_mode: str | None = None) -> None:
        self.hard, self.scaled, self.render_mode = hard, scaled, render_mode
        # The step that ends an episode overshoots the range.
        self.observation_space = Box(self.to_observation(LOW - MAX_MOVE), self.to_observation(HIGH + MAX_MOVE))
        self.action_space = Box(-MAX_MOVE, MAX_MOVE, shape=(1,))
        self.state = _HALF_RANGE

    def to_observation(self, states: ArrayLike) -> np.ndarray:
        """States of shape [...] as observations of shape [..., 1]."""
        values = np.asarray(states, dtype=float)[..., None]
        return (values / _HALF_RANGE - 1 if self.scaled else values).astype(np.float32)

    def to_state(self, observations: ArrayLike) -> np.ndarray:
        """Observations of shape [..., 1] as states of shape [...]."""
        values = np.asarray(observations, dtype=float)[..., 0]
        return (values + 1) * _HALF_RANGE if self.scaled else values

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Draw a start, or take it from `options={"state": ...}`."""
        super().reset(seed=seed)
        drawn = self.np_random.uniform(*(HARD_STARTS if self.hard else (LOW, HIGH)))
        start = float((options or {}).get("state", drawn))
        if not LOW <= start <= HIGH:
            raise InputError(f"A MultiNorm episode starts between {LOW:g} and {HIGH:g}; got {start:g}.")
        self.state = start
        return self.to_observation(start), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        move = np.asarray(action).item()
        if math.isnan(move):
            raise InputError("MultiNorm was given NaN as an action.")
        state = self.state = self.state + min(max(move, -MAX_MOVE), MAX_MOVE)
        # `reward` and `to_observation` in plain floats, which are several times faster on one state.
        gain = sum([height * math.exp(_FALL_OFF * (state - mean) ** 2) for mean, height in _BUMPS])
        observation = np.array([state / _HALF_RANGE - 1 if self.scaled else state], dtype=np.float32)
        return observation, gain, not LOW <= state <= HIGH, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frame = self._landscape.copy()
        column = round(self.state) + _FRAME_MARGIN
        row = round(_ZERO_ROW - _PIXELS_PER_REWARD * float(reward(self.state)))
        frame[:, column] = frame[row - 4 : row + 5, column - 4 : column + 5] = (20, 40, 110)
        return frame

    @cached_property
    def _landscape(self) -> np.ndarray:
        """The reward as a filled curve, green where positive and red where negative, with the exits in grey."""
        states = np.arange(_FRAME_WIDTH) - _FRAME_MARGIN
        levels = (_ZERO_ROW - np.arange(_FRAME_HEIGHT)[:, None]) / _PIXELS_PER_REWARD
        rewards = reward(states)
        frame = np.full((_FRAME_HEIGHT, _FRAME_WIDTH, 3), 250, dtype=np.uint8)
        frame[(levels > 0) & (levels <= rewards)] = (100, 200, 130)
        frame[(levels < 0) & (levels >= rewards)] = (235, 140, 130)
        frame[_ZERO_ROW] = 120
        frame[:, (states < LOW) | (states > HIGH)] = 190
        return frame
