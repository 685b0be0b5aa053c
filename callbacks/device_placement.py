"""Threads, and where the buffer and the acting network live."""

import ctypes
import platform
from typing import Any, Literal

import torch
from lightning.pytorch import Callback, Trainer
from threadpoolctl import threadpool_limits

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.utils.settings import Width, checked

Place = Literal["auto", "cpu", "device"]
Wish = Literal["auto", "device"]

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def _keep_freed_memory() -> None:
    """glibc hands large activations back to the system after each update, and then faults every page in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)  # the largest that it allows
        mallopt(M_TRIM_THRESHOLD, 2**28)


class DevicePlacement(Callback):
    """The Trainer chooses the device that learns; this callback chooses the rest.

    Args:
        threads: CPU threads while training. Small networks are fastest on one; convolutions gain from more.
            The count changes rounding, so it is part of what repeats a run.
        buffer: Where replay lives. `auto` is the learning device. Frames always stay on the host.
        acting: Where the policy runs while collecting. `auto` is the CPU, except for convolutions on a GPU:
            one small row takes longer to send to a GPU than to compute.
        learning: `auto` is the Trainer's device, except that on a Mac networks without convolutions stay on the CPU.
    """

    def __init__(
        self, threads: int = 1, buffer: Place = "auto", acting: Wish = "auto", learning: Wish = "auto"
    ) -> None:
        self.threads = checked("threads", threads, Width)
        self.buffer = checked("buffer", buffer, Place)
        self.acting = checked("acting", acting, Wish)
        self.learning = checked("learning", learning, Wish)
        self._before: tuple[int, Any] | None = None

    def setup(self, trainer: Trainer, pl_module: AgentView, stage: str) -> None:
        # NumPy's BLAS has a pool of its own, and the policy runs there.
        self._before = torch.get_num_threads(), threadpool_limits(self.threads, user_api="blas")
        torch.set_num_threads(self.threads)
        _keep_freed_memory()
        pl_module.act_on_host(self.acting == "auto")

    def on_fit_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        pl_module.run.options["threads"] = self.threads
        pl_module.run.buffer_on_device = self.buffer != "cpu"

    def teardown(self, trainer: Trainer, pl_module: AgentView, stage: str) -> None:
        if self._before is not None:
            (threads, limits), self._before = self._before, None
            limits.restore_original_limits()
            torch.set_num_threads(threads)

    def on_exception(self, trainer: Trainer, pl_module: AgentView, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")
