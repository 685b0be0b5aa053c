"""What off-policy algorithms share: a replay buffer, and a rhythm of steps and updates."""

import math
from typing import Annotated, Any, ClassVar, Literal, cast

import torch
from pydantic import Field
from torch import Tensor

from lightning_rl.acting.colored_noise import Color
from lightning_rl.acting.step import Mode
from lightning_rl.agent.agent import Agent
from lightning_rl.agent.parts.hindsight import Hindsight
from lightning_rl.agent.parts.part import refuse_conflicts
from lightning_rl.agent.parts.priorities import Priorities
from lightning_rl.data.batches import TRANSITION_COLUMNS
from lightning_rl.data.columns import batched, stored
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.mixed_log import Mixed
from lightning_rl.data.replay.pipeline import NStep, Pipeline
from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.data.streams.online import ReplayStream
from lightning_rl.utils.devices import require_memory
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Count, CountOrZero, auto

CYCLE_UPDATES = 50
LONG_WARMUP = 5000
FEW_ENVS = 8  # the steps of further envs earn larger batches, and no more updates


class OffPolicyAgent(Agent):
    """Define `build`, `act` and `update`, which is given `Transitions` drawn uniformly from replay."""

    parts: ClassVar[tuple[type, ...]] = (Hindsight, Priorities)
    _updates_per_step: ClassVar[int] = 1

    batch_size: Count = auto(256)
    """Transitions in each update, on each device. With many envs, `auto` grows up to fourfold."""
    buffer_size: Count = auto(1_000_000)
    """Transitions that replay holds, on each device. `auto`: a million, or 1,000 an env up to ten million."""
    warmup_steps: CountOrZero = auto(1000)
    """Env steps before the first update. `auto` gives each env at least 10, and coloured noise more to find a goal."""
    warmup_action: Literal["uniform", "zero", "policy"] = "uniform"
    """How new networks act until then. `zero` is the middle of a Box, or the first allowed choice."""
    noise_color: Color = 0.0
    """Of the noise on Box actions, warm-up included: 0 is white, and 1 is pink, which keeps a direction for longer."""
    update_every: Count = 50
    """Env steps between rounds of updates, on each device, rounded up to a whole step of every env."""
    updates: Count | None = auto(None)
    """Updates in each round. `null` is one for each env step, and `auto` counts the steps of at most 8 envs."""
    n_step: Annotated[Count, Field(le=100)] = 1
    """Rewards to sum before bootstrapping. More pass value back faster, but follow the policy that collected them."""

    def prioritized_mean(self, batch: Any, losses: Tensor, errors: Tensor) -> Tensor:
        if hasattr(batch, "replay_odds") and (priorities := self.part(Priorities)) is not None:
            losses = priorities.weights(batch, errors) * losses
        return super().prioritized_mean(batch, losses, errors)

    def replay_priority(self, error: Tensor) -> Tensor:
        return (error + 1e-6) ** cast(float, self.prioritized)

    def warm_up(self, obs: Tensor) -> Tensor:
        if self.warmup_action == "policy":
            return self.act(obs, explore=True)
        if self.warmup_action == "zero" and (allowed := self.observations.allowed(obs)) is not None:
            return self.actions.first_allowed(allowed)
        action = super().warm_up(obs)
        return torch.zeros_like(action) if self.warmup_action == "zero" else action

    def explores_in(self, mode: Mode) -> bool:
        """Whether the policy itself acts, with its noise."""
        return mode == "explore" or (mode == "warmup" and self.warmup_action == "policy")

    def make_pipeline(self) -> Pipeline:
        return Pipeline(stages=[NStep(self.n_step)] if self.n_step > 1 else [])

    def rounds_per_cycle(self, stream: Stream) -> int:
        """Tiny rounds share a cycle, whose hooks and reads from a GPU would cost as much as their learning."""
        assert isinstance(stream, ReplayStream)
        stays_on_device = stream.collector.group.is_batched and self.trainer.strategy.root_device.type != "cpu"
        return max(1, CYCLE_UPDATES // stream.updates) if self.update_every == 1 or stays_on_device else 1

    def size_for(self, data: RunData) -> None:
        super().size_for(data)
        if self.noise_color:  # once learning starts, a small cost of acting soon ends the search for a distant goal
            self.choose_settings(warmup_steps=max(self.warmup_steps, min(data.steps // 10, LONG_WARMUP)))

    def follow_envs(self, envs: int) -> None:
        self.choose_settings(
            batch_size=min(max(self.batch_size, 2 * envs), 4 * self.batch_size),
            buffer_size=min(max(self.buffer_size, 1000 * envs), 10 * self.buffer_size),
            warmup_steps=max(self.warmup_steps, 10 * envs),
        )
        if envs > FEW_ENVS:
            self.choose_settings(updates=self._updates_per_step * FEW_ENVS * math.ceil(self.update_every / envs))

    def make_stream(self, data: EnvData) -> Stream:
        return self.replay_stream(data)

    def replay_stream(self, data: EnvData, kind: type[ReplayStream] = ReplayStream, **options: Any) -> Stream:
        if data.dataset is not None:
            refuse_conflicts(self, "a dataset")
        length, collector = math.ceil(self.update_every / data.num_envs), self.make_collector(data)
        pipeline = self.make_pipeline()
        for part in self.active_parts:
            part.extend(pipeline)
        pipeline.sum_over_steps([spec.name for spec in collector.specs if spec.summed])
        steps = length * data.num_envs
        names = (*TRANSITION_COLUMNS, *self.extra_columns(), *stored(collector.specs))
        if self.buffer_size < data.num_envs:
            raise InputError(f"A buffer_size of {self.buffer_size} cannot hold one step of {data.num_envs} envs.")
        buffer = ReplayBuffer(
            self.buffer_size,
            {name: collector.columns[name] for name in names},
            self.observations.images,
            envs=collector.group.rows,
            linked=any(member.follows_episodes for member in pipeline.members),
            linked_back=any(member.follows_episodes_back for member in pipeline.members),
            expected=(data.steps + steps) * collector.group.slots,
            mask_size=self.observations.layout.mask,
        )
        require_memory(
            buffer.bytes_needed(), f"A replay buffer of {buffer.reserved:,} transitions", "Lower buffer_size."
        )
        require_memory(steps * 4 * self.observations.transition_bytes, "One cycle", "Lower update_every.")
        self.require_batch_fits(self.batch_size, "batch_size")
        options |= {"batch_size": self.batch_size, "warmup_steps": self.warmup_steps}
        stream = kind(collector, length, self.updates or self._updates_per_step * steps, buffer, pipeline, **options)
        if (log := data.mixed_log(self.observations, self.actions, self.gamma)) is not None:
            self._mix_in(log, data.dataset_share, stream)
        return stream

    def _mix_in(self, log: LoggedRows, share: float, stream: ReplayStream) -> None:
        specs = stream.collector.specs
        filled = [spec.name for spec in specs if spec.fill is not None]
        if columns := [name for name in (*self.extra_columns(), *batched(specs)) if name not in filled]:
            raise InputError(f"{type(self).__name__} needs the columns {columns}, which a dataset lacks.")
        # Not `make_pipeline`: a variant's own may keep state for each row of replay.
        log_pipeline = OffPolicyAgent.make_pipeline(self)
        stream.pipeline = Mixed(stream.pipeline, log, log_pipeline, specs, share=share, batch_size=self.batch_size)
        stream.fingerprint, stream.logged = log.dataset.fingerprint(), log if share else None
        normalizer = self.preprocessor.normalizer
        if share and normalizer is not None and not normalizer.moments.any() and self.warm_start_record is None:
            # Or its rows would be scaled, and clipped, by the first few steps' statistics.
            normalizer.fit_to(block.vector[:, : self.preprocessor.continuous] for block in log.blocks())
        scaler, is_fixed = self.reward_scaler, self.warm_start_record and self.warm_start_record.fixes_rewards
        if share and scaler is not None and not scaler.moments.any() and not is_fixed:
            scaler.update(scaler.inputs(log.payments()))
