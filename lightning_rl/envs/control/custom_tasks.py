"""The four tasks that the DAC paper (Zhang and Whiteson, 2019) adds to the suite. Only their rewards are new."""

import math
from collections.abc import Callable
from typing import Any

from dm_control.utils.rewards import tolerance


def _reaches(value: float, goal: float, **falling_off: Any) -> float:
    return float(tolerance(value, bounds=(goal, math.inf), **falling_off))


def _posture(physics: Any, height: float) -> float:
    return 0.75 * _reaches(physics.torso_height(), height, margin=height / 2) + 0.125 * (1 + physics.torso_upright())


def cheetah_backward(physics: Any) -> float:
    return min(max(-physics.speed() / 10, 0.0), 1.0)


def fish_downleft(physics: Any) -> float:
    return _reaches(-physics.upright(), 1, margin=1)


def walker_squat(physics: Any) -> float:
    return _posture(physics, height=0.6)


def walker_backward(physics: Any) -> float:
    pace = min(max(-physics.horizontal_velocity(), 0.0), 1.0)
    return _posture(physics, height=1.2) * (1 + 5 * pace) / 6


# (domain, task): the suite's task that it changes, and its reward
CUSTOM_TASKS: dict[tuple[str, str], tuple[str, Callable[[Any], float]]] = {
    ("cheetah", "backward"): ("run", cheetah_backward),
    ("fish", "downleft"): ("upright", fish_downleft),
    ("walker", "squat"): ("stand", walker_squat),
    ("walker", "backward"): ("walk", walker_backward),
}
