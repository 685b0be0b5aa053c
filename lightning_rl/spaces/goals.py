"""Where Gymnasium's `achieved_goal` and `desired_goal` lie in a packed observation."""

from typing import NamedTuple

import numpy as np

from lightning_rl.spaces.observations import Leaf, Observations, shifted
from lightning_rl.utils.errors import InputError


class GoalColumns(NamedTuple):
    column: str  # `vector`, or `pixels` for goals that are images
    achieved: slice
    desired: slice
    leaf: Leaf
    observations: Observations

    @classmethod
    def of(cls, observations: Observations, env_name: str) -> "GoalColumns":
        leaves = {leaf.path: leaf for leaf in observations.leaves}
        achieved, desired = leaves.get(("achieved_goal",)), leaves.get(("desired_goal",))
        if achieved is None or desired is None:
            raise InputError(
                "hindsight needs a Dict observation in which achieved_goal and desired_goal are each one array or "
                f"choice, but {env_name} has {observations.space}."
            )
        if len({(leaf.shape, leaf.image_shape, *leaf.choices) for leaf in (achieved, desired)}) > 1:
            raise InputError(
                f"hindsight puts achieved goals in the place of desired ones, but in {env_name} achieved_goal is "
                f"{achieved.space} and desired_goal is {desired.space}. Give both the same space."
            )
        column = "pixels" if achieved.image_shape else "vector"
        return cls(column, span_of(observations, achieved), span_of(observations, desired), achieved, observations)

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        """A copy of [rows, size] goals, in the env's own shape and number type."""
        shape = self.leaf.shape
        if self.leaf.image_shape and self.leaf.channels_last:
            packed = np.moveaxis(packed.reshape(-1, *shape[:-3], shape[-1], *shape[-3:-1]), -3, -1)
        goals, dtype = packed.reshape(-1, *shape), self.leaf.space.dtype
        if self.column == "vector" and (origin := self.observations.origin[self.achieved]).any():
            return shifted(goals if dtype.kind == "f" else goals.astype(np.int64), -origin.reshape(shape))
        return goals.astype(dtype)


def with_one_origin_for_goals(origin: np.ndarray, observations: Observations) -> np.ndarray:
    """Hindsight copies packed achieved goals over desired ones, so both must count from the same point."""
    spans = {observations.leaves[index].path: span for index, span in observations.continuous_columns}
    achieved, desired = (origin[spans.get((name,), slice(0))] for name in ("achieved_goal", "desired_goal"))
    if achieved.shape == desired.shape:
        desired[:] = achieved
    return origin


def span_of(observations: Observations, leaf: Leaf) -> slice:
    place = observations.leaves.index(leaf)
    if not leaf.image_shape:
        return dict(observations.vector_columns)[place]
    start = sum(each.size for each in observations.leaves[:place] if each.image_shape)
    return slice(start, start + leaf.size)
