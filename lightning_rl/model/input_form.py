"""What an agent's data decided about its inputs, beyond their space. Its weights mean nothing without it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from lightning_rl.spaces.goals import with_one_origin_for_goals
from lightning_rl.spaces.observations import LARGE, Observations
from lightning_rl.spaces.seen import Seen
from lightning_rl.utils.arrays import Array, to_host

# Smaller numbers stay as they are for networks that read them unscaled, and whole ones may be indexes.
LARGE_UNSCALED, LARGE_WHOLE = 2**16, 2**22


@dataclass(frozen=True)
class InputForm:
    # Subtracted from the continuous observations before they become float32. Empty for none; None until data is seen.
    origin: list[float] | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)  # a log's names for `observations` and `actions`
    state_origin: list[float] = field(default_factory=list)  # as `origin`, for the global state of several agents
    privileged: list[str] | None = None  # the keys that its policy never reads; None until it has networks
    teams: dict[str, dict[str, Any]] = field(default_factory=dict)  # the form of each, where there are several
    seen: Seen | None = None  # in training; None where no record was kept

    def __post_init__(self) -> None:
        if isinstance(state := vars(self)["seen"], dict):  # as `describe` gives it
            vars(self)["seen"] = Seen(**state)

    def describe(self) -> dict[str, Any]:
        return asdict(replace(self, seen=None)) | {"seen": self.seen and self.seen.state()}

    @classmethod
    def of(cls, description: dict[str, Any]) -> "InputForm":
        return cls(**{"privileged": []} | description.get("input_form", {"origin": []}))

    def centred_on(self, origin: np.ndarray, observations: Observations) -> "InputForm":
        """A column keeps the origin that it has, unless a new one lies far from that."""
        known = observations.origin[: len(origin)]
        origin = np.where((origin != 0) & (np.abs(origin - known) >= LARGE), origin, known)
        origin = with_one_origin_for_goals(origin, observations)
        return replace(self, origin=origin.tolist() if origin.any() else [])

    def apply_to(self, observations: Observations) -> None:
        observations.read_as(self.origin or [], self.columns.get("observations", []))


def origin_near(parts: Sequence[Array], observations: Observations, *, normalized: bool) -> np.ndarray:
    """From the leaves of an env's first observation, or of a batch: its large numbers, unless they came as float32."""
    origin = np.zeros(len(observations.low))
    for index, columns in observations.continuous_columns:
        if parts[index].itemsize > 4 or "int32" in str(parts[index].dtype):
            values = to_host(parts[index]).ravel()[: columns.stop - columns.start].astype(float)
            declared = observations.leaves[index].space.dtype
            least = LARGE if normalized and declared == np.float64 else LARGE_UNSCALED
            is_large = np.abs(values) >= (least if declared.kind == "f" else LARGE_WHOLE)
            origin[columns] = np.where(is_large & np.isfinite(values), values.round(), 0)
    return origin
