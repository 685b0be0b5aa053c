"""What an exported policy says about itself, for a reader that has only the file."""

import json
from pathlib import Path
from typing import Any

import lightning_rl
from lightning_rl.model.model import Model
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint
from lightning_rl.runs.folder import RunPaths
from lightning_rl.spaces.description import describe_space
from lightning_rl.spaces.kinds import own_space
from lightning_rl.utils.plain_values import plain


def policy_metadata(agent: Model, checkpoint: str | Path | None) -> dict[str, Any]:
    """Values that any JSON reader takes. `checkpoint` is the file or run folder that the agent was loaded from."""
    run, progress = getattr(agent, "run", None), getattr(agent, "progress", None)
    if checkpoint is None:
        file, folder, data = None, run and run.folder, run and run.data.describe()
    else:
        file = find_checkpoint(checkpoint)
        paths, data = RunPaths.around(file), read_checkpoint(file)[SECTION].get("data")
        folder = paths and paths.root
    settings = data["settings"] if data else {}
    metadata = {
        "observation_space": describe_space(own_space(agent.observations.space)),
        "action_space": describe_space(agent.actions.space),
        "columns": settings.get("columns"),
        "source": {
            "lightning_rl": lightning_rl.__version__,
            "algorithm": type(agent).__name__,
            "run": folder and _without_machine(folder),
            "checkpoint": file and file.name,
            "seed": progress and progress.seed,
            "steps": progress and progress.steps,
            "env": data and data.get("env"),
            "wrappers": settings.get("wrappers"),
        },
    }
    return dict(
        json.loads(json.dumps(metadata | {"source": plain(metadata["source"])}), parse_constant=lambda _: None)
    )  # JSON has no infinite bounds


def _without_machine(folder: Path) -> str:
    """The file goes to other people, who need not learn this computer's folders."""
    folder, here = folder.resolve(), Path.cwd().resolve()
    return folder.relative_to(here).as_posix() if here in folder.parents else folder.name
