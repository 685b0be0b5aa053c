"""Refusing to save weights or statistics that training made NaN or infinite."""

from typing import Any

import torch
from torch import Tensor

from lightning_rl.utils.errors import RunError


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
