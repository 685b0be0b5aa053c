"""Multi-agent PPO (Yu et al., 2022)."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lightning_rl.algorithms.ppo import PPO
from lightning_rl.data.batches import Round, Rows, Transitions
from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.multi_agent_data import MultiAgentData
from lightning_rl.data.streams.base import Stream
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.networks.encoders import Apart
from lightning_rl.networks.global_state import AfterState
from lightning_rl.networks.normalizers import RunningMoments
from lightning_rl.spaces.slot import slot_in
from lightning_rl.utils.devices import require_memory
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Count, Schedule


class MAPPO(PPO):
    """PPO for several agents, whose critic also sees the global state. Acting needs only an agent's own observation."""

    data_kind = MultiAgentData
    former_defaults: ClassVar[dict[str, Any]] = {"max_grad_norm": 10.0}

    lr: Schedule = 7e-4
    entropy_weight: Schedule = 0.01
    rollout_steps: Count = 3200
    batch_size: Count = 65_536  # so that a rollout is one minibatch

    def make_features(self) -> nn.Module:
        self.state_size = size = slot_in(self.observations.space).state_size
        self.state_normalizer = RunningMoments(size, self.obs_clip) if self.normalize_obs else nn.Identity()
        actor, critic = (AfterState(self.make_encoder(), size, passes_state=each) for each in (False, True))
        return Apart(actor, critic)

    def extra_columns(self) -> tuple[str, ...]:
        return "state", "next_state"

    def make_stream(self, data: EnvData) -> Stream:
        size, rows = slot_in(data.spaces()[0]).state_size, self.rollout_steps * data.training_envs.rows
        if size != self.state_size:
            raise InputError(
                f"The critic reads a global state of {self.state_size} numbers, but this env's has {size}."
            )
        require_memory(
            32 * size * rows,
            f"A rollout of global states of {size:,} numbers",
            "Set global_state to `summary`, or use PPO.",
        )
        return super().make_stream(data)

    def make_collector(self, data: EnvData) -> Collector:
        if self.input_form.origin is None:  # else the critic has learned with the one that it has
            origin = self.ranks.gather(slot_in(data.spaces()[0]).state_origin)[0]
            self.read_inputs_as(replace(self.input_form, state_origin=origin))
        collector = super().make_collector(data)
        assert isinstance(collector.group, TeamGroup)
        collector.group = collector.group.with_state_origin(self.input_form.state_origin)
        return collector

    def transitions(self, rows: Rows) -> Transitions:
        batch = super().transitions(rows)
        state, next_state = (self.state_normalizer(rows[name].to(self.device)) for name in ("state", "next_state"))
        return batch._replace(
            obs=torch.cat([state, batch.obs], -1), next_obs=torch.cat([next_state, batch.next_obs], -1)
        )

    def with_history(self, batch: Any) -> Any:
        if not self.remembers:
            return batch
        window = super().with_history(batch._replace(obs=batch.obs[:, self.state_size :])).obs
        return batch._replace(obs=window._replace(packed=batch.obs))

    def learn_round(self, round: Round) -> None:
        super().learn_round(round)
        if round.fresh is not None and isinstance(self.state_normalizer, RunningMoments):
            self.state_normalizer.update(self.ranks.join(round.fresh.state))

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return super().act(self._with_blank_state(obs), explore=explore)

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        """Without a value, as that would need the state."""
        return self.distribution(self.features(self._with_blank_state(obs))).summary()

    def _with_blank_state(self, obs: Tensor) -> Tensor:
        return torch.cat([obs.new_zeros(obs.shape[0], self.state_size), obs], dim=-1)
