"""The teacher of student.yaml, a linear rule that keeps the pole up for all 1,000 steps."""

from typing import Any


def steer(obs: dict[str, Any]) -> list[float]:
    place, angle, speed, spin = obs["privileged"]
    return [min(3, max(-3, 0.3 * place + 6 * angle + 0.5 * speed + 0.8 * spin))]
