"""A Minari dataset on disk. Minari never gets to build its env, which would import whatever the dataset names."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict, Discrete, Text, Tuple

from lightning_rl.data.datasets.arrays import able_to_hold, settle_shapes, to_role
from lightning_rl.data.datasets.dataset import Dataset
from lightning_rl.data.datasets.labels import Vocabulary
from lightning_rl.data.datasets.nested import is_nested, stored
from lightning_rl.data.datasets.transitions import build_dataset
from lightning_rl.spaces.kinds import Choices
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.errors import InputError, import_extra

MINARI_ID = re.compile(r"[-\w][-\w/]*-v\d+")


def find_minari_id(dataset_id: str) -> Path:
    """The folder of a dataset in the local Minari store. Nothing is downloaded."""
    path = _import("minari.storage").get_dataset_path(dataset_id)
    if not path.is_dir():
        raise InputError(f"No such file, and no Minari dataset at {path}. To fetch one: minari download {dataset_id}")
    return path


def read_minari(folder: Path) -> Dataset:
    """Read a dataset from its own folder or from the `data` folder inside."""
    folder = folder / "data" if (folder / "data").is_dir() else folder
    if not (folder / "metadata.json").is_file():
        raise InputError("A folder is read as a Minari dataset, but this one has no data/metadata.json.")
    storages = _import("minari.dataset.minari_storage").MinariStorage
    try:
        metadata = storages.read_raw_metadata(folder)
        if not {"observation_space", "action_space"} <= set(metadata):  # Minari would make the env to find them
            raise InputError("metadata.json does not state the observation and action spaces.")
        storage = storages.read(folder)
        parts = _Parts(storage.observation_space)
        dataset = build_dataset(_join_episodes(storage, parts), in_place=True)
        low, high = metadata.get("ref_min_score"), metadata.get("ref_max_score")
        references = None if low is None or high is None else (float(low), float(high))
    except InputError:
        raise
    except (AssertionError, ImportError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Minari cannot read this dataset ({type(error).__name__}: {error}).") from error
    discrete = isinstance(storage.action_space, Discrete)
    return replace(
        dataset,
        actions=dataset.actions[:, 0].astype(np.int64) if discrete else dataset.actions,
        observation_space=parts.space(),
        action_space=storage.action_space,
        reference_scores=references,
        env_spec=_env_spec(metadata),
    )


def _env_spec(metadata: dict[str, Any]) -> dict[str, Any] | None:
    """As plain values. Learning does not need it, so one that cannot be read counts as absent."""
    try:
        spec = json.loads(metadata.get("eval_env_spec") or metadata["env_spec"])
        return spec if isinstance(spec["id"], str) else None
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


class _Parts:
    """Reads observations of any space. Each different text of a Text part becomes a label."""

    def __init__(self, stated: Space[Any]) -> None:
        self.stated = stated
        self.texts: dict[tuple[str | int, ...], Vocabulary] = {}
        self.observations = Observations(self.space())

    def space(self) -> Space[Any]:
        """With the labels that were read so far."""

        def labelled(space: Space[Any], path: tuple[str | int, ...]) -> Space[Any]:
            if isinstance(space, Dict):
                return Dict([(key, labelled(part, (*path, key))) for key, part in space.items()])
            if isinstance(space, Tuple):
                return Tuple([labelled(part, (*path, place)) for place, part in enumerate(space)])
            if isinstance(space, Text):
                return Choices(self.texts.setdefault(path, Vocabulary("observations")).cells or [""])
            return space

        return labelled(self.stated, ())

    def read(self, obs: Any, check: Callable[[Any, str], np.ndarray]) -> np.ndarray:
        parts = []
        for leaf in self.observations.leaves:
            part = leaf.take(obs)
            if leaf.path in self.texts:
                part = self.texts[leaf.path].encode(np.array([text.strip() for text in part], dtype=object))
            parts.append(check(part, "observations" + leaf.name.removeprefix("obs")))
        return stored(parts, self.observations) if is_nested(self.stated) else parts[0]


def _join_episodes(storage: Any, parts: _Parts) -> dict[str, np.ndarray]:
    """One table in which an episode of T steps has T + 1 rows; the last holds only the final observation."""
    if (space := storage.action_space).shape is None:
        raise InputError(f"The actions are a {type(space).__name__} space. Flatten them to one array a step.")
    episodes, total_steps = storage.total_episodes, storage.total_steps
    if not total_steps:
        raise InputError("The dataset has no steps.")
    miscount = InputError(f"metadata.json counts {total_steps} steps, but the episodes hold another number.")
    arrays: dict[str, np.ndarray] = {}
    start = 0
    for index, episode in enumerate(storage.get_episodes(range(episodes))):
        steps = len(episode["rewards"])
        if start + steps >= total_steps + episodes:
            raise miscount
        for role, values in _check_episode(episode, index, parts).items():
            if role not in arrays:  # filled in place, so that the episodes are never all in memory twice
                arrays[role] = np.zeros((total_steps + episodes, *values.shape[1:]), dtype=values.dtype)
            arrays[role] = able_to_hold(arrays[role], values.dtype)
            arrays[role][start : start + len(values)] = values
        start += steps + 1
        arrays["timeouts"][start - 2 : start, 0] = (0, 1)  # the last step has a successor; the row after it has none
    if start != total_steps + episodes:
        raise miscount
    return settle_shapes(arrays)


def _check_episode(episode: dict[str, Any], index: int, parts: _Parts) -> dict[str, np.ndarray]:
    steps = len(episode["rewards"])

    def check(values: Any, key: str, role: str = "observations") -> np.ndarray:
        values, expected = np.asarray(values), steps + (role == "observations")
        if len(values) != expected:
            raise InputError(f"Episode {index} has {steps} rewards and so needs {expected} {key}, not {len(values)}.")
        return to_role(values, role, key, lambda step: f"episode {index}, step {step}")

    roles = {"actions": "actions", "rewards": "rewards", "terminations": "terminals", "truncations": "timeouts"}
    observations = parts.read(episode["observations"], check)
    return {"observations": observations} | {role: check(episode[key], key, role) for key, role in roles.items()}


def _import(module: str) -> Any:
    return import_extra(module, "offline", "Reading a Minari dataset")
