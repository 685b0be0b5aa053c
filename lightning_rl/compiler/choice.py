"""Whether a run compiles its updates."""

import os
import shutil
import sys
from typing import Literal

import torch

# Compiling takes about 20 s and saves about 1 ms an update.
UPDATES_THAT_REPAY_COMPILING = 25_000
ROWS_THAT_COUNT_AS_AN_UPDATE = 1000  # in a large batch, it saves about that much for so many rows


def choose_compilation(
    wanted: bool | Literal["auto"], device: torch.device, *, updates: int, ranks: int, batch_size: int = 1
) -> tuple[bool, str]:
    """Whether to compile, and the reason."""
    compiler = os.environ.get("CXX") or {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    if wanted is False:
        return False, "compile is off"
    if ranks > 1:
        return False, "several devices average their gradients outside any graph"
    if device.type == "cuda":
        return True, "as a CUDA graph"
    if device.type != "cpu":
        return False, f"there is no compiled path for {device.type}"
    if shutil.which(compiler) is None:
        return False, f"there is no C++ compiler ({compiler})"
    if wanted == "auto" and updates * max(1, batch_size / ROWS_THAT_COUNT_AS_AN_UPDATE) < UPDATES_THAT_REPAY_COMPILING:
        return False, f"{updates:,} updates would not repay compiling"
    return True, f"{updates:,} updates are planned"
