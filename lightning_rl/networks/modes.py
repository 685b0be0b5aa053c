"""Running networks as they act, without disturbing the modes that their parts were given."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """No dropout, and BatchNorm reads its running statistics and leaves them alone. Gradients still flow.

    `eval()` and then `train()` would also wake the parts that were frozen in eval mode.
    """
    training = [module for module in network.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


def keeps_statistics(network: nn.Module) -> bool:
    """Whether a pass through it in its present mode may move buffers, as BatchNorm's does."""
    return any(module.training and list(module.buffers(recurse=False)) for module in network.modules())


def needs_several_rows(network: nn.Module) -> bool:
    return any(isinstance(module, nn.BatchNorm1d) and module.training for module in network.modules())
