"""The checkpoint file: Lightning's layout with one section of ours, holding only tensors and plain values."""

import io
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor

from lightning_rl.runs.config import FORMAT_VERSION
from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.migrations import SECTION, migrate
from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.files import reason_of, replacing
from lightning_rl.utils.paths import as_path, is_remote


def find_checkpoint(path: str | Path) -> Path:
    """A checkpoint file, or a run folder's best one."""
    path = as_path(path)
    found = RunPaths(path).best if path.is_dir() else path
    if not found.is_file():
        last = RunPaths(path).last
        hint = f" A run writes it once learning has begun. For its latest weights, name {last}." * last.is_file()
        raise InputError(f"There is no checkpoint at {found}.{hint}")
    return found


def write_checkpoint(checkpoint: dict[str, Any], path: str | Path, *, keep: bool = False) -> None:
    path = as_path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to save to, such as {path / 'agent.ckpt'}.")
    with replacing(path, keep=keep) as file:
        torch.save(checkpoint, file)


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load onto the CPU. Nothing that the file names is imported or run."""
    path = find_checkpoint(path)
    source = _downloaded(path) if is_remote(path) else path
    try:
        with zipfile.ZipFile(source) as archive:
            if "_stable_baselines3_version" in archive.namelist():
                raise InputError(f"{path} is a model of Stable-Baselines3, which only that library can load.")
            if archive.testzip() is not None:  # torch.load does not look at the checksums
                raise zipfile.BadZipFile("a checksum is wrong")
        if isinstance(source, io.BytesIO):
            source.seek(0)
        checkpoint = torch.load(source, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        held = f"a pickled object ({named[1]})" if named else "a pickled object"
        raise InputError(f"{path} is refused: it holds {held}, and loading that could run code.") from error
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # damage shows as almost any exception of zipfile's or torch's
        raise InputError(f"{path} is damaged, or is not a checkpoint ({str(error).splitlines()[0]}).") from error
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get(SECTION), dict):
        raise InputError(f"{path} is not a checkpoint of lightning_rl.")
    migrate(checkpoint)
    if (version := checkpoint[SECTION].get("format")) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads up to format {FORMAT_VERSION}. Upgrade lightning_rl."
        )
    return checkpoint


def _downloaded(path: Path) -> io.BytesIO:
    try:
        return io.BytesIO(path.read_bytes())
    except Exception as error:  # each store's client has errors of its own
        raise InputError(f"Cannot read {path}: {reason_of(error)}.") from error


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writes through the system's temporary folder, which is neither atomic nor synced."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer
        self.read_ahead: dict[str, dict[str, Any]] = {}  # by path, until Lightning asks for it

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, path, keep=self._trainer.state.finished)  # callbacks renew their own files

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return self.read_ahead.pop(str(path), None) or read_checkpoint(path)


class FiniteWeights:
    """What was not finite from the start, such as the -inf of an attention mask, may stay as it is."""

    def __init__(self, state: dict[str, Any]) -> None:
        self._given = {name: value.to("cpu", copy=True) for name, value in _not_finite(state).items()}

    def require(self, state: dict[str, Any], step: int) -> None:
        for name, value in _not_finite(state).items():
            value, given = value.cpu(), self._given.get(name)
            is_as_given = given is not None and given.shape == value.shape
            if not (is_as_given and (value.isfinite() | value.isclose(given, equal_nan=True)).all()):  # type: ignore[arg-type]
                raise RunError(f"The weights {name} became NaN or infinite by step {step}.")


def _not_finite(state: dict[str, Any]) -> dict[str, Tensor]:
    """A module's extra state can be anything."""
    dense = {name: each for name, each in state.items() if isinstance(each, Tensor) and each.layout == torch.strided}
    return {name: value for name, value in dense.items() if not value.isfinite().all()}
