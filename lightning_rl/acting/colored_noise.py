"""Exploration noise whose power falls as 1/f^color (Eberhard et al., 2023; Hollenstein et al., 2024).

The papers filter a thousand steps at once by FFT, which for thousands of envs is too much to keep. This is Voss's sum
of octaves: octave k is drawn anew every 2^k steps. That takes two draws a step on average, and each sum is exactly
standard normal. As in Hollenstein et al., it runs on from one episode into the next.
"""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from lightning_rl.utils.arrays import Array, Place, to_host, to_place
from lightning_rl.utils.devices import forked_generators
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import NonNegative

Color = Annotated[NonNegative, Field(le=2)]
# The steps so far, and for each octave its sum with all slower ones, [draw, row, value]. Nothing writes to these.
Course = tuple[int, list[Array]]

AHEAD = 4096  # numbers that are drawn at once, so that a small batch pays for NumPy's calls only now and then
AHEAD_ON_A_DEVICE = 2**18


class ColoredNoise:
    """For `size` values in each row of a batch, all independent of each other."""

    def __init__(self, color: float, size: int) -> None:
        # Slow octaves leave a short warm-up leaning to one side, but noise that is redder than pink consists of them.
        octaves = 7 if color <= 1 else 10
        # With these, the Haar wavelet's variance grows by 2^(color − 1) an octave, as it does for that spectrum.
        variances = np.array([1, *((1 - 2**-color) * 2 ** (octave * (color - 1)) for octave in range(1, octaves))])
        self.weights, self.size = np.sqrt(variances / variances.sum()).tolist(), size

    def draw(self, course: Course | None, rows: int, random: np.random.Generator, place: Place) -> tuple[Array, Course]:
        """One step's noise, and the course to give to the next call. A batch of another size starts a new one."""
        time, sums = course if course and course[1][0].shape[1] == rows else (0, [])
        if not sums or time % len(sums[0]) == 0:
            sums = self._next_block(time, sums, rows, random, place)
        return to_place(sums[0][time % len(sums[0])], place), (time + 1, sums)

    def _next_block(self, time: int, old: list[Array], rows: int, random: Any, place: Place) -> list[Array]:
        shape, sums = (rows, self.size), list[Array]()
        ahead = AHEAD if place is None or place.type == "cpu" else AHEAD_ON_A_DEVICE
        steps = len(old[0]) if old else 2 ** ((ahead // max(1, rows * self.size) or 1).bit_length() - 1)
        for octave in reversed(range(len(self.weights))):
            if time % 2**octave:
                sums.insert(0, to_place(old[octave], place))
                continue
            fresh = self.weights[octave] * _normal((max(1, steps >> octave), *shape), random, place)
            if sums:
                fresh = (fresh.reshape(len(sums[0]), -1, *shape) + sums[0][:, None]).reshape(-1, *shape)
            sums.insert(0, fresh)
        return sums


def noise_of(agent: Any) -> ColoredNoise | None:
    """None where it is white, or where no action is continuous."""
    color = agent.noise_color if "noise_color" in agent.setting_types else 0
    if color and not agent.actions.continuous and color != type(agent).noise_color:
        raise InputError(f"noise_color is for Box actions, but these are {agent.actions.space}. Leave it out.")
    return ColoredNoise(color, agent.actions.continuous) if color and agent.actions.continuous else None


def _normal(shape: tuple[int, ...], random: np.random.Generator, place: Place) -> Array:
    if place is None or place.type == "cpu":
        return to_place(random.standard_normal(shape, np.float32), place)
    with forked_generators(place, int(random.integers(2**63))):  # so that drawing steps ahead changes no other draw
        return torch.randn(shape, device=place)


def stored_course(course: Course | None) -> Course | None:
    """As a checkpoint holds it. `draw` takes this form too."""
    return course and (course[0], [torch.tensor(to_host(each)) for each in course[1]])
