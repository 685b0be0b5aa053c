"""What the `encoder` and `extractor` settings can say, and the encoder that follows from them and the observations."""

import copy
import pkgutil
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal, NotRequired

import torch
from pydantic import ConfigDict, with_config
from torch import Tensor, nn
from typing_extensions import TypedDict

from lightning_rl.envs.making import allow_local_imports
from lightning_rl.networks.convolutions import KERNEL, Grid, Impala
from lightning_rl.networks.encoders import CNN, Encoder, ImageShape
from lightning_rl.spaces.kinds import Masked
from lightning_rl.spaces.observations import Leaf, Observations
from lightning_rl.utils.errors import FAULTS, InputError, LightningRLError, describe_exception, suggest
from lightning_rl.utils.settings import Width, checked

NAMES = ("auto", "mlp", "cnn", "impala", "grid", "vae")
LARGEST_AUTO_GRID = 20  # cells a side; each one gives features of its own
EncoderChoice = str | dict[str, Any] | type[nn.Module] | nn.Module


@with_config(ConfigDict(extra="forbid"))
class CNNChoice(TypedDict):
    name: Literal["cnn"]
    layers: NotRequired[tuple[tuple[Width, Width, Width], ...]]
    features: NotRequired[Width]
    layer_norm: NotRequired[bool]


@with_config(ConfigDict(extra="forbid"))
class ImpalaChoice(TypedDict):
    name: Literal["impala"]
    channels: NotRequired[tuple[Width, ...]]
    pooled: NotRequired[Width]


@with_config(ConfigDict(extra="forbid"))
class GridChoice(TypedDict):
    name: Literal["grid"]
    channels: NotRequired[Width]


@with_config(ConfigDict(extra="forbid"))
class VAEChoice(TypedDict):
    name: Literal["vae"]
    path: Path
    finetune: NotRequired[bool]


def describe_choice(choice: EncoderChoice) -> Any:
    if isinstance(choice, dict) and "name" in choice:
        return choice | {"name": describe_choice(choice["name"])}
    return f"{choice.__module__}:{choice.__qualname__}" if isinstance(choice, type) else choice


def name_of(choice: Any) -> Any:
    return choice.get("name") if isinstance(choice, dict) else choice


def resolved(choice: EncoderChoice, own: dict[str, Any], observations: Observations) -> EncoderChoice:
    """An algorithm may have its `own` meaning of `auto`, for "images" and for "planes" of booleans."""
    *sides, planes = observations.grid or (0, 0)
    is_small_grid = max(KERNEL, planes) <= min(sides) and max(sides) <= LARGEST_AUTO_GRID
    has_planes = is_small_grid and observations.leaves[0].space.dtype == bool
    kind = "images" if observations.images else "planes" if has_planes else ""
    return own.get(kind, choice) if choice in ("auto", {"name": "auto"}) else choice


def require_imported(setting: str, choice: Any) -> None:
    """A checkpoint may name the user's encoder or extractor class, but may not cause an import."""
    name = name_of(choice)
    if isinstance(name, str) and ":" in name:
        module, _, attribute = name.partition(":")
        if attribute not in getattr(sys.modules.get(module), "__dict__", ()):
            raise InputError(
                f"The checkpoint's {setting} is {name}, which has not been imported. "
                f"If it is yours, import it first, or pass it: load(path, {setting}=...)."
            )


def make_encoder(
    choice: EncoderChoice,
    vector_size: int,
    images: list[ImageShape],
    load_vae: Callable[[Path], Any],
    grid: tuple[int, ...] | None = None,
) -> Encoder:
    options = dict(choice) if isinstance(choice, dict) else {"name": choice}
    name = options.get("name")
    if name in ("auto", "mlp") and len(options) > 1:
        raise InputError(f"The encoder {name} takes no options.")
    if name == "mlp" or (name == "auto" and not images):
        return Encoder(vector_size, images, [nn.Flatten() for _ in images])
    if name in ("cnn", "impala", "vae") and not images:
        raise InputError(f"The encoder {name} needs an image: a uint8 Box from 0 to 255, at least 8 pixels a side.")
    if name in ("auto", "cnn"):
        cnn = _checked_options(options | {"name": "cnn"}, CNNChoice)
        return Encoder(vector_size, images, [CNN(shape, **cnn) for shape in images])
    if name == "impala":
        impala = _checked_options(options, ImpalaChoice)
        return Encoder(vector_size, images, [Impala(shape[0], **impala) for shape in images])
    if name == "grid":
        if grid is None:
            raise InputError("The encoder grid needs one Box of the shape [height, width, planes] that is no image.")
        return Encoder(vector_size, vector_network=Grid(grid, **_checked_options(options, GridChoice)))
    if name == "vae":
        if "path" not in options:
            raise InputError("The encoder vae needs a trained one: {name: vae, path: its run folder or checkpoint}.")
        vae = checked("encoder", options, VAEChoice)
        trained = load_vae(vae["path"])
        return Encoder(
            vector_size,
            images,
            [trained.features(shape).requires_grad_(vae.get("finetune", False)) for shape in images],
        )
    return _users_encoder(options.pop("name", None), options, vector_size, images)


def users_module(setting: str, source: Any, inputs: Any, options: dict[str, Any]) -> nn.Module:
    """A copy of a module; or a new one from its class or `module:Class`, which is told what its `inputs` are."""
    if isinstance(source, str):
        allow_local_imports()
        try:
            source = pkgutil.resolve_name(source)
        except FAULTS as error:
            raise InputError(f"The {setting} {source} cannot be imported: {describe_exception(error)}") from error
    if isinstance(source, nn.Module):
        return copy.deepcopy(source)
    if not (isinstance(source, type) and issubclass(source, nn.Module)):
        raise InputError(f"The {setting} {source!r} is not an nn.Module.")
    return source(inputs, **options)


def _checked_options(options: dict[str, Any], kind: Any) -> dict[str, Any]:
    return {name: value for name, value in checked("encoder", options, kind).items() if name != "name"}


def _users_encoder(source: Any, options: dict[str, Any], vector_size: int, images: list[ImageShape]) -> Encoder:
    if source is None or (isinstance(source, str) and ":" not in source):
        hint = (
            suggest(str(source), NAMES) or f" Choose from {', '.join(NAMES)}, or name a class of yours as module:Class."
        )
        raise InputError(f"There is no encoder {source!r}.{hint}")
    try:
        if not images:
            return Encoder(vector_size, vector_network=users_module("encoder", source, (vector_size,), options))
        return Encoder(vector_size, images, [users_module("encoder", source, shape, options) for shape in images])
    except LightningRLError:
        raise
    except FAULTS as error:
        raise InputError(
            f"The encoder cannot take inputs of shape {images or (vector_size,)}: {describe_exception(error)}"
        ) from error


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
