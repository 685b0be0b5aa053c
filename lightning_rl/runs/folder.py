"""The run folder: the names of its files, which only this module knows, and what its summary says."""

import json
import re
from itertools import count
from pathlib import Path
from typing import Any, Self

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import latest
from lightning_rl.utils.messages import quoted_path
from lightning_rl.utils.paths import as_path

EPISODE_COLUMNS = ("step", "return", "length")
EVALUATION_COLUMNS = ("step", "mean", "std")


class RunPaths:
    """Where a run keeps what. With no root, the paths are relative to the folder."""

    def __init__(self, root: str | Path = "") -> None:
        self.root = root = as_path(root)
        self.config, self.summary = root / "config.yaml", root / "summary.json"
        self.episodes, self.evaluations = root / "episodes.csv", root / "evaluations.csv"
        self.episodes_info, self.evaluations_info = root / "episodes_info.csv", root / "evaluations_info.csv"
        self.checkpoints = root / "checkpoints"
        self.last, self.best = self.checkpoints / "last.ckpt", self.checkpoints / "best.ckpt"
        self.pictures, self.videos = root / "pictures", root / "videos"
        self.job = root / "slurm_job.json"  # only under SLURM
        self.trials = root / "trials.csv"  # only in a folder of trials, whose summary is of them all

    @classmethod
    def around(cls, checkpoint: str | Path) -> Self | None:
        """The run folder that a checkpoint file lies in; None for a checkpoint on its own."""
        folder = as_path(checkpoint).resolve().parent
        paths = cls(folder.parent)
        return paths if paths.checkpoints == folder else None

    def require_no_run(self) -> None:
        for path in (self.config, self.summary, self.episodes, self.evaluations, self.last, self.best):
            if path.exists():
                other_way = f", or go on with that run: {self.resume_command}" if path == self.config else "."
                name = path.relative_to(self.root).as_posix()
                raise InputError(f"{self.root} already holds a run ({name} is there). Choose another folder{other_way}")

    @property
    def resume_command(self) -> str:
        return f"lightning-rl fit --resume {quoted_path(self.root)}"


def numbered_folders(parent: Path) -> list[Path]:
    """Its version_N folders, oldest first."""
    folders = (
        [each for each in parent.iterdir() if re.fullmatch(r"version(_\d+)+", each.name)] if parent.is_dir() else []
    )
    return sorted(folders, key=lambda folder: list(map(int, folder.name.split("_")[1:])))


def next_version(parent: Path) -> Path:
    return next(folder for folder in (parent / f"version_{number}" for number in count()) if not folder.exists())


def read_summary(folder: Path, *, strict: bool = True) -> dict[str, Any]:
    """Empty before a run has started. Unless `strict`, so is a damaged one, for callers that can do without it."""
    path = latest(RunPaths(folder).summary)
    try:
        summary = json.loads(path.read_bytes())
        if not isinstance(summary, dict):
            raise ValueError("it is not a summary of lightning_rl")
    except FileNotFoundError:
        return {}
    except ValueError as error:
        if strict:
            raise InputError(f"{path} is damaged: {error}.") from error
        return {}
    return summary


def ended_before_saving(folder: Path) -> bool:
    """Whether starting the folder's run again from step 0 would lose nothing that could be used."""
    paths, status = RunPaths(folder), read_summary(folder, strict=False).get("status")
    return not (status in ("finished", "solved") or paths.last.exists() or paths.best.exists())


def failed_at_start(folder: Path) -> bool:
    """Whether its run failed without learning from a step, so that the mended command may have the folder."""
    summary = read_summary(folder, strict=False) if folder.is_dir() else {}
    return summary.get("status") == "failed" and summary.get("steps") == 0 and ended_before_saving(folder)
