"""Learning with memory from rollouts: chunks of consecutive steps, each from the memory that acting had there."""

import math
from collections.abc import Iterator
from typing import Any

import torch

from lightning_rl.agent.memory import Remembering
from lightning_rl.agent.on_policy import OnPolicyAgent
from lightning_rl.data.batches import Batch, Rows, Transitions, merge_time, select
from lightning_rl.networks.modes import evaluating
from lightning_rl.networks.recurrent import Window


class RecurrentRollouts(Remembering, OnPolicyAgent):
    """A rollout's `obs` is [the states after it, all that a chunk needs to recompute them, the observation].

    Until the weights change, a network can take each row alone. In `update` it gets the whole chunk as a `Window`.
    """

    @property
    def chunk_steps(self) -> int:
        return min(self.recurrent_steps, self.batch_size, self.rollout_steps)

    def transitions(self, rows: Rows) -> Transitions:
        plain = super().transitions(rows)
        if not self.remembers:
            return plain
        memory, next_memory, reward, end = (
            rows[name].to(self.device) for name in ("memory", "next_memory", "reward", "end")
        )
        _, before, action, _, _ = memory.split(self._memory_parts, dim=-1)
        _, after, _, _, read = next_memory.split(self._memory_parts, dim=-1)
        restart = torch.cat([torch.ones_like(end[:1]), end[:-1]]).unsqueeze(-1)
        with torch.no_grad(), evaluating(self):  # for bootstrapping; acting's own memory does not advance
            ahead, _ = self.advance_memory(*(each.flatten(0, 1) for each in (plain.next_obs, next_memory, reward)))
        return plain._replace(
            obs=torch.cat([after, before, restart, action, read, plain.obs], dim=-1),
            next_obs=torch.cat([ahead.view_as(after), plain.next_obs], dim=-1),
        )

    def minibatches(self, samples: Batch) -> Iterator[Batch]:
        if not self.remembers:
            yield from super().minibatches(samples)
            return
        rows, (steps, envs), length = merge_time(samples), samples[0].shape[:2], self.chunk_steps
        # One env's steps follow another's, and the first ones fill up the last chunk.
        place = torch.arange(math.ceil(steps * envs / length) * length, device=rows[0].device) % (steps * envs)
        chunks = (place % steps * envs + place // steps).view(-1, length)
        for _ in range(self.passes):
            for part in chunks[torch.randperm(len(chunks), device=chunks.device)].split(self.batch_size // length):
                yield select(rows, part.T.flatten())

    def with_history(self, batch: Any) -> Any:
        if not self.remembers:
            return batch
        _, states, action, _, read = self._memory_parts
        parts = [states, states, 1, action + read, self._recurrent_encoders[0].inputs]
        _, stored, restart, previous, steps = batch.obs.unflatten(0, (self.chunk_steps, -1)).split(parts, dim=-1)
        restart = torch.cat([torch.ones_like(restart[:1]), restart[1:]]) > 0
        return batch._replace(obs=Window(batch.obs, steps, previous, restart, stored))
