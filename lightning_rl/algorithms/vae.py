"""A small convolutional variational autoencoder (Kingma and Welling, 2014), to pretrain an image encoder."""

import copy
import math
from itertools import pairwise
from typing import Annotated

import numpy as np
import torch
from lightning.pytorch import Callback
from pydantic import Field
from torch import Tensor, nn

from lightning_rl.agent.offline import OfflineAgent
from lightning_rl.callbacks.diagnostics.reconstructions import Reconstructions
from lightning_rl.data.batches import Transitions
from lightning_rl.data.streams.dataset import DatasetStream, LoggedRows
from lightning_rl.networks.encoders import ImageShape, unit_images
from lightning_rl.networks.mlp import ACTIVATIONS
from lightning_rl.networks.modes import evaluating
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Count, Schedule, Share, Width, Widths

BACKGROUND_FRAMES = 512


class LatentMean(nn.Module):
    """What an agent takes from a VAE: images in [0, 1] to the latent mean. Stacked frames are encoded one by one."""

    background: Tensor
    spread: Tensor

    def __init__(self, shape: ImageShape, trunk: nn.Module, mean: nn.Module) -> None:
        super().__init__()
        self.shape, self.trunk, self.mean = shape, trunk, mean
        self.register_buffer("background", torch.full(shape, 0.5))
        self.register_buffer("spread", torch.tensor(0.5))

    def hidden(self, images: Tensor) -> Tensor:
        return self.trunk((images.reshape(-1, *self.shape) - self.background) / self.spread)

    def forward(self, images: Tensor) -> Tensor:
        return self.mean(self.hidden(images)).reshape(images.shape[0], -1)


class VAE(OfflineAgent):
    """Learns to compress recorded frames. An agent uses it through `encoder: {name: vae, path: ...}`."""

    action_spaces = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
    has_policy, takes_masks = False, True
    dropped_settings = (
        "gamma",
        "normalize_obs",
        "obs_clip",
        "normalize_reward",
        "scaled_reward_clip",
        "encoder",
        "extractor",
        "critic_hidden",
    )
    normalize_reward = False

    hidden: Annotated[Widths, Field(min_length=1, max_length=8)] = (32, 64, 64)
    """Channels of the convolutions, each of which halves the image. The decoder mirrors them."""
    lr: Schedule = 1e-3
    batch_size: Count = 64
    latent_size: Width = 32
    """Features that an agent gets for each frame."""
    beta: Schedule = 1.0
    """Weight of the KL term. Lower it where small details matter."""
    jitter: Share = 0.0
    """Vary each training image's brightness and contrast by up to this share."""

    def build(self) -> None:
        if len(self.observations.images) != 1 or self.observations.layout.own:
            raise InputError(f"A VAE learns from uint8 images, but the observations are {self.observations.space}.")
        self.shape = _, height, width = self.observations.images[0]
        stride = 2 ** len(self.hidden)
        smallest = (self.hidden[-1], math.ceil(height / stride), math.ceil(width / stride))
        self.decoder = nn.Sequential(nn.Linear(self.latent_size, math.prod(smallest)), nn.Unflatten(1, smallest))
        trunk = self.make_trunk()
        self.decoder.extend(self.make_upsampler())
        with torch.no_grad(), evaluating(trunk):
            features = trunk(torch.zeros(1, *self.shape)).shape[-1]
        self.posterior = LatentMean(self.shape, trunk, nn.Linear(features, self.latent_size))
        self.log_variance = nn.Linear(features, self.latent_size)
        nn.init.constant_(
            self.log_variance.bias, -6
        )  # with unit noise at first, the decoder learns to ignore the latent
        self.optimizer = self.adam(self.posterior, self.log_variance, self.decoder)

    def make_trunk(self) -> nn.Module:
        """From images, [batch, channels, height, width], to flat features."""
        trunk = nn.Sequential()
        for before, after in pairwise([self.shape[0], *self.hidden]):
            trunk.extend([nn.Conv2d(before, after, 3, stride=2, padding=1), *self.between_layers(after)])
        return trunk.append(nn.Flatten())

    def make_upsampler(self) -> nn.Sequential:
        """From maps of `hidden[-1]` channels to images. It doubles each side once for each entry of `hidden`."""
        layers = nn.Sequential()
        for before, after in pairwise([*reversed(self.hidden), self.shape[0]]):
            layers.extend([*self.between_layers(before), nn.ConvTranspose2d(before, after, 4, stride=2, padding=1)])
        return layers

    def between_layers(self, channels: int) -> list[nn.Module]:
        """One group normalises over the whole layer, as LayerNorm does."""
        activation = ACTIVATIONS[self.activation_or("relu")]()
        return [nn.GroupNorm(1, channels), activation] if self.layer_norm else [activation]

    def decode(self, latent: Tensor) -> Tensor:
        """Images on the scale of [0, 1]. Sides that the strides rounded up are cropped again."""
        return self.posterior.background + self.decoder(latent)[..., : self.shape[1], : self.shape[2]] / 2

    def reconstruct(self, images: Tensor) -> Tensor:
        return self.decode(self.posterior(images)).clamp(0, 1)

    def jittered(self, images: Tensor) -> Tensor:
        brightness, contrast = 1 + self.jitter * (2 * torch.rand(2, len(images), 1, 1, 1, device=images.device) - 1)
        mean = images.mean(dim=(1, 2, 3), keepdim=True)
        return (brightness * (mean + contrast * (images - mean))).clamp(0, 1)

    def vae_loss(self, batch: Transitions) -> Tensor:
        images = unit_images(self.preprocessor.layout.take(batch.obs, "own"), self.shape)
        if self.jitter and self.training:
            images = self.jittered(images)
        hidden = self.posterior.hidden(images)
        mean, log_variance = self.posterior.mean(hidden), self.log_variance(hidden).clamp(-30, 10)
        decoded = self.decode(mean + (0.5 * log_variance).exp() * torch.randn_like(mean))
        reconstruction = (2 * (decoded - images)).square().sum(dim=(1, 2, 3)).mean()  # with pixels in [-1, 1]
        kl = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=-1).mean()
        self.track("loss/reconstruction", reconstruction)
        self.track("loss/kl", kl)
        return reconstruction + self.current("beta") * kl

    def update(self, batch: Transitions) -> None:
        self.minimize(self.vae_loss(batch), self.optimizer, name="total")

    def dataset_stream(self, rows: LoggedRows, held_out: LoggedRows) -> DatasetStream:
        """Model each frame's difference from the mean frame, or a fixed scene would drown small, moving things."""
        if not self.provenance.is_trained and len(rows):
            spaced = np.linspace(0, len(rows) - 1, min(len(rows), BACKGROUND_FRAMES)).astype(int)
            variance, mean = torch.var_mean(unit_images(rows.gather(spaced).pixels, self.shape), dim=0, correction=0)
            self.posterior.background.copy_(mean)
            self.posterior.spread.copy_(variance.mean().sqrt().clamp(min=0.01))
        return super().dataset_stream(rows, held_out)

    def features(self, shape: ImageShape) -> nn.Module:
        """A copy of the encoder, for an agent whose images have this shape."""
        if shape[1:] != self.shape[1:] or shape[0] % self.shape[0]:
            raise InputError(
                f"The VAE was trained on images of {self.shape} (channels, height, width), but the env's are {shape}. "
                "Record with the same wrappers that the agent uses."
            )
        return copy.deepcopy(self.posterior)

    def default_callbacks(self) -> list[Callback]:
        return [Reconstructions()]
