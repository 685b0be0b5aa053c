"""What the processes of a run on several devices tell each other. With one process each call returns its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from lightning_rl.utils.messages import log

Item = TypeVar("Item")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    def say(self, line: str) -> None:
        """To the user, once."""
        if self.rank == 0:
            log.info(line)

    def gather(self, item: Item) -> list[Item]:
        """Every rank's item, in the order of the ranks."""
        if self.count == 1:
            return [item]
        items: list[Any] = [None] * self.count
        distributed.all_gather_object(items, item)
        return items

    def join(self, rows: Tensor) -> Tensor:
        """Every rank's rows."""
        return rows if self.count == 1 else torch.cat(self.gather(rows.to("cpu", copy=True)))

    def mean(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        if self.count == 1:
            return tensors
        flat = torch.cat([tensor.detach().reshape(-1) for tensor in tensors])
        distributed.all_reduce(flat)
        parts = (flat / self.count).split([tensor.numel() for tensor in tensors])
        return [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]
