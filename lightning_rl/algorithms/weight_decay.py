"""Weight decay as AdamW has it (Loshchilov and Hutter, 2019), in a form that compiles."""

import torch
from torch import Tensor, nn


@torch.no_grad()
def decay(network: nn.Module, share: Tensor) -> None:
    """Shrink the weights that learn. Adam would rescale a penalty in the loss, and so decay them unevenly."""
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter.mul_(1 - share)
