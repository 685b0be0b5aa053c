"""The residual network of IMPALA (Espeholt et al., 2018), as BTR sizes and normalises it (Clark et al., 2024)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm


class Residual(nn.Sequential):
    def __init__(self, channels: int) -> None:
        super().__init__()
        for _ in range(2):
            self.extend([nn.ReLU(), spectral_norm(nn.Conv2d(channels, channels, 3, padding=1))])

    def forward(self, images: Tensor) -> Tensor:
        return images + super().forward(images)


class MaxPoolTo(nn.Module):
    """`nn.AdaptiveMaxPool2d`, which ONNX lacks and whose gradient on a GPU is not deterministic."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, images: Tensor) -> Tensor:
        for axis in (-2, -1):
            length = images.shape[axis]
            spans = [(i * length // self.side, -(-(i + 1) * length // self.side)) for i in range(self.side)]
            images = torch.stack([images.narrow(axis, a, b - a).amax(dim=axis) for a, b in spans], dim=axis)
        return images


class Impala(nn.Sequential):
    """Each stage is a convolution, a max-pool that halves the image, and two residual blocks with spectral norm."""

    def __init__(self, inputs: int, channels: Sequence[int] = (32, 64, 64), pooled: int = 6) -> None:
        super().__init__()
        for before, after in zip((inputs, *channels), channels, strict=False):
            self.extend([nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(3, stride=2, padding=1)])
            self.extend([Residual(after), Residual(after)])
        self.extend([nn.ReLU(), MaxPoolTo(pooled), nn.Flatten()])
