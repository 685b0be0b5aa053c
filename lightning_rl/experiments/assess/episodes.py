"""A log's episodes in the terms of the policy that it is to judge, and what that policy would have done in them."""

import math
from dataclasses import replace

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, one_hot

from lightning_rl.agent.agent import Agent
from lightning_rl.data.batches import Rows
from lightning_rl.data.datasets import Dataset
from lightning_rl.data.datasets.choices import number_choices
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.networks.normalizers import Preprocessor
from lightning_rl.spaces.actions import Actions
from lightning_rl.utils.devices import require_memory
from lightning_rl.utils.errors import InputError

MOST_ROWS = 100_000

IMAGE_SIDE = 12
BLOCK = 512  # rows of images take much memory inside a policy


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
        allowed = space if agent.actions.choices else Box(-np.inf, np.inf, space.shape)
        dataset.check_against(agent.observations.space, allowed)
    except InputError as error:
        raise InputError(f"The log does not fit the policy. {str(error).replace('the env', 'the policy')}") from error
    actions = Actions(space if agent.actions.choices else replace(dataset, action_space=None).infer_spaces()[1])
    return LoggedRows(dataset, _some_episodes(dataset), agent.observations, actions, gamma=1.0)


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


def actions_in(rows: LoggedRows, agent: Agent) -> Tensor:
    """What the agent would do in each row's state, without noise, on the scale of the logged actions."""
    policy, chosen = agent.policy(seed=0), []
    for block in rows.blocks(BLOCK):
        policy.memory = np.zeros((block.count, agent.memory_size), np.float32)
        _, mapped = policy.step(block.vector.numpy(), block.pixels.numpy(), np.zeros(block.count, np.float32))
        if policy.memory.any():
            raise InputError(
                f"{type(agent).__name__} cannot be assessed from a log: its actions depend on a memory of its own "
                "earlier steps, which the log does not hold. Try it in an env, with `lightning-rl test`."
            )
        chosen.append(rows.actions.from_env(torch.tensor(mapped)))
    actions = torch.cat(chosen).reshape(len(rows), -1)
    if not actions.isfinite().all():
        raise InputError("The policy gives actions that are not finite for some of the log's observations.")
    return actions


class LoggedEpisodes:
    """Whole episodes, in order. Within one, each row leads to the next.

    Attributes:
        horizon: The length of the longest episode.
        is_whole: The episodes that terminated or reached the horizon. The others were cut off, and have no return.
        spans: The steps over which each episode's rewards are known: its own if it was cut off, else the horizon.
        is_informative: The rows that show what follows an action. One at the horizon does not: logs often mark a time
            limit as terminal.
    """

    def __init__(self, rows: LoggedRows) -> None:
        self.rows, self.choices = rows, rows.actions.choices
        self._preprocessor = Preprocessor(rows.observations, normalize=False)
        require_memory(16 * len(rows) * self._preprocessor.size, "Assessing this log", "Use --data.subsample.")
        parts = [(self._states(block), block.action, block.reward, block.discount) for block in rows.blocks(BLOCK)]
        self.states, actions, self.rewards, self.discounts = map(torch.cat, zip(*parts, strict=True))
        self.actions = actions.reshape(len(rows), -1)
        continuous = self.states[:, : self._preprocessor.continuous]
        continuous.copy_(standardized(continuous).clamp(-10, 10))

        ends = torch.from_numpy(rows.dataset.ends[rows.chosen])
        self.episode = ends.cumsum(0) - ends.long()  # of each row
        self.lengths = self.episode.bincount()
        self.starts = self.lengths.cumsum(0) - self.lengths
        self.time = torch.arange(len(rows)) - self.starts[self.episode]
        self.following = torch.arange(len(rows)) + ~ends
        self.horizon = int(self.lengths.max())
        self.spans = torch.where(self.discounts[ends] == 0, self.horizon, self.lengths)
        self.is_whole = self.spans == self.horizon
        self.is_informative = (~ends | (self.discounts == 0)) & (self.time < self.horizon - 1)
        self.returns = torch.zeros(len(self.starts)).double().index_add(0, self.episode, self.rewards.double())

    def inputs(self, actions: Tensor) -> Tensor:
        """Each state with an action, for a network."""
        if self.choices:
            actions = torch.cat([one_hot(actions[:, part], count) for part, count in enumerate(self.choices)], dim=1)
        return torch.cat([self.states, 2.0 * actions], dim=1)  # amounts then spread about as widely as states

    def actions_of(self, agent: Agent) -> Tensor:
        return actions_in(self.rows, agent)

    def _states(self, block: Rows) -> Tensor:
        shapes = self.rows.observations.images
        parts = [self._preprocessor(block.vector, block.pixels[:, :0]).float()]
        for pixels, shape in zip(block.pixels.split(list(map(math.prod, shapes)) or 1, dim=1), shapes, strict=False):
            parts.append(adaptive_avg_pool2d(pixels.reshape(-1, *shape) / 255, IMAGE_SIDE).flatten(1))
        return torch.cat(parts, dim=1)


def standardized(values: Tensor) -> Tensor:
    """Each column with mean 0 and deviation 1, in whatever units it came. A constant one becomes 0."""
    centered = values.double() - values.double().mean(dim=0)
    return (centered / centered.square().mean(dim=0).sqrt().clamp(min=1e-30)).float()
