"""What the `encoder` setting can say, and the encoder that follows from it and the observation space."""

import copy
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NotRequired

from pydantic import ConfigDict, with_config
from torch import nn
from typing_extensions import TypedDict

from lightning_rl.envs.making import allow_local_imports
from lightning_rl.networks.convolutions import KERNEL, Grid, Impala
from lightning_rl.networks.encoders import CNN, Encoder, ImageShape
from lightning_rl.spaces.observations import Observations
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
