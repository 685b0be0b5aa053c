"""Further networks for an encoder: `Grid` for small grids of cells, such as MinAtar's, and `Impala` for images."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from lightning_rl.utils.errors import InputError

KERNEL = 3


class Grid(nn.Module):
    """An unpadded 3 x 3 convolution, a LayerNorm over the channels and a ReLU, on flat rows of [height, width, planes].

    It is one matrix product with the batch as the last axis. So every pass runs along long rows, and acting has a
    NumPy form.
    """

    def __init__(self, shape: tuple[int, ...], channels: int = 16) -> None:
        super().__init__()
        if min(shape[:2]) < KERNEL:
            raise InputError(f"A grid of {shape[0]} x {shape[1]} cells is too small for a 3 x 3 convolution.")
        self.shape = shape
        self.weight = nn.Parameter(nn.init.kaiming_normal_(torch.empty(channels, KERNEL * KERNEL * shape[2])))
        self.bias, self.shift = nn.Parameter(torch.zeros(channels, 1)), nn.Parameter(torch.zeros(channels, 1))
        self.gain = nn.Parameter(torch.ones(channels, 1))

    def forward(self, rows: Tensor) -> Tensor:
        # Flattening lays the numbers out afresh in NumPy too, where `contiguous` would not.
        planes = rows.T.flatten().view(*self.shape, -1).permute(2, 0, 1, 3)
        height, width = (side - KERNEL + 1 for side in self.shape[:2])
        patches = [planes[:, y : y + height, x : x + width] for y in range(KERNEL) for x in range(KERNEL)]
        # Centring the weights over the channels centres the outputs, at a fraction of the cost.
        weight, bias = (each - each.mean(dim=0, keepdim=True) for each in (self.weight, self.bias))
        centered = weight @ torch.cat(patches).flatten(1) + bias
        scale = ((centered * centered).mean(dim=0, keepdim=True) + 1e-6).sqrt().reciprocal()
        features = (centered * scale * self.gain + self.shift).relu()
        return features.reshape(len(weight) * height * width, -1).T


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
    """The residual network of IMPALA (Espeholt et al., 2018), as BTR sizes and normalises it (Clark et al., 2024).

    Each stage is a convolution, a max-pool that halves the image, and two residual blocks with spectral norm.
    """

    def __init__(self, inputs: int, channels: Sequence[int] = (32, 64, 64), pooled: int = 6) -> None:
        super().__init__()
        for before, after in zip((inputs, *channels), channels, strict=False):
            self.extend([nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(3, stride=2, padding=1)])
            self.extend([Residual(after), Residual(after)])
        self.extend([nn.ReLU(), MaxPoolTo(pooled), nn.Flatten()])
