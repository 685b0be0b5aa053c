"""From packed rows back to the env's own observations, for a user's function to read."""

from itertools import accumulate

from torch import Tensor

from lightning_rl.spaces.observations import Leaf, Observations
from lightning_rl.utils.arrays import Array, Place, to_place


def unpacked(observations: Observations, vector: Tensor, pixels: Tensor, place: Place) -> list[Array]:
    """The inverse of `Observations.join`: a batch for each leaf, which is a copy that its reader may change."""
    found = {}
    for index, span in observations.vector_columns:
        found[index] = vector[:, span].clone()
        if index in observations.origins:
            origin = to_place(observations.origins[index], vector.device)
            found[index] = found[index].to(origin) + origin
    images = {index: leaf for index, leaf in enumerate(observations.leaves) if leaf.image_shape}
    starts = accumulate((leaf.size for leaf in images.values()), initial=0)
    for (index, leaf), start in zip(images.items(), starts, strict=False):
        found[index] = pixels[:, start : start + leaf.size].clone()
        if leaf.channels_last:
            *stack, height, width, channels = leaf.shape
            found[index] = found[index].view(-1, *stack, channels, height, width).movedim(-3, -1)
    return [in_env_form(found[index], leaf, place) for index, leaf in enumerate(observations.leaves)]


def in_env_form(values: Tensor, leaf: Leaf, place: Place) -> Array:
    return to_place(values.reshape(-1, *leaf.shape), place, str(leaf.space.dtype))
