"""Gymnasium's -v4 locomotion tasks, changed to move as they did when D4RL (Fu et al., 2020) was logged.

The logs fit a simulator that weighs capsules differently from today's MuJoCo. The -v4 tasks are the base because,
like the logs and unlike -v5, they pay the alive bonus on the step of a fall and give both of Walker2d's feet the
friction that they had then.
"""

import warnings
from typing import Any

import numpy as np

from lightning_rl.utils.errors import import_extra

# Before Gymnasium's own imports, whose error would not name our extra.
mujoco = import_extra("mujoco", "mujoco", "A D4RL env")

from gymnasium.envs.mujoco import MujocoEnv, half_cheetah_v4, hopper_v4, walker2d_v4  # noqa: E402

_DENSITY = 1000.0


def _reweigh(env: MujocoEnv, total_mass: float | None = None) -> None:
    """Weigh each capsule as a solid cylinder that is longer than its straight part by one radius."""
    model = env.model
    for body in range(1, model.nbody):  # body 0 is the world
        geoms = model.geom_bodyid == body
        radius, half_length = model.geom_size[geoms, :2].T
        length = 2 * half_length + radius
        masses = _DENSITY * np.pi * radius**2 * length
        centre = np.average(model.geom_pos[geoms], axis=0, weights=masses)
        squared_offsets = np.square(model.geom_pos[geoms] - centre).sum(axis=1)
        model.body_mass[body] = masses.sum()
        model.body_ipos[body] = centre
        # Motion is planar, so only the transverse inertia acts and it can stand for all three axes.
        model.body_inertia[body] = masses @ ((3 * radius**2 + length**2) / 12 + squared_offsets)
    if total_mass is not None:
        mujoco.mj_setTotalmass(model, total_mass)
    mujoco.mj_setConst(model, env.data)


class HopperD4RL(hopper_v4.HopperEnv):
    """Hopper-v4 with D4RL's masses and contact margin."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.model.geom_margin[:] /= 2  # fitted to the logs on MuJoCo 4.2.0
        _reweigh(self)


class HalfCheetahD4RL(half_cheetah_v4.HalfCheetahEnv):
    """HalfCheetah-v4 with D4RL's masses."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # MuJoCo calls an attribute in Gymnasium's model file deprecated, on the terminal and in a new MUJOCO_LOG.TXT.
        # Users cannot act on that, and the attribute only sets masses, which are replaced below.
        handler = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(lambda text: "settotalmass" in text or warnings.warn(text, stacklevel=2))
        try:
            super().__init__(*args, **kwargs)
        finally:
            mujoco.set_mju_user_warning(handler)
        _reweigh(self, total_mass=14.0)


class Walker2dD4RL(walker2d_v4.Walker2dEnv):
    """Walker2d-v4 with D4RL's masses."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _reweigh(self)
