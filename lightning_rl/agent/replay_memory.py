"""Learning with memory from replay: each network unrolls its own over windows of steps, from zero."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import torch
from pydantic import Field

from lightning_rl.agent.memory import Remembering
from lightning_rl.agent.off_policy import OffPolicyAgent
from lightning_rl.data.batches import Round, Transitions, extended, like
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.data.replay.windows import WINDOW_COLUMNS, Windows
from lightning_rl.data.streams.base import Stream
from lightning_rl.networks.recurrent import Window
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import CountOrZero, Width


class RecurrentReplay(Remembering, OffPolicyAgent):
    """In `update`, `obs` and `next_obs` are each a `Window`. The other fields are as without memory."""

    recurrent_burn_in: Annotated[CountOrZero, Field(le=2**15)] = 8
    """Steps before each window that only warm the memory up. A cue from before those is not learned from."""
    recurrent_windows: Width = 16
    """Windows that each minibatch draws its `batch_size` rows from."""

    def make_pipeline(self) -> Pipeline:
        pipeline = super().make_pipeline()
        if self.remembers:
            pipeline.add(Windows(self.recurrent_burn_in, self.recurrent_steps, self.recurrent_windows, self.n_step))
        return pipeline

    def make_stream(self, data: EnvData) -> Stream:
        if self.remembers and data.dataset is not None:
            raise InputError("recurrent cannot be combined with a dataset: windows are drawn from replay only.")
        return super().make_stream(data)

    @property
    def row_bytes(self) -> int:
        steps = self.recurrent_windows * (self.recurrent_burn_in + self.recurrent_steps) * self.remembers
        return super().row_bytes * (1 + math.ceil(steps / self.batch_size))

    def batches(self, round: Round) -> Iterator[Transitions]:
        if not self.remembers:
            yield from super().batches(round)
            return
        for block in round.blocks:
            own = {name: block[f"window_{name}"].to(self.device) for name in WINDOW_COLUMNS}
            previous = torch.cat([self.action_features(own["action"]), self.reward_features(own["reward"])], dim=-1)
            history = {
                "window_steps": self.preprocessor(own["vector"], own["pixels"]),
                "window_previous": previous * ~own["restart"],
                **{f"window_{name}": own[name] for name in ("restart", "rows", "next_rows")},
            }
            whole = extended(self.with_extra_columns(self.transitions(block), block), history)
            count = block.count // round.batch_size
            yield from (like(whole, parts) for parts in zip(*(column.chunk(count) for column in whole), strict=True))

    def with_history(self, batch: Any) -> Any:
        if not self.remembers:
            return batch
        past = batch.window_steps, batch.window_previous, batch.window_restart
        steps, previous, restart = (each.transpose(0, 1) for each in past)
        obs = Window(batch.obs, steps, previous, restart, burn_in=self.recurrent_burn_in, rows=batch.window_rows)
        return batch._replace(obs=obs, next_obs=obs._replace(packed=batch.next_obs, rows=batch.window_next_rows))
