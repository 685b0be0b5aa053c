"""Acting and learning with memory. Each encoder of an algorithm gets a recurrent cell of its own."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from lightning_rl.acting.step import Manner
from lightning_rl.agent.parts.part import ActingStep, Appraisal, Batches, Minibatches, Part
from lightning_rl.data.batches import Batch, Round, Rows, Transitions, extended, like, merge_time, select
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.data.replay.windows import WINDOW_COLUMNS, Windows
from lightning_rl.networks.modes import evaluating
from lightning_rl.networks.recurrent import Recurrent, Window
from lightning_rl.spaces.layout import Layout
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import CountOrZero, Width


class Memory(Part):
    """`Policy.memory` holds the algorithm's own part, the cells' states, the last action, a 1, and the reward read."""

    switch = "recurrent"
    conflicts: ClassVar[dict[str, str]] = {
        "a dataset": "windows are drawn from replay only",
        "a start from an offline run": "its policy has no memory",
    }

    recurrent: Width | None = None
    """Width of the memory, for an env whose observations hide part of its state."""
    recurrent_steps: Width = 32
    """With `recurrent`, the consecutive steps that an update learns from. Gradients reach back no further."""
    recurrent_reward: bool = False
    """Let the memory read each step's reward too."""

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        self.encoders: list[Recurrent] = []
        self.action_width = sum(agent.actions.choices) + agent.actions.continuous
        self.widths = [agent.memory_size]  # of the parts of `Policy.memory`

    @classmethod
    def is_on(cls, agent: Any) -> bool:
        is_on = super().is_on(agent)
        for name in () if is_on else (name for name in agent.setting_types if hasattr(cls, name)):
            if agent.holder_of(name)[name] not in (None, getattr(type(agent), name)):
                raise InputError(f"{name} needs a memory. Give its width too, such as recurrent=64.")
        return is_on

    @property
    def layout(self) -> Layout:
        return self.agent.preprocessor.layout

    def wrap_network(self, network: Any, role: str) -> Any:
        agent, width = self.agent, self.agent.recurrent
        cell = agent.make_cell(network.size + self.action_width + agent.recurrent_reward, width)
        start = width * len(self.encoders)
        self.encoders.append(Recurrent(network, cell, self.layout, slice(start, start + width)))
        return self.encoders[-1]

    def finish_build(self) -> None:
        agent, states = self.agent, sum(each.width for each in self.encoders)
        self.widths = [agent.memory_size, states, self.action_width, 1, int(agent.recurrent_reward)]
        agent.memory_size = sum(self.widths)

    def undo_build(self) -> None:
        self.agent.memory_size = self.widths[0]

    def action_features(self, action: Tensor) -> Tensor:
        """One-hot choices, and then the continuous values."""
        actions = self.agent.actions
        action = action.float() if actions.shape else action.float().unsqueeze(-1)
        one_hot = [
            (action[..., index : index + 1] == torch.arange(count, device=action.device)).float()
            for index, count in enumerate(actions.choices)
        ]
        return torch.cat([*one_hot, action[..., len(actions.choices) :]], dim=-1)

    def reward_features(self, reward: Tensor) -> Tensor:
        """A signed logarithm, or no column at all."""
        if not self.agent.recurrent_reward:
            return reward.new_zeros(*reward.shape, 0)
        if (scaler := self.agent.reward_scaler) is not None and scaler.steady:
            reward = scaler(reward, self.agent.gamma) / self.agent.scaled_reward_size
        size = (1 + reward.abs()).log()
        return torch.where(reward < 0, -size, size).unsqueeze(-1)

    def advance(self, obs: Tensor, memory: Tensor, reward: Tensor) -> tuple[Tensor, Tensor]:
        """The cells' states after reading `obs`, and the reward as they read it."""
        _, states, action, has_begun, _ = memory.split(self.widths, dim=-1)
        reads_reward = self.agent.recurrent_reward
        read = self.reward_features(reward) * has_begun if reads_reward else self.reward_features(has_begun[:, 0])
        previous = torch.cat([action, read], dim=-1) if reads_reward else action
        return torch.cat([each.advance(obs, previous, states) for each in self.encoders], dim=-1), read

    def wrap_act(self, step: ActingStep) -> ActingStep:
        def act(obs: Tensor, memory: Tensor, reward: Tensor, mode: Manner) -> tuple[Tensor, ...]:
            states, read = self.advance(obs, memory, reward)
            own = memory[:, : self.widths[0]]
            action, mapped, own, *notes = step(self.layout.with_memory(obs, states), own, reward, mode)
            parts = own, states, self.action_features(action), torch.ones_like(states[:, :1]), read
            kept = [part for part, width in zip(parts, self.widths, strict=True) if width]
            return action, mapped, torch.cat(kept, dim=-1), *notes

        return act

    def wrap_appraise(self, step: Appraisal) -> Appraisal:
        def appraise(obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
            own, states, _, has_begun, _ = memory.split(self.widths, dim=-1)
            states = torch.where(has_begun > 0, states, self.advance(obs, memory, has_begun[:, 0])[0])
            return step(self.layout.with_memory(obs, states), own)

        return appraise


class ReplayMemory(Memory):
    """Each network unrolls its memory over windows of steps, from zero.

    In `update`, `obs` and `next_obs` are each a `Window`. The other fields are as without memory.
    """

    recurrent_burn_in: Annotated[CountOrZero, Field(le=2**15)] = 8
    """Steps before each window that only warm the memory up. A cue from before those is not learned from."""
    recurrent_windows: Width = 16
    """Windows that each minibatch draws its `batch_size` rows from."""

    def extend(self, pipeline: Pipeline) -> None:
        agent = self.agent
        pipeline.add(Windows(agent.recurrent_burn_in, agent.recurrent_steps, agent.recurrent_windows, agent.n_step))

    def row_bytes(self, plain: int) -> int:
        agent = self.agent
        steps = agent.recurrent_windows * (agent.recurrent_burn_in + agent.recurrent_steps)
        return plain * (1 + math.ceil(steps / agent.batch_size))

    def wrap_batches(self, step: Batches) -> Batches:
        return self._batches

    def _batches(self, round: Round) -> Iterator[Transitions]:
        agent = self.agent
        for block in round.blocks:
            own = {name: block[f"window_{name}"].to(agent.device) for name in WINDOW_COLUMNS}
            previous = torch.cat([self.action_features(own["action"]), self.reward_features(own["reward"])], dim=-1)
            history = {
                "window_steps": agent.preprocessor(own["vector"], own["pixels"]),
                "window_previous": previous * ~own["restart"],
                **{f"window_{name}": own[name] for name in ("restart", "rows", "next_rows")},
            }
            whole = extended(agent.with_extra_columns(agent.transitions(block), block), history)
            count = block.count // round.batch_size
            yield from (like(whole, parts) for parts in zip(*(column.chunk(count) for column in whole), strict=True))

    def prepare(self, batch: Any) -> Any:
        past = batch.window_steps, batch.window_previous, batch.window_restart
        steps, previous, restart = (each.transpose(0, 1) for each in past)
        obs = Window(batch.obs, steps, previous, restart, burn_in=self.agent.recurrent_burn_in, rows=batch.window_rows)
        return batch._replace(obs=obs, next_obs=obs._replace(packed=batch.next_obs, rows=batch.window_next_rows))


class RolloutMemory(Memory):
    """Learns from chunks of consecutive steps, each from the memory that acting had there.

    The `memory` span of a rollout's `obs` holds the states after it, and all that a chunk needs to recompute them.
    Until the weights change, a network can take each row alone. In `update` it gets the whole chunk as a `Window`.
    """

    @property
    def chunk_steps(self) -> int:
        return min(self.agent.recurrent_steps, self.agent.batch_size, self.agent.rollout_steps)

    def wrap_transitions(self, step: Callable[[Rows], Transitions]) -> Callable[[Rows], Transitions]:
        return partial(self._transitions, step)

    def _transitions(self, step: Callable[[Rows], Transitions], rows: Rows) -> Transitions:
        plain = step(rows)
        memory, next_memory, reward, end = (
            rows[name].to(self.agent.device) for name in ("memory", "next_memory", "reward", "end")
        )
        _, before, action, _, _ = memory.split(self.widths, dim=-1)
        _, after, _, _, read = next_memory.split(self.widths, dim=-1)
        restart = torch.cat([torch.ones_like(end[:1]), end[:-1]]).unsqueeze(-1)
        with torch.no_grad(), evaluating(self.agent):  # for bootstrapping; acting's own memory does not advance
            ahead, _ = self.advance(*(each.flatten(0, 1) for each in (plain.next_obs, next_memory, reward)))
        return plain._replace(
            obs=self.layout.with_memory(plain.obs, after, before, restart, action, read),
            next_obs=self.layout.with_memory(plain.next_obs, ahead.view_as(after)),
        )

    def wrap_minibatches(self, step: Minibatches) -> Minibatches:
        return self._minibatches

    def _minibatches(self, samples: Batch) -> Iterator[Batch]:
        agent, rows, (steps, envs), length = self.agent, merge_time(samples), samples[0].shape[:2], self.chunk_steps
        # One env's steps follow another's, and the first ones fill up the last chunk.
        place = torch.arange(math.ceil(steps * envs / length) * length, device=rows[0].device) % (steps * envs)
        chunks = (place % steps * envs + place // steps).view(-1, length)
        for _ in range(agent.passes):
            for part in chunks[torch.randperm(len(chunks), device=chunks.device)].split(agent.batch_size // length):
                yield select(rows, part.T.flatten())

    def prepare(self, batch: Any) -> Any:
        _, states, action, _, read = self.widths
        steps = batch.obs.unflatten(0, (self.chunk_steps, -1))
        _, stored, restart, previous = self.layout.take(steps, "memory").split(
            [states, states, 1, action + read], dim=-1
        )
        restart = torch.cat([torch.ones_like(restart[:1]), restart[1:]]) > 0
        return batch._replace(obs=Window(batch.obs, steps, previous, restart, stored))
