"""Writing what a policy does as a Minari dataset."""

import json
import re
import tempfile
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import concatenate, create_empty_array
from tqdm import tqdm

from lightning_rl.acting.player import PlayPlan
from lightning_rl.agent.agent import Agent
from lightning_rl.data.datasets.minari_episodes import MINARI_ID
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.layers import faithful_spec
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.model.teams import find_team
from lightning_rl.runs.steps import Step, lives
from lightning_rl.spaces.kinds import Teams
from lightning_rl.utils.credentials import scrubbed
from lightning_rl.utils.errors import InputError, RunError, import_extra
from lightning_rl.utils.files import require_new
from lightning_rl.utils.plain_values import plain, with_text_changed


class Recording(NamedTuple):
    folder: Path
    episodes: int
    steps: int
    is_cut: bool  # its last episode, by the count of steps


def record(
    agent: Agent,
    data: RunData,
    out: str,
    *,
    episodes: int | None,
    steps: int | None,
    seed: int,
    explore: bool,
    team: str | None = None,
) -> Recording:
    """Play until either count is reached. `out` is a new folder or a Minari id, and appears only once it is whole."""
    minari = import_extra("minari", "offline", "Recording")
    import_extra("h5py", "offline", "Recording")
    folder, dataset_id = _destination(minari, out)
    spaces, spec = data.spaces(), None if data.is_batched else _storable_spec(data.evaluation_recipe)
    team = find_team(spaces[0], team) if team or isinstance(spaces[0], Teams) else ""
    spaces = (spaces[0][team], spaces[1][team]) if team else spaces  # type: ignore[index]
    if spaces[1].shape is None:
        warnings.warn(f"Minari can read {type(spaces[1]).__name__} actions, but OfflineData cannot.", stacklevel=2)
    with _scratch_beside(folder) as scratch:
        draft = Path(scratch, "dataset").absolute()  # Minari mishandles a relative path
        draft.mkdir()
        storage = minari.dataset.minari_storage.MinariStorage.new(draft / "data", *spaces, spec, jpeg_encoding=False)
        storage.update_metadata(
            {"dataset_id": dataset_id, "minari_version": minari.__version__, "algorithm_name": type(agent).__name__}
        )
        plan = PlayPlan(episodes, seed, explore, wants_observations=True, renews_envs=False)
        with closing(agent.evaluator.play(data.evaluation_envs(plan.envs_wanted), plan)) as played:
            counted = tqdm(islice(played, steps), total=steps, unit="step", disable=None, leave=False)
            ends: deque[bool] = deque(maxlen=1)
            storage.update_episodes(
                minari.data_collector.EpisodeBuffer(**columns)
                for columns in _episodes(_noting_ends(counted, ends), *spaces, None if data.is_batched else seed, team)
            )
        recording = Recording(folder, storage.total_episodes, storage.total_steps, not all(ends))
        try:
            draft.rename(folder)  # which fails, and replaces nothing, if the folder has been filled meanwhile
        except OSError as error:
            raise RunError(f"Cannot write {folder}: {error.strerror}.") from error
    namespace = dataset_id.rpartition("/")[0]
    if namespace and namespace not in minari.namespace.list_local_namespaces():
        minari.namespace.create_namespace(namespace)
    return recording


def _destination(minari: Any, out: str) -> tuple[Path, str]:
    """The folder, and the id that goes in its metadata. The rule is the one by which `read_dataset` finds it again."""
    folder = Path(out).expanduser()
    if MINARI_ID.fullmatch(out) and not folder.exists():
        try:
            minari.dataset.minari_dataset.parse_dataset_id(out)
        except ValueError as error:
            raise InputError(f"Minari refuses the id {out}: a namespace needs two letters or more.") from error
        folder, dataset_id = minari.storage.get_dataset_path(out), out
    else:
        dataset_id = re.sub(r"-v\d+$", "", re.sub(r"[^-\w]", "_", folder.name)) + "-v0"
    require_new(folder, "--out")
    if folder.suffix.lower() in (".csv", ".h5", ".hdf5", ".npz"):
        raise InputError(f"record writes a Minari dataset, which is a folder, not a {folder.suffix} file.")
    return folder, dataset_id


def _scratch_beside(folder: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".recording-", dir=folder.parent)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror} ({error.filename}).") from error


def _storable_spec(recipe: EnvRecipe) -> Any:
    """What lets Minari make the env again, unless that holds a Python object."""
    with closing(recipe.make()) as env:
        try:
            spec = faithful_spec(env)
            return spec and spec.from_json(json.dumps(with_text_changed(plain(json.loads(spec.to_json())), scrubbed)))
        except (TypeError, ValueError):
            return None


def _noting_ends(steps: Iterable[Step], ends: deque[bool]) -> Iterator[Step]:
    for step in steps:
        ends.append(step.terminated or step.truncated)
        yield step


def _episodes(
    steps: Iterable[Step], observation_space: Space[Any], action_space: Space[Any], seed: int | None, team: str
) -> Iterator[dict[str, Any]]:
    """Minari's columns. An episode of a batch has no seed of its own."""
    groups = groupby(steps, key=lambda step: step.episode)
    played = ((number, life) for number, group in groups for life in lives(group))
    for number, episode in (pair for pair in played if pair[1][0].team == team):
        truncations = np.array([step.truncated for step in episode])
        truncations[-1] |= not episode[-1].terminated  # where the count of steps cut it short
        yield {
            "seed": None if seed is None else seed + number,
            "observations": _stacked(observation_space, [episode[0].obs, *(step.next_obs for step in episode)]),
            "actions": _stacked(action_space, [step.action for step in episode]),
            "rewards": np.array([step.reward for step in episode]),
            "terminations": np.array([step.terminated for step in episode]),
            "truncations": truncations,
            "infos": {},
        }


def _stacked(space: Space[Any], values: list[Any]) -> Any:
    empty: Any = create_empty_array(space, len(values))
    return concatenate(space, values, empty)
