"""A model's tensors as NumPy arrays: views of those on the CPU, and copies of those on a GPU."""

import numpy as np
import torch
from torch import Tensor

from lightning_rl.compiler.torch_internals import writes_to


class Mirrors:
    def __init__(self) -> None:
        self.is_stale = False  # set it after writes that torch does not count, such as a CUDA graph's
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}
        self._writes = 0

    def array(self, tensor: Tensor) -> np.ndarray:
        if tensor.is_cpu:
            return tensor.detach().numpy()
        if id(tensor) not in self._copies or self._copies[id(tensor)][1].shape != tensor.shape:
            copy = tensor.detach().cpu()
            self._copies[id(tensor)] = tensor, copy.pin_memory() if tensor.is_cuda else copy
        return self._copies[id(tensor)][1].numpy()

    def refresh(self) -> None:
        if not self._copies:
            return
        writes = sum(writes_to(tensor) for tensor, _ in self._copies.values())
        if self.is_stale or writes != self._writes:
            for tensor, copy in self._copies.values():
                copy.copy_(tensor.detach(), non_blocking=True)
            torch.accelerator.synchronize()
        self.is_stale, self._writes = False, writes
