"""Observations of several parts, from a Dict or Tuple space. A dataset holds them packed, as an agent reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict

from lightning_rl.data.datasets.blocks import blocks
from lightning_rl.spaces.kinds import own_space
from lightning_rl.spaces.labelled import labels_of, numbered
from lightning_rl.spaces.observations import Leaf, Observations
from lightning_rl.utils.errors import InputError


def is_nested(space: Space[Any] | None) -> bool:
    return space is not None and space.shape is None


def layout(observations: Observations) -> list[tuple[Any, ...]]:
    """All that decides what the stored numbers mean."""
    return [
        (leaf.path, leaf.shape, leaf.image_shape, leaf.choices, labels_of(leaf.space)) for leaf in observations.leaves
    ]


def stored(parts: Sequence[np.ndarray], observations: Observations) -> np.ndarray:
    """One row for each observation: its vector, or with images a record of its vector and its pixels."""
    return records_of(*observations.join(parts, np, np.result_type(np.float32, *parts)))


def records_of(vector: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    if not pixels.shape[1]:
        return vector
    records = np.empty(
        len(vector), [("vector", vector.dtype, vector.shape[1:]), ("pixels", np.uint8, pixels.shape[1:])]
    )
    records["vector"], records["pixels"] = vector, pixels
    return records


def packed(rows: np.ndarray, observations: Observations) -> tuple[np.ndarray, np.ndarray]:
    """The vectors and the pixels of a dataset's observations. The vectors are not yet centred, nor rounded."""
    if observations.images and not is_nested(observations.space):
        return observations.join([rows.reshape(len(rows), *observations.leaves[0].shape)], np)
    if observations.images:
        return rows["vector"].copy(), rows["pixels"].copy()
    vector = rows.reshape(len(rows), observations.vector_size)
    return vector.astype(np.float32) if rows.dtype == np.uint8 else vector, np.empty((len(rows), 0), np.uint8)


def repacked(rows: np.ndarray, own: Observations, wanted: Observations) -> np.ndarray:
    """For another space: parts are matched by name with those of a Dict, and by order with all others."""
    by_name = isinstance(own_space(wanted.space), Dict)
    sizes = [{leaf.path: leaf.size for leaf in each.leaves} for each in (own, wanted)]
    if own.images or wanted.images or own.vector_size != wanted.vector_size or (by_name and sizes[0] != sizes[1]):
        raise InputError(f"The dataset's observations ({own.space}) do not match {wanted.space}.")
    columns = _columns(own)
    if by_name:
        columns = {leaf.path: columns[leaf.path] for leaf in wanted.leaves}
    sources = [column for span in columns.values() for column in span]
    targets = [column for span in _columns(wanted).values() for column in span]
    result = np.empty((len(rows), wanted.vector_size), np.result_type(rows, np.float32))
    for source, target in zip(sources, targets, strict=True):
        table = _translation(own.describe_column(source)[0], wanted.describe_column(target)[0])
        for block in blocks(len(rows)):
            values = rows[block, source]
            result[block, target] = values if table is None else table[values.astype(np.intp)]
        if table is None and labels_of((leaf := wanted.describe_column(target)[0]).space):
            result[:, target] = numbered(result[:, target], leaf.space, leaf.name)
    return result if is_nested(wanted.space) else result.reshape(len(rows), *wanted.leaves[0].shape or (1,))


def _columns(observations: Observations) -> dict[tuple[str | int, ...], range]:
    """Where each part lies in the vector, in the order of the parts."""
    spans = sorted(observations.vector_columns)
    return {observations.leaves[place].path: range(span.start, span.stop) for place, span in spans}


def _translation(own: Leaf, wanted: Leaf) -> np.ndarray | None:
    """The number that the wanted part has for each of our labels."""
    if not (labels := labels_of(own.space)):
        return None
    if labels_of(wanted.space):
        return numbered(np.array(labels), wanted.space, own.name)
    if isinstance(labels[0], str):
        raise InputError(
            f"The dataset's {own.name} holds labels such as {labels[0]!r}, but the env observes {wanted.space}. "
            "Log the env's own numbers, or train without an env."
        )
    return np.array(labels)
