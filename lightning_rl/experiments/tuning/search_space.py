"""A search space: options of `fit`, each with the values to try."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.errors import InputError, reworded, suggest
from lightning_rl.utils.plain_values import left_out, plain

KINDS = ("uniform", "log_uniform", "integer", "log_integer", "choice")
# Trials that differed in these could not be compared.
FIXED = ("seed_everything", "out", "config", "resume", "model", "data", "data.env", "data.steps", "data.eval_*")
HOW = "such as {uniform: [0.9, 1]} or {choice: [32, 64]}"


@dataclass(frozen=True)
class Dimension:
    option: str
    kind: str
    values: list[Any]  # the two ends, or the choices, as the study stores them
    written: list[Any] = field(default_factory=list, repr=False)  # the same, with their credentials

    def as_written(self, value: Any) -> Any:
        return self.written[self.values.index(value)] if left_out(value) else value

    def draw(self, trial: Any) -> Any:
        """The value of an Optuna trial, which stays the same when it is asked again."""
        if self.kind == "choice":  # as text, since Optuna cannot store a list such as [64, 64]
            return json.loads(trial.suggest_categorical(self.option, [json.dumps(value) for value in self.values]))
        draw = trial.suggest_int if self.kind.endswith("integer") else trial.suggest_float
        return draw(self.option, *self.values, log=self.kind.startswith("log_"))

    @property
    def examples(self) -> list[Any]:
        """Values that `fit` must accept. The middle shows a count that was given a range of fractions."""
        if self.kind.endswith("uniform"):
            low, high = self.values
            return [low, high, low + (high - low) / math.pi]
        return self.values


def as_arguments(values: dict[str, Any]) -> list[str]:
    return [
        f"--{option}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for option, value in values.items()
    ]


def read_space(path: Path) -> list[Dimension]:
    content = read_yaml(path)
    with reworded(InputError, f"In {path}, "):
        space = list(_dimensions(content, ()))
        options = [dimension.option for dimension in space]
        if not options:
            raise InputError("it names no option.")
        for option in options:
            if options.count(option) > 1:
                raise InputError(f"{option} is given twice.")
            if any(fnmatchcase(option, pattern) for pattern in FIXED):
                raise InputError(f"{option} cannot be searched: it must be the same for every trial.")
    return space


def _dimensions(content: dict[Any, Any], path: tuple[str, ...]) -> Iterator[Dimension]:
    """Options may be dotted, or nested as in a config."""
    for key, value in content.items():
        inner = (*path, *(part for part in str(key).split(".") if part != "init_args"))
        if not isinstance(value, dict):
            hint = suggest(str(key), KINDS) if path else ""
            raise InputError(f"{'.'.join(inner)} needs one of {', '.join(KINDS)}, {HOW}.{hint}")
        if not value or value.keys() & set(KINDS):
            yield _dimension(".".join(inner), value)
        else:
            yield from _dimensions(value, inner)


def _dimension(option: str, given: dict[str, Any]) -> Dimension:
    if len(given) != 1:
        raise InputError(f"{option} takes exactly one of {', '.join(KINDS)}, {HOW}.")
    [(kind, values)] = given.items()
    if not isinstance(values, list) or not values:
        raise InputError(f"the {kind} of {option} must be a list, {HOW}.")
    if kind != "choice":
        types, numbers = ((int,), "whole numbers") if kind.endswith("integer") else ((int, float), "numbers")
        fits = len(values) == 2 and all(type(value) in types and math.isfinite(value) for value in values)
        if not fits or values[0] >= values[1]:
            raise InputError(f"the {kind} of {option} must be two {numbers}, the lower first, not {values}.")
        if kind.startswith("log_") and values[0] <= 0:
            raise InputError(f"the {kind} of {option} must start above 0.")
    written = json.loads(json.dumps(values, default=str))
    stored = plain(written, option) if kind == "choice" else written
    if any(left_out(value) and stored.count(value) > 1 for value in stored):
        raise InputError(f"choices of {option} differ only in a credential. Refer to each as ${{NAME}}.")
    return Dimension(option, kind, stored, written)
