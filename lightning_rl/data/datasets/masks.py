"""Action masks in a log. They become the last columns of its packed observations, as they do online."""

from dataclasses import replace

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict, Discrete

from lightning_rl.data.datasets.dataset import Dataset
from lightning_rl.data.datasets.nested import packed, records_of
from lightning_rl.envs.masks import TURN_OFF
from lightning_rl.spaces.kinds import MASK, Masked
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.errors import InputError


def with_masks(dataset: Dataset, masks: np.ndarray, next_masks: np.ndarray | None) -> Dataset:
    """From the masks of the source's rows."""
    own = Observations(dataset.infer_spaces()[0])

    def joined(observations: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        vector, pixels = packed(observations, own)
        return records_of(np.concatenate([vector, allowed], axis=1), pixels)

    successors = observations = joined(dataset.observations, masks)
    if dataset.lists_successors:
        next_masks = _following(dataset, masks) if next_masks is None else next_masks
        if next_masks.shape != masks.shape:
            raise InputError(f"next_action_masks has shape {next_masks.shape}, but action_masks has {masks.shape}.")
        successors = joined(dataset.successors, next_masks)
    space = Masked(own.space, masks.shape[1])
    return replace(dataset, observations=observations, successors=successors, observation_space=space)


def has_masks(dataset: Dataset) -> bool:
    return isinstance(dataset.observation_space, Dict) and MASK in dataset.observation_space.spaces


def masked(dataset: Dataset) -> Dataset:
    """For a dataset that may hold its masks as a part of Dict observations."""
    space = dataset.observation_space
    if isinstance(space, Masked):
        return dataset
    if space is None or not has_masks(dataset):
        raise InputError(f"This run uses action masks, but the dataset's observations have no part {MASK}. {TURN_OFF}.")
    own = Observations(space)
    is_mask = np.concatenate([np.full(leaf.size, leaf.path[0] == MASK) for leaf in own.vector_leaves])

    def with_mask_last(observations: np.ndarray) -> np.ndarray:  # a plain Dict has its discrete parts there
        vector, pixels = packed(observations, own)
        return records_of(vector.take(is_mask.argsort(kind="stable"), axis=1), pixels)

    return dataset.observing(Masked(space, int(is_mask.sum())), with_mask_last)


def settle_masks(dataset: Dataset, actions: Space) -> None:
    """Refuse masks that contradict the actions. An empty one, as after an episode's end, comes to allow all."""
    space = dataset.observation_space
    assert isinstance(space, Masked)
    if not isinstance(actions, Discrete) or actions.n != space.size:
        raise InputError(
            f"The dataset's masks have {space.size} values, but its actions are {actions}. It needs one for each "
            "choice, in their order. If some are never taken, list them all in action_choices. "
            f"{TURN_OFF}."
        )
    masks, next_masks = (
        (each["vector"] if each.dtype.names else each)[:, -space.size :]
        for each in (dataset.observations, dataset.successors)
    )
    forbidden = masks[dataset.rows, dataset.actions.reshape(-1).astype(int) - actions.start] != 1
    if forbidden.any():
        raise InputError(
            f"actions, row {dataset.rows[forbidden.argmax()]} (counting data rows from 0): the row's mask forbids its "
            f"action. Rows like it: {forbidden.sum()} of {len(dataset)}. True means allowed, in the order of {actions}."
        )
    next_masks[~next_masks.any(axis=1)] = 1


def _following(dataset: Dataset, masks: np.ndarray) -> np.ndarray:
    """Each row's next mask is the next row's. Where an episode is cut off it is unknown, and allows all."""
    if (dataset.ends & ~dataset.terminals).sum() > len(dataset) / 2:
        raise InputError("Most rows do not lead to the next one, so name the next_action_masks in the columns option.")
    next_masks = np.roll(masks, -1, axis=0)
    next_masks[dataset.rows[dataset.ends]] = True
    return next_masks
