"""The env that a dataset says it was recorded in: whether a run may evaluate there without being asked to."""

import warnings
from dataclasses import asdict
from typing import Any

import gymnasium as gym

from lightning_rl.data.datasets.dataset import Dataset
from lightning_rl.envs.making import SELF_REGISTERING, EnvRecipe, find_env
from lightning_rl.envs.masks import ActionMasks
from lightning_rl.spaces.kinds import Masked
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log

# Any other env might drive a real machine, so a dataset's word is not enough to act in it.
SIMULATOR_PACKAGES = ("gymnasium", "lightning_rl", *(package for _, package, _ in SELF_REGISTERING))


def usable_env(dataset: Dataset, spaces: tuple[gym.Space[Any], gym.Space[Any]]) -> str | None:
    """The env's id, if that alone makes the same env here. Says what it decided, and never stops a run."""
    if dataset.env_spec is None:
        return None
    if obstacle := _obstacle(dataset.env_spec, spaces):
        log.info(
            f"The dataset was recorded in {dataset.env_id!r}, but nothing is evaluated there: {obstacle}. "
            "To evaluate, name an env with --data.env."
        )
        return None
    log.info(f"Evaluating in {dataset.env_id}, which the dataset names. --data.eval_episodes 0 turns that off.")
    return dataset.env_id


def warn_of_other_env(dataset: Dataset, env: object) -> None:
    if dataset.env_id and isinstance(env, str):
        given = env.rpartition(":")[2]
        # A class, or an id without its version, could be the same env.
        if "-v" in given and given != dataset.env_id:
            warnings.warn(f"The dataset was recorded in {dataset.env_id!r}, but is evaluated in {env}.", stacklevel=2)


def _obstacle(recorded: dict[str, Any], spaces: tuple[gym.Space[Any], gym.Space[Any]]) -> str | None:
    env_id = recorded["id"]
    if ":" in env_id:
        return "a dataset may not have a module imported"
    try:
        find_env(env_id)
    except InputError:
        return "that env is not installed"
    registered = gym.registry.get(env_id)
    if registered is None or str(registered.entry_point).replace(":", ".").split(".")[0] not in SIMULATOR_PACKAGES:
        return "only well-known simulators are started on a dataset's word"
    arguments = recorded.get("kwargs") or {}
    if (
        not isinstance(arguments, dict)
        or arguments | {"render_mode": None} != registered.kwargs | {"render_mode": None}
        or (recorded.get("additional_wrappers") or []) not in ([], [asdict(ActionMasks.wrapper_spec())])
        or recorded.get("max_episode_steps") != registered.max_episode_steps
    ):
        return "it had other arguments, wrappers or another time limit than its id gives"
    recipe = EnvRecipe(env_id, action_masks=isinstance(spaces[0], Masked))
    try:
        return None if recipe.spaces() == spaces else "its spaces differ from the dataset's"
    except InputError as error:
        return str(error).removesuffix(".")
