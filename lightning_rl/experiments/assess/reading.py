"""Reading a log in the terms of the policy that it is to judge."""

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box

from lightning_rl.agent.agent import Agent
from lightning_rl.data.datasets import Dataset
from lightning_rl.data.datasets.choices import number_choices
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.spaces.actions import Actions
from lightning_rl.utils.errors import InputError

MOST_ROWS = 100_000


def read_for(agent: Agent, data: OfflineData) -> LoggedRows:
    """With no discount. Of a larger log, whole episodes at random that hold about `MOST_ROWS` rows."""
    agent.provenance.meet(data)
    if not agent.actions.choices:
        data.expect_amounts()
    dataset, space = data.log_like(agent.input_form.columns), agent.actions.space
    try:
        dataset = dataset.observed_as(agent.observations.space)
        if agent.actions.kind == "Discrete":
            dataset = _numbered(dataset, agent.actions, is_listed=isinstance(data.action_choices, list))
        # The log may well hold amounts beyond the policy's own range.
        dataset.check_against(agent.observations.space, space if agent.actions.choices else _unbounded(space))
    except InputError as error:
        raise InputError(f"The log does not fit the policy. {str(error).replace('the env', 'the policy')}") from error
    actions = Actions(space if agent.actions.choices else replace(dataset, action_space=None).infer_spaces()[1])
    return LoggedRows(dataset, _some_episodes(dataset), agent.observations, actions, gamma=1.0)


def _unbounded(space: Box) -> Box:
    return Box(-np.inf, np.inf, space.shape)


def _numbered(dataset: Dataset, actions: Actions, *, is_listed: bool) -> Dataset:
    """A log may lack some of the policy's choices, and so count the others differently."""
    if is_listed and not actions.labels:
        return dataset.numbered_as(actions.space)
    if dataset.actions.size != len(dataset):
        return dataset  # several columns, which are refused for their shape
    labels = getattr(dataset.action_space, "labels", None)
    if labels and isinstance(labels[0], str) and not actions.labels:
        raise InputError(
            f"Its actions are the labels {list(labels)}, but the policy's are {actions.space}. "
            "List the labels in --data.action_choices, in the order of the policy's actions."
        )
    found, first_rows, places = np.unique(dataset.actions.ravel(), return_index=True, return_inverse=True)
    values = [labels[each] if labels else each for each in found.tolist()]
    known = list(actions.labels or range(actions.space.start, actions.space.start + actions.space.n))
    numbers, _ = number_choices(values, known, "Actions", lambda index: f"row {dataset.rows[first_rows[index]]}")
    return replace(dataset, actions=numbers[places], action_space=actions.space)


def _some_episodes(dataset: Dataset) -> np.ndarray:
    lengths = dataset.episode_lengths()
    order, kept = np.random.default_rng(0).permutation(len(lengths)), np.zeros(len(lengths), bool)
    kept[order[: lengths[order].cumsum().searchsorted(MOST_ROWS) + 1]] = True
    return np.flatnonzero(kept.repeat(lengths))
