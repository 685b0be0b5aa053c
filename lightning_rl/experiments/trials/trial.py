"""One run of an experiment: what it should be, and what its folder says that it is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightning_rl.experiments.report.settings import flatten_defaults, flatten_settings, recorded_settings
from lightning_rl.runs.config import read_run_config
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import plain

LOG = "output.log"
CommandLine = Callable[[list[str]], None]  # `lightning-rl` itself, which this layer may not import


@dataclass(frozen=True)
class MethodConfig:
    """Arguments that `fit` has accepted, and the config.yaml that they lead to, less the seed."""

    arguments: list[str]
    config: dict[str, Any]
    defaults: dict[str, dict[str, Any]]  # of the model and the data, for settings that are newer than a stored run
    written: dict[str, Any] = field(default_factory=dict, repr=False)  # the data's settings, with their credentials
    automatic: frozenset[str] = frozenset()  # the model's settings at `auto`, which may follow the budget

    @property
    def budget(self) -> int:
        return int(self.config["data"]["init_args"]["steps"])

    @property
    def asks_for_gpu(self) -> bool:
        return self.config.get("trainer", {}).get("accelerator") in ("gpu", "cuda", "mps")

    @property
    def kind(self) -> str:
        """Only trials of one kind share a process. Threads and some of a Trainer's options hold for all of it."""
        model, data, threads, trainer = map(self.config.__getitem__, ("model", "data", "threads", "trainer"))
        return str([model["class_path"], data["init_args"]["env"], threads, trainer])

    def flatten_stored(self, config: dict[str, Any]) -> dict[str, str]:
        newer = recorded_settings(self.defaults) - recorded_settings(config)
        return flatten_settings(plain(config)) | flatten_defaults(self.defaults, newer)

    def require_same_as(self, folder: Path) -> None:
        """Refuse a folder that holds a run with other settings. Its budget may be smaller."""
        config = RunPaths(folder).config
        if not config.is_file():
            return
        saved, given = self.flatten_stored(read_run_config(folder)), flatten_settings(self.config)
        if int(saved.get("data.steps", 0)) < self.budget:
            following = {"data.steps", *(f"model.{name}" for name in self.automatic)}
            saved |= {name: given[name] for name in following & given.keys()}
        if changes := describe_changes(saved, given):
            raise InputError(
                f"{folder} was run with other settings ({changes}). Repeat its settings, or choose another --out."
            )


def describe_changes(saved: dict[str, Any], given: dict[str, Any]) -> str:
    names = [name for name in saved | given if saved.get(name) != given.get(name)]
    names = [name for name in names if name in ("model.class_path", "data.class_path")] or names
    return "; ".join(f"{name} was {saved.get(name)}, and is now {given.get(name)}" for name in names)


@dataclass(frozen=True)
class PlannedTrial:
    name: str
    method: MethodConfig
    seed: int
    folder: Path

    @property
    def paths(self) -> RunPaths:
        return RunPaths(self.folder)

    @property
    def summary(self) -> dict[str, Any]:
        return read_summary(self.folder)

    @property
    def is_finished(self) -> bool:
        summary = self.summary
        status = summary.get("status")
        return status == "solved" or (status == "finished" and summary["budget"] == self.method.budget)

    def require_own_folder(self) -> None:
        self.method.require_same_as(self.folder)
        if self.summary.get("seed", self.seed) != self.seed:
            raise InputError(f"{self.folder} holds a run with the seed {self.summary['seed']}, not {self.seed}.")

    def prepare(self) -> list[str]:
        """Make the folder ready, and return the command that starts or resumes the run."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # The arguments hold what a stored run left out, and may hold a config with another seed.
        arguments = [*self.method.arguments, f"--seed_everything={self.seed}"]
        if self.paths.config.is_file():
            return ["fit", f"--resume={self.folder}", *arguments]
        if self.summary.get("steps") == 0:  # all that a run leaves when it stops before its first step
            self.paths.summary.unlink()
        return ["fit", *arguments, f"--out={self.folder}"]

    def log_lines(self) -> list[str]:
        log = self.folder / LOG
        return log.read_text(encoding="utf-8", errors="replace").strip().splitlines() if log.is_file() else []

    def explain_failure(self, status: int) -> str:
        if status < 0:
            return f"its process was killed by signal {-status}"
        lines = self.log_lines()
        return lines[-1].removeprefix("error: ") if lines else f"it ended with status {status}"
