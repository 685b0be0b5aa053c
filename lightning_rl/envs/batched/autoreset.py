"""How a `VectorEnv` starts its next episodes, and whether their last observations survive that."""

import copy
from contextlib import closing, suppress
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from torch import Tensor

from lightning_rl.envs.batched.pool import ShieldedWorkers
from lightning_rl.envs.given import BorrowedBatch
from lightning_rl.envs.masks import BatchActionMasks
from lightning_rl.utils.arrays import Array
from lightning_rl.utils.errors import FAULTS, InputError

MODE = "autoreset_mode"


def declare_mode(env: VectorEnv, assumed: AutoresetMode | None) -> None:
    """In metadata of its own, where wrappers look. Gymnasium 1.2 and ALE write it in a dict that other envs share."""
    bare = env.unwrapped
    by_wrapper = None if env.metadata is bare.metadata else env.metadata.get(MODE)
    if mode := by_wrapper or getattr(bare, MODE, None) or bare.metadata.get(MODE) or assumed:
        with suppress(AttributeError):  # a property
            env.metadata = {**env.metadata, MODE: AutoresetMode(mode)}


def require_usable_mode(env: VectorEnv, name: str) -> None:
    if env.metadata.get(MODE) is None:
        raise InputError(
            f'{name} does not say when it resets an env whose episode has ended. Set its metadata["{MODE}"] to '
            "AutoresetMode.SAME_STEP (at once), NEXT_STEP (in place of the next step) or DISABLED (on request)."
        )
    bare = env.unwrapped
    if isinstance(bare, AsyncVectorEnv) and bare.autoreset_mode is AutoresetMode.SAME_STEP and _reuses_array(bare):
        raise InputError(
            f"The envs of {name} reset the array that their step returned, so in mode SAME_STEP their workers lose "
            f"each episode's last observation. Return a copy, or give the AsyncVectorEnv another {MODE}."
        )


def mode_to_step_in(env: VectorEnv) -> AutoresetMode:
    mode = AutoresetMode(env.metadata[MODE])
    # These two also reset on request, which wastes no step. A wrapper around them might not expect that.
    while isinstance(env, BorrowedBatch | BatchActionMasks | ShieldedWorkers):
        env = env.env
    can_be_asked = type(env) in (SyncVectorEnv, AsyncVectorEnv)
    return AutoresetMode.DISABLED if mode is AutoresetMode.NEXT_STEP and can_be_asked else mode


def share_memory(one: Array, other: Array) -> bool:
    if isinstance(one, Tensor) and isinstance(other, Tensor):
        return one is other or one.data_ptr() == other.data_ptr() != 0
    return isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and np.shares_memory(one, other)


def _reuses_array(batch: Any) -> bool:
    with closing(batch.env_fns[0]()) as env, suppress(*FAULTS):  # a fault shows again, with its step
        env.reset(seed=0)
        env.action_space.seed(0)
        kept = copy.deepcopy(obs := env.step(env.action_space.sample())[0])
        env.reset()
        return not data_equivalence(obs, kept, exact=True)
    return False
