"""Which settings of a model may change once it is built, and which did."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from lightning_rl.compiler.reachable import HiddenFromTracer
from lightning_rl.model.network_settings import NAMES
from lightning_rl.utils.attribute_reads import reporting_reads
from lightning_rl.utils.errors import InputError


class SettingChanges(HiddenFromTracer):
    """A setting that went into the networks, the optimisers or the buffer is fixed. All others are read as needed."""

    def __init__(self) -> None:
        self.built_in = set(NAMES)
        self.originals: dict[str, Any] = {}  # of those that changed during the run, as plain values

    @contextmanager
    def building(self, model: nn.Module) -> Iterator[None]:
        with reporting_reads(lambda module, name: self.built_in.add(name) if module is model else None):
            yield

    def require_free(self, name: str, *, had_tensor: bool, has_tensor: bool) -> None:
        """A setting that can follow a schedule has a tensor, unless it is None."""
        if had_tensor != has_tensor or (name in self.built_in and not has_tensor and name != "compile"):
            raise InputError(
                f"{name} cannot change once the networks exist. Use load(path, {name}=...), or a new agent."
            )
        if name in self.built_in and has_tensor:
            warnings.warn(f"What `build` made from {name} keeps the old value.", stacklevel=3)
