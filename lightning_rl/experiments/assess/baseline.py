"""What a rule or another run would have done in the states of a log, in the terms of the policy that is judged."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from lightning_rl.acting.rules import Rule, RulePolicy
from lightning_rl.agent.agent import Agent
from lightning_rl.algorithms.random_baseline import HandWritten
from lightning_rl.data.batches import Rows
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.experiments.assess.episodes import BLOCK, LoggedEpisodes, actions_in, read_for
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.kinds import own_space
from lightning_rl.spaces.labelled import labels_of
from lightning_rl.spaces.observations import leaves_of, nested
from lightning_rl.spaces.unpacking import unpacked
from lightning_rl.utils.errors import InputError, reworded


def baseline_actions(baseline: Agent, log: LoggedEpisodes, data: OfflineData) -> Tensor:
    """One for each row, on the scale of the logged actions."""
    rows = log.rows
    if isinstance(baseline, HandWritten):
        return _of_rule(baseline.rule, log)
    if not baseline.is_built:  # `random`
        baseline.build_for(rows.observations.space, rows.actions.space)
        return log.actions_of(baseline)
    with reworded(InputError, "For --policy: "):
        theirs = read_for(baseline, data)
        own, other = (each.dataset.column_names.get("actions", []) for each in (rows, theirs))
        if len(theirs.dataset) != len(rows.dataset) or set(own) != set(other):
            raise InputError("It reads other rows or other actions of the log than the run does.")
        actions = actions_in(theirs, baseline)
        if own != other:
            actions = actions[:, [other.index(name) for name in own]]
        return _renumbered(actions, theirs, log) if log.choices else actions


def _renumbered(actions: Tensor, theirs: LoggedRows, log: LoggedEpisodes) -> Tensor:
    """Two runs may count the choices differently. The logged ones show how, and all others are equally untried."""
    own = log.rows.actions
    if (own.space, own.labels) == (theirs.actions.space, theirs.actions.labels):
        return actions
    if own.kind == theirs.actions.kind == "Discrete":
        untried = set(range(own.space.n)) - set(log.actions[:, 0].tolist())
        numbers = torch.full(theirs.actions.choices, min(untried, default=-1))
        numbers[torch.cat([block.action for block in theirs.blocks(BLOCK)])] = log.actions[:, 0]
        if (numbers[actions] >= 0).all():
            return numbers[actions]
    raise InputError(f"It acts in {theirs.actions.space}, and takes choices that the run's {own.space} lacks.")


def _of_rule(rule: Rule, log: LoggedEpisodes) -> Tensor:
    rows, space = log.rows, log.rows.actions.space
    # Amounts beyond the log's are no fault of the rule's. They count as untried.
    allowed = space if log.choices else Box(-np.inf, np.inf, space.shape, np.float64)
    policy = _LogPolicy(rule, rows.observations, Actions(allowed))

    def ask(obs: Any, *, starts: bool) -> Any:
        if starts:
            policy.forget(0)
        return policy(obs)

    observed = (obs for block in rows.blocks(BLOCK) for obs in _observations(rows, block))
    actions = np.array([ask(obs, starts=not time) for obs, time in zip(observed, log.time.tolist(), strict=True)])
    some = np.random.default_rng(0).permutation(len(rows))[:BLOCK]
    if not np.array_equal([ask(obs, starts=True) for obs in _observations(rows, rows.gather(some))], actions[some]):
        raise InputError(
            f"The policy {rule.name} cannot be assessed from a log: its actions depend on its own earlier steps or on "
            "chance, and not only on the observation. Try it in an env, with `lightning-rl compare`."
        )
    return rows.actions.from_env(torch.tensor(actions)).reshape(log.actions.shape)


def _observations(rows: LoggedRows, block: Rows) -> Iterator[Any]:
    observations = rows.observations
    parts = unpacked(observations, block.vector, block.pixels, None)
    for index, span in observations.continuous_columns:
        if index in observations.origins:  # a log's space says float32, which would lose these numbers
            parts[index] = (block.vector[:, span].numpy() + observations.origins[index]).reshape(parts[index].shape)
    return (observations.nest([part[row] for part in parts]) for row in range(block.count))


class _LogPolicy(RulePolicy):
    """Where the log has labels, the rule reads and returns those, as the run's policy does."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._own = own_space(self.observations.space)
        self._leaves = list(leaves_of(self._own))
        self._choices = range(0) if self.actions.labels else self._choices  # a code is no position

    def _ask(self, decide: Callable[..., Any], obs: Any) -> Any:
        return super()._ask(lambda obs, **mask: decide(self._labelled(obs), **mask), obs)

    def _labelled(self, obs: Any) -> Any:
        parts = ((labels_of(leaf.space), leaf.take(obs)) for leaf in self._leaves)
        return nested(self._own, [labels[part] if labels else part for labels, part in parts])

    def _checked(self, action: Any, obs: Any) -> Any:
        if not (labels := self.actions.labels):
            return super()._checked(action, obs)
        if np.size(action) != 1 or (label := np.ravel(action).item()) not in labels:
            raise self._wrong(action, obs, "is not one of the labels")
        return labels.index(label)
