"""The `extractor` setting: a user's module that reads the whole observation, in the structure of its space."""

from collections.abc import Collection
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from lightning_rl.model.encoder_choice import EncoderChoice, users_module
from lightning_rl.networks.encoders import Encoder
from lightning_rl.networks.normalizers import Preprocessor
from lightning_rl.spaces.kinds import Masked
from lightning_rl.spaces.observations import Leaf, Observations
from lightning_rl.utils.errors import FAULTS, InputError, LightningRLError, describe_exception


class WholeObservation(nn.Module):
    """Takes the preprocessor's flat tensor apart again for `network`. The last `passed` columns go around it.

    A choice takes one column if that column is among `indexes`, and is one-hot otherwise.
    """

    def __init__(self, network: nn.Module, observations: Observations, indexes: Collection[int], passed: int) -> None:
        super().__init__()
        self.network, self.observations, self.passed = network, observations, passed
        leaves = observations.leaves
        self.order = sorted(range(len(leaves)), key=lambda i: (bool(leaves[i].image_shape), bool(leaves[i].choices)))
        self.widths: list[int] = []
        self.is_index: list[bool] = []
        for leaf in (leaves[place] for place in self.order):
            for width in [*map(len, leaf.choices)] or [leaf.size]:
                self.is_index.append(sum(self.widths) in indexes)
                self.widths.append(1 if self.is_index[-1] else width)

    def forward(self, obs: Tensor) -> Tensor:
        *columns, passed = obs.split([*self.widths, self.passed], dim=-1)
        remaining, parts = zip(columns, self.is_index, strict=True), {}
        for place in self.order:
            leaf = self.observations.leaves[place]
            if leaf.choices:
                own = [next(remaining) for _ in leaf.choices]
                chosen = [part[:, 0].long() if is_index else part.argmax(dim=-1) for part, is_index in own]
                parts[place] = torch.stack(chosen, dim=-1).reshape(-1, *leaf.shape)
            else:
                parts[place] = _in_own_shape(next(remaining)[0], leaf)
        features = self.network(self.observations.nest([parts[place] for place in sorted(parts)]))
        if not isinstance(features, Tensor) or features.ndim < 2:
            found = f"the shape {list(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
            raise InputError(f"The extractor must return one tensor, [batch, features], but returned {found}.")
        return torch.cat([features.flatten(1), passed], dim=-1) if self.passed else features


def _in_own_shape(columns: Tensor, leaf: Leaf) -> Tensor:
    """A copy, which the user's module may `view` or write to."""
    if leaf.image_shape and leaf.channels_last:
        *frames, height, width, channels = leaf.shape
        part = columns.reshape(-1, *frames, channels, height, width).movedim(-3, -1)
    else:
        part = columns.reshape(-1, *leaf.shape)
    part = part.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    return part / 255 if leaf.image_shape else part


class SparesBinary(Preprocessor):
    """Leaves the columns of MultiBinary parts at 0 and 1, as an extractor may use them as masks."""

    is_binary: Tensor

    def standardized(self, continuous: Tensor) -> Tensor:
        return torch.where(self.is_binary, continuous, super().standardized(continuous))


def make_preprocessor(observations: Observations, *, normalize: bool, for_extractor: bool) -> Preprocessor:
    continuous = [observations.leaves[index] for index, _ in observations.continuous_columns]
    is_binary = [isinstance(leaf.space, spaces.MultiBinary) for leaf in continuous for _ in range(leaf.size)]
    if not (for_extractor and any(is_binary)):
        return Preprocessor(observations, normalize=normalize)
    preprocessor = SparesBinary(observations, normalize=normalize)
    preprocessor.register_buffer("is_binary", torch.tensor(is_binary), persistent=False)
    return preprocessor


def make_extractor(
    choice: EncoderChoice, observations: Observations, indexes: Collection[int] = (), passed: int = 0
) -> Encoder:
    options: dict[str, Any] = dict(choice) if isinstance(choice, dict) else {"name": choice}
    source = options.pop("name", None)
    if source is None or (isinstance(source, str) and ":" not in source):
        raise InputError(
            f"There is no extractor {choice!r}. Name a class of yours as module:Class, or {{name: module:Class, ...}}."
        )
    if isinstance(observations.space, Masked):
        observations = observations.unmasked
    try:
        network = users_module("extractor", source, observations.space, options)
        whole = WholeObservation(network, observations, indexes, passed)
        return Encoder(sum(whole.widths) + passed, vector_network=whole)
    except LightningRLError:
        raise
    except FAULTS as error:
        raise InputError(
            f"The extractor fails on observations of {observations.space}: {describe_exception(error)}"
        ) from error
