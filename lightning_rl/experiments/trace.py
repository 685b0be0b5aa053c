"""A table with a row for each step that a policy plays: what it saw, did, earned and thought."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lightning_rl.experiments.report.output import csv_text
from lightning_rl.runs.steps import Step
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.arrays import to_host
from lightning_rl.utils.credentials import scrubbed
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import write_text
from lightning_rl.utils.plain_values import plain


def as_columns(name: str, value: Any) -> dict[str, Any]:
    """One number keeps the name, and those of an array get their places after it."""
    if isinstance(value, Mapping | tuple):
        parts = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {column: cell for key, part in parts for column, cell in as_columns(f"{name}/{key}", part).items()}
    array = to_host(value)
    if not array.ndim:
        return {name: array.item()}
    places = ("_".join(map(str, (name, *place))) for place in np.ndindex(array.shape))
    return dict(zip(places, array.ravel().tolist(), strict=True))


def observed_columns(observations: Observations, obs: Any) -> dict[str, Any]:
    """Images are left out."""
    columns: dict[str, Any] = {}
    for leaf in (leaf for leaf in observations.leaves if not leaf.image_shape):
        columns |= as_columns("/".join(map(str, ("obs", *leaf.path))), leaf.take(obs))
    return columns


class Trace:
    def __init__(self, path: Path, observations: Observations) -> None:
        if path.suffix.lower() != ".csv" or path.is_dir():
            raise InputError(f"--trace needs a file name that ends in .csv, not {path}.")
        if path.exists():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                if not file.readline().replace('"', "").startswith("episode,step,"):
                    raise InputError(f"{path} exists and is not a trace, so it is left alone. Choose another --trace.")
        self.path, self.observations = path, observations
        self.rows: list[dict[str, Any]] = []

    def add(self, step: Step, number: int) -> None:
        """`number` counts the episode's steps from 1, as `test` counts episodes."""
        for name, own in (step.agents or {"": step}).items():
            self._add(own, {"episode": step.episode + 1, "step": number} | ({"agent": name} if step.agents else {}))

    def _add(self, step: Step, row: dict[str, Any]) -> None:
        row |= observed_columns(self.observations.of_team(step.team), step.obs)
        row |= as_columns("action", step.action)
        row |= {"reward": step.reward, "terminated": step.terminated, "truncated": step.truncated}
        for name, values in (step.appraisal or {}).items():
            row |= {name: ", ".join(filter(None, values))} if name == "unfamiliar_columns" else as_columns(name, values)
        self.rows.append(row | _scalars("info", step.whole_info or {}))

    def save(self) -> None:
        header = dict.fromkeys(name for row in self.rows for name in row)  # `info` may gain keys at any step
        rows = ([int(cell) if type(cell) is bool else cell for cell in map(row.get, header)] for row in self.rows)
        write_text(self.path, csv_text([header, *rows]))


def _scalars(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {column: cell for key, part in value.items() for column, cell in _scalars(f"{name}/{key}", part).items()}
    if hasattr(value, "shape") and np.prod(value.shape) == 1:
        value = to_host(value).item()
    if isinstance(value, str):
        return {name: scrubbed(plain(str(value), name))}
    return {name: value} if isinstance(value, bool | int | float) else {}
