"""Choose the reader for a source."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from lightning_rl.data.datasets.arrays import Table, read_arrays, read_hdf5, read_npz, settle_shapes
from lightning_rl.data.datasets.choices import Declared
from lightning_rl.data.datasets.columns import Columns
from lightning_rl.data.datasets.csv_table import read_csv
from lightning_rl.data.datasets.dataset import Dataset
from lightning_rl.data.datasets.minari_episodes import MINARI_ID, find_minari_id, read_minari
from lightning_rl.data.datasets.transitions import build_dataset, warn_of_hidden_ends
from lightning_rl.utils.errors import InputError

_ARRAY_READERS = {".hdf5": read_hdf5, ".h5": read_hdf5, ".npz": read_npz}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


def read_dataset(
    source: str | Path | Mapping[str, ArrayLike],
    *,
    columns: Columns | None = None,
    csv: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    action_choices: Declared = None,
) -> Dataset:
    """Read and check logged transitions. Nothing is unpickled, downloaded or imported on a file's say.

    Args:
        source: An HDF5, .npz or CSV file; a Minari dataset's id or folder; or named arrays, such as a dict.
        columns: The columns or keys that hold observations, actions and rewards, and optionally next_observations,
            terminals, timeouts and episode (an id). By default, those with the role's own name.
        csv: How a CSV file is written: separator, decimal, encoding, skip_rows, quotes.
        max_episode_steps: The time limit of the logged episodes, for data that does not mark it.
        action_choices: A list of the actions to choose from, or True for those in the data. Text needs neither.
    """
    if max_episode_steps is not None and (not isinstance(max_episode_steps, int) or max_episode_steps < 1):
        raise InputError(f"max_episode_steps must be a whole number, at least 1; got {max_episode_steps!r}.")
    if csv and not (isinstance(source, str | Path) and Path(source).suffix.lower() in _TEXT_SUFFIXES):
        raise InputError(f"The csv option is only for files that end in {', '.join(_TEXT_SUFFIXES)}.")
    if not isinstance(source, str | Path):
        if not hasattr(source, "keys"):
            raise InputError(f"A dataset is a path, a Minari id or a dict of arrays; got {type(source).__name__}.")
        return _assemble(read_arrays(source, columns or {}, action_choices), max_episode_steps)
    try:
        path = _locate(source)
        if not path.is_dir():
            return _assemble(_read_file(path, columns or {}, csv or {}, action_choices), max_episode_steps)
        if columns or max_episode_steps or action_choices:
            raise InputError(
                "A Minari dataset describes itself; it takes no columns, max_episode_steps or action_choices."
            )
        return read_minari(path)
    except (InputError, OSError) as error:
        raise InputError(f"{source}: {error}") from error


def _locate(source: str | Path) -> Path:
    """The file to read, or a Minari dataset's folder."""
    path = Path(source).expanduser()
    if path.exists():
        return path.parent if path.name == "main_data.hdf5" and path.with_name("metadata.json").exists() else path
    if MINARI_ID.fullmatch(str(source)):
        return find_minari_id(str(source))
    raise InputError("No such file or folder.")


def _read_file(path: Path, columns: Columns, csv: Mapping[str, Any], choices: Declared) -> Table:
    suffix = path.suffix.lower()
    if suffix in _TEXT_SUFFIXES:
        return read_csv(path, columns, csv, choices)
    if suffix in _ARRAY_READERS:
        return _ARRAY_READERS[suffix](path, columns, choices)
    raise InputError(f"A dataset file ends in one of {', '.join([*_ARRAY_READERS, *_TEXT_SUFFIXES])}.")


def _assemble(table: Table, max_episode_steps: int | None) -> Dataset:
    roles, arrays, action_space = table
    dataset = build_dataset(settle_shapes(arrays), max_episode_steps)
    warn_of_hidden_ends(roles, max_episode_steps)
    return replace(dataset, action_space=action_space)
