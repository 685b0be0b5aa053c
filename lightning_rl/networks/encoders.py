"""From an observation to the features that an MLP reads."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from lightning_rl.networks.one_hot import OneHot
from lightning_rl.spaces.layout import Layout
from lightning_rl.utils.errors import InputError

ImageShape = tuple[int, int, int]  # channels, height, width
Convolution = tuple[int, int, int]  # channels, kernel, stride

NATURE_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al., 2015
SMALL_LAYERS = ((16, 3, 2), (32, 3, 1))  # for images under 36 pixels, which those would shrink to nothing


class ChannelNorm(nn.LayerNorm):
    """A LayerNorm over the channels of each pixel."""

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.movedim(1, -1)).movedim(-1, 1)


class CNN(nn.Sequential):
    """Unpadded ReLU convolutions, flattened, with one more linear layer if `features` is given."""

    def __init__(
        self,
        shape: ImageShape,
        layers: Sequence[Convolution] | None = None,
        features: int | None = None,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        channels, height, width = shape
        layers = layers or (NATURE_LAYERS if min(height, width) >= 36 else SMALL_LAYERS)
        for outputs, kernel, stride in layers:
            if kernel > min(height, width):
                raise InputError(f"Images of {shape[1]} x {shape[2]} pixels are too small for the CNN layers {layers}.")
            norm = [ChannelNorm(outputs)] if layer_norm else []
            self.extend([nn.Conv2d(channels, outputs, kernel, stride), *norm, nn.ReLU(inplace=not layer_norm)])
            channels, height, width = outputs, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.append(nn.Flatten())
        if features:
            last_norm = [nn.LayerNorm(features)] if layer_norm else []
            self.extend([nn.Linear(channels * height * width, features), *last_norm, nn.ReLU(inplace=True)])
        for layer in self:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                # PyTorch's default shrinks the signal at each layer, which stalls learning from sparse frames.
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                assert layer.bias is not None
                nn.init.zeros_(layer.bias)


class Encoder(nn.Module):
    """Splits a flat observation into its vector and its images, encodes each and joins the results.

    With only a size it passes a vector through. `size` is the number of features that come out.
    Parts that it is given in eval mode, such as a frozen backbone, stay in eval mode.
    """

    def __init__(
        self,
        vector_size: int,
        images: Sequence[ImageShape] = (),
        image_networks: Sequence[nn.Module] = (),
        vector_network: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.images = list(images)
        self.part_sizes = [vector_size, *map(math.prod, images)]
        self.image_networks = nn.ModuleList(image_networks)
        self.vector_network = vector_network
        self.indexes: dict[int, int] = {}  # the columns of its input that stand for one-hot features, and how many
        self.layout = Layout()
        self._always_evaluating = [module for module in self.modules() if not module.training]
        with torch.no_grad():
            self.size = int(self.eval()(torch.zeros(1, sum(self.part_sizes))).shape[-1])
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._always_evaluating:
            module.training = False
        return self

    def read_by(self, layout: Layout) -> None:
        """Encode only the `own` span, and pass the mask on."""
        self.layout = layout
        self.size += layout.mask

    def forward(self, obs: Tensor) -> Tensor:
        layout = self.layout
        if layout.mask and (self.images or self.vector_network is not None):
            return torch.cat([self._encoded(layout.take(obs, "own")), layout.take(obs, "mask")], dim=-1)
        return self._encoded(layout.take(obs, "shown") if layout.privileged else obs)

    def _encoded(self, obs: Tensor) -> Tensor:
        if self.indexes:
            features: Any = OneHot(obs, self.indexes)
            if not self.images and self.vector_network is None:
                return features
            obs = features.expanded()
        if not self.images:
            return obs if self.vector_network is None else self.vector_network(obs).flatten(1)
        vector, *images = obs.split(self.part_sizes, dim=-1)
        parts = [vector] if self.part_sizes[0] else []
        for network, shape, image in zip(self.image_networks, self.images, images, strict=True):
            # Convolutions are faster with channels last in memory, but a user's network may `view` its input.
            layout = torch.channels_last if isinstance(network, CNN) else torch.contiguous_format
            parts.append(network(unit_images(image, shape, layout)).flatten(1))
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]


class PrivilegedSpan(nn.Module):
    """Features of that span alone. Images in it, which come last, each get a CNN."""

    def __init__(self, layout: Layout, images: Sequence[ImageShape] = ()) -> None:
        super().__init__()
        numbers = layout.privileged - sum(map(math.prod, images))
        self.encoder, self.layout = Encoder(numbers, images, [CNN(shape) for shape in images]), layout
        self.size = self.encoder.size

    def forward(self, obs: Any) -> Tensor:
        return self.encoder(self.layout.take(obs, "privileged"))


class Privileged(nn.Module):
    """The privileged span, and then an encoder's features. The span goes around that encoder and any memory in it."""

    def __init__(self, encoder: Any, layout: Layout, images: Sequence[ImageShape] = ()) -> None:
        super().__init__()
        self.encoder, self.layout, self.span = encoder, layout, PrivilegedSpan(layout, images)
        self.size = self.span.size + encoder.size

    def forward(self, obs: Any) -> Tensor:
        layout = self.layout
        has_memory = not isinstance(obs, Tensor) or obs.shape[-1] > layout.width
        features = self.encoder(obs if has_memory else layout.take(obs, "shown"))
        return torch.cat([self.span(obs), features], dim=-1)


class Apart(nn.Module):
    """An encoder for the actor and another for the critic, in the place of a shared one.

    The actor's features come last, so that these still end in the action mask.
    """

    def __init__(self, actor: Any, critic: Any) -> None:
        super().__init__()
        self.actor, self.critic, self.size = actor, critic, actor.size + critic.size

    def forward(self, obs: Any) -> Tensor:
        return torch.cat([self.critic(obs), self.actor(obs)], dim=-1)


class Columns(nn.Module):
    def __init__(self, start: int, stop: int) -> None:
        super().__init__()
        self.start, self.stop = start, stop

    def forward(self, features: Tensor) -> Tensor:
        return features[:, self.start : self.stop]


def reading(features: Any, role: Literal["actor", "critic"], make: Callable[[int], nn.Module]) -> nn.Module:
    """The network that `make` builds for a number of inputs, on that role's share of an encoder's features."""
    if isinstance(features, Apart):
        start, stop = (features.critic.size, features.size) if role == "actor" else (0, features.critic.size)
    elif isinstance(features, Privileged) and role == "actor":
        start, stop = features.span.size, features.size
    else:
        return make(features.size)
    return nn.Sequential(Columns(start, stop), make(stop - start))


def unit_images(pixels: Tensor, shape: ImageShape, layout: torch.memory_format = torch.contiguous_format) -> Tensor:
    """Rows of pixel values as images in [0, 1], [batch, channels, height, width]."""
    return pixels.reshape(-1, *shape).to(torch.float32, memory_format=layout, copy=True).mul_(1 / 255)
