"""What on-policy algorithms share: rollouts, and shuffled passes over them."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Annotated, Any, ClassVar

import torch
from pydantic import BeforeValidator
from torch import Tensor

from lightning_rl.acting.colored_noise import Color
from lightning_rl.agent.agent import Agent
from lightning_rl.data.batches import (
    TRANSITION_COLUMNS,
    Batch,
    Rollout,
    Round,
    merge_time,
    places_of,
    rows_at,
    select,
    split,
)
from lightning_rl.data.collection.turns import TurnCollector
from lightning_rl.data.columns import stored
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.online import RolloutStream
from lightning_rl.data.streams.turns import TurnRollouts
from lightning_rl.functional.returns import generalized_advantages
from lightning_rl.networks.mlp import Activation
from lightning_rl.networks.modes import evaluating
from lightning_rl.networks.normalizers import inverse
from lightning_rl.runs.checkpoint import SECTION
from lightning_rl.utils.settings import Count, Share, Widths, auto

SHORT_ROLLOUT, MINIBATCHES = 32, 32
MANY_ENVS, FEW_PASSES = 64, 4


class OnPolicyAgent(Agent):
    """Define `build`, `act`, `update` and `learn`, which is given each `Rollout` and calls `optimize`."""

    unchosen_activation: ClassVar[Activation | None] = "tanh"
    learns_to_mix = True
    scaled_reward_size: ClassVar[float] = 0.05  # large values saturate a critic's tanh units
    former_defaults: ClassVar[dict[str, Any]] = {"advantage_memory": 0.0}
    _advantage_peak: ClassVar[Tensor]  # in the env's units. A buffer; any other annotation would declare a setting

    hidden: Widths = (64, 64)
    normalize_reward: bool = True
    activation: Annotated[Activation, BeforeValidator(lambda name: "tanh" if name is None else name)] = "tanh"
    rollout_steps: Count = auto(2048)
    """Steps from each env in a cycle. `auto` shares one env's rollout among the envs, down to 32 steps each."""
    batch_size: Count = auto(64)
    """Steps in each minibatch, on each device. With many envs, `auto` is a 32nd of the rollout."""
    passes: Count = auto(10)
    """Passes over each rollout. With more than 64 envs, `auto` is at most 4."""
    gae_lambda: Share = 0.95
    """λ of generalised advantage estimation: 0 is one-step TD, and 1 is Monte Carlo."""
    advantage_memory: Share = 0.95
    """Advantages are scaled by their largest recent size, which fades by this factor with each rollout."""
    noise_color: Color = 0.0
    """Of the noise on Box actions: 0 is white, and 1 is pink, which keeps a direction for longer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.register_buffer("_advantage_peak", torch.zeros(()), persistent=False)

    @property
    def needs_host(self) -> bool:
        """Whether a round reads from the device, or runs on the host in part."""
        return self.run is None or self.run.stream.needs_host

    def learn(self, rollout: Rollout) -> None:
        """Make minibatches of a fresh rollout, and call `optimize` on each."""
        raise NotImplementedError

    def noted(self, rollout: Rollout, name: str) -> Tensor | None:
        """A column that acting kept to save a pass. It is of no use from the first rollout, which was played blind."""
        return None if self.run is not None and self.run.is_blind else getattr(rollout, name, None)

    def minibatches(self, samples: Batch) -> Iterator[Batch]:
        """`passes` passes over a named tuple of [time, env, ...] tensors, each in a new order."""
        return self.through_parts("wrap_minibatches", self._minibatches)(samples)

    def _minibatches(self, samples: Batch) -> Iterator[Batch]:
        rows = merge_time(samples)
        for _ in range(self.passes):
            for batch in split(select(rows, torch.randperm(len(rows[0]), device=rows[0].device)), self.batch_size):
                # A row that is left over has no statistics of its own for BatchNorm.
                with evaluating(self) if batch[0].shape[0] == 1 else nullcontext():
                    yield batch

    def advantages(self, rollout: Rollout, value: Tensor, value_of: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """GAE from each step's `value`, [time, env].

        Within an episode the successor's value is the next step's. `value_of(next_obs, next_memory)` gives the others.
        """
        stops = rollout.end.clone()
        stops[-1] = True
        following = value.roll(-1, dims=0)
        successors = [column.flatten(0, 1) for column in (rollout.next_obs, rollout.next_memory)]
        with evaluating(self):
            if stops.is_cpu or self.needs_host:
                places = places_of(stops.flatten())
                at_stops = value_of(*(rows_at(column, places) for column in successors)).to(value.dtype)
                next_value = following.flatten().index_put((places,), at_stops).view_as(value)
            else:  # to find the stops would be to wait for the device
                next_value = torch.where(stops, value_of(*successors).to(value.dtype).view_as(value), following)
        return self.updater.captured(self._estimated, rollout.reward, rollout.discount, rollout.end, value, next_value)

    def _estimated(self, reward: Tensor, discount: Tensor, end: Tensor, value: Tensor, following: Tensor) -> Tensor:
        return generalized_advantages(reward, discount, end, value, following, self.gae_lambda)

    def share_of_peak(self, size: Tensor) -> Tensor:
        """How a rollout's advantages compare with recent ones. Standardising alone would magnify a quiet rollout."""
        size = self.average(size if self.reward_scaler is None else size * inverse(self.reward_scaler.scale[0]))
        self._advantage_peak.copy_(size.maximum(self.advantage_memory * self._advantage_peak))
        return (size / self._advantage_peak).nan_to_num(1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[SECTION]["advantage_peak"] = self._advantage_peak.item()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._advantage_peak.fill_(checkpoint[SECTION].get("advantage_peak", 0))

    def updates_per_rollout(self, rows: int) -> int:
        return self.passes * math.ceil(rows / self.batch_size)

    def follow_envs(self, envs: int) -> None:
        shortest = min(self.rollout_steps, max(SHORT_ROLLOUT, getattr(self, "recurrent_steps", 0)))
        self.choose_settings(rollout_steps=max(shortest, math.ceil(self.rollout_steps / envs)))
        part = math.ceil(self.rollout_steps * envs / MINIBATCHES)
        self.choose_settings(batch_size=min(max(self.batch_size, part), self.batch_size * envs))
        if envs > MANY_ENVS:
            self.choose_settings(passes=min(self.passes, FEW_PASSES))

    def make_stream(self, data: EnvData) -> Stream:
        rows = self.rollout_steps * data.training_envs.rows_per_step
        self.require_batch_fits(rows, "rollout_steps or num_envs")
        self.require_batch_fits(min(rows, self.batch_size), "batch_size")
        collector = self.make_collector(data)
        names = (*TRANSITION_COLUMNS, "end", "memory", "next_memory", *self.extra_columns(), *stored(collector.specs))
        kind = TurnRollouts if isinstance(collector, TurnCollector) else RolloutStream
        return kind(collector, self.rollout_steps, self.updates_per_rollout(rows), names)

    def learn_round(self, round: Round) -> None:
        for rows in round.blocks:  # one, unless a whole team was absent
            extras = (rows[name].to(self.device) for name in ("end", "memory", "next_memory"))
            self.learn(self.with_extra_columns(Rollout(*self.transitions(rows), *extras), rows))
