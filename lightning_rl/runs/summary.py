"""Reading a folder's `summary.json`."""

import json
from pathlib import Path
from typing import Any

from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import latest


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
