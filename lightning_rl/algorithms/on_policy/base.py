"""What on-policy algorithms share: rollouts, and shuffled passes over them."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from lightning_rl.core.agent import Agent
from lightning_rl.data.batches import TRANSITION_COLUMNS, Batch, Rollout, Round, merge_time, select, split
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.online import RolloutStream
from lightning_rl.functional.returns import generalized_advantages
from lightning_rl.networks.mlp import Activation
from lightning_rl.utils.settings import Count, Share, Widths

PIECE_ROWS = 2048


class OnPolicyAgent(Agent):
    """Define `build`, `act`, `update` and `learn`, which is given each `Rollout` and calls `optimize`."""

    hidden: Widths = (64, 64)
    normalize_reward: bool = True
    activation: Activation = "tanh"
    """Between hidden layers."""
    rollout_steps: Count = 2048
    """Steps from each env in a cycle."""
    batch_size: Count = 64
    """Steps in each minibatch, on each device."""
    passes: Count = 10
    """Passes over each rollout."""
    gae_lambda: Share = 0.95
    """λ of generalised advantage estimation: 0 is one-step TD, and 1 is Monte Carlo."""

    def learn(self, rollout: Rollout) -> None:
        raise NotImplementedError

    def minibatches(self, samples: Batch) -> Iterator[Batch]:
        """`passes` passes over a named tuple of [time, env, ...] tensors, each in a new order."""
        rows = merge_time(samples)
        for _ in range(self.passes):
            yield from split(select(rows, torch.randperm(len(rows[0]), device=rows[0].device)), self.batch_size)

    def in_pieces(self, function: Callable[..., Sequence[Tensor]], *columns: Tensor) -> list[Tensor]:
        """Apply a function of rows to [time, env, ...] tensors. On a CPU, in pieces that stay in its cache."""
        rows = [column.flatten(0, 1) for column in columns]
        size = PIECE_ROWS if self.device.type == "cpu" else len(rows[0])
        pieces = map(function, *(column.split(size) for column in rows))
        return [torch.cat(parts).unflatten(0, columns[0].shape[:2]) for parts in zip(*pieces, strict=True)]

    def advantages(self, rollout: Rollout, value: Tensor, value_of: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """GAE from each step's `value`, [time, env].

        Within an episode the successor's value is the next step's. `value_of(next_obs, next_memory)` gives the others.
        """
        stops = rollout.end.clone()
        stops[-1] = True
        next_value = value.roll(-1, dims=0)
        next_value[stops] = value_of(rollout.next_obs[stops], rollout.next_memory[stops]).to(value.dtype)
        return generalized_advantages(rollout.reward, rollout.discount, rollout.end, value, next_value, self.gae_lambda)

    def updates_per_rollout(self, rows: int) -> int:
        return self.passes * math.ceil(rows / self.batch_size)

    def make_stream(self, data: EnvData) -> Stream:
        rows = self.rollout_steps * data.num_envs
        self.require_batch_fits(rows, "rollout_steps or num_envs")
        names = (*TRANSITION_COLUMNS, "end", "memory", "next_memory", *self.extra_columns())
        return RolloutStream(self.make_collector(data), self.rollout_steps, self.updates_per_rollout(rows), names)

    def learn_round(self, round: Round) -> None:
        [rows] = round.blocks
        extras = (rows[name].to(self.device) for name in ("end", "memory", "next_memory"))
        self.learn(self.with_extra_columns(Rollout(*self.transitions(rows), *extras), rows))
