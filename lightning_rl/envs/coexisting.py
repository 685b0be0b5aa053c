"""Finding out, before training, whether the envs that a run needs can be open at the same time."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from gymnasium.vector import SyncVectorEnv

from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.batched.pool import ProcessPool, SimulatorPool
from lightning_rl.envs.given import FACTORY
from lightning_rl.utils.errors import InputError, LightningRLError


def require_separate_envs(training: EnvGroup, evaluation: EnvGroup | None) -> None:
    """Opens two training envs if the run has several, and an evaluation env beside them."""
    if training.count == 1 and evaluation is None:
        return
    name = training.recipe.name
    with ExitStack() as stack:
        try:
            bare = _bare_envs(stack.enter_context(replace(training, count=min(2, training.count)).held_open()))
        except LightningRLError as error:
            if training.count == 1 or training.is_batched:
                raise
            raise InputError(
                f"{name} can be made once, but not twice at the same time. Use num_envs=1. {error}"
            ) from error
        if len(set(map(id, bare))) < len(bare):
            raise InputError(
                f"{name} returns the same env object each time, so the {training.count} envs would be one. {FACTORY}."
            )
        if evaluation is None:
            return
        try:
            others = _bare_envs(stack.enter_context(evaluation.held_open()))
        except LightningRLError as error:
            raise InputError(
                f"Evaluation needs an env of its own, and that cannot be made while {name} is open for training. "
                f"Set eval_episodes=0 and use `test` afterwards, or give another eval_env. {error}"
            ) from error
        if set(map(id, bare)) & set(map(id, others)):
            raise InputError(
                f"{name} returns the same env object each time, so evaluation would reset the training env in "
                f"mid-episode. {FACTORY}; or pass the object itself, EnvData(env); or set eval_episodes=0."
            )


def _bare_envs(opened: Any) -> list[Any]:
    """Those in this process. Each worker has a copy of its own."""
    if isinstance(opened, SimulatorPool):
        return [] if isinstance(opened, ProcessPool) else [simulator.unwrapped for simulator in opened.simulators]
    bare = opened.unwrapped
    return [env.unwrapped for env in bare.envs] if isinstance(bare, SyncVectorEnv) else [bare]
