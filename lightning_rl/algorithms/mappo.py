"""Multi-agent PPO (Yu et al., 2022)."""

from dataclasses import replace
from typing import Any, ClassVar

from torch import Tensor, nn

from lightning_rl.algorithms.ppo import PPO
from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.columns import ColumnSpec, FromEnv
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.multi_agent_data import MultiAgentData
from lightning_rl.data.streams.base import Stream
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.networks.encoders import Apart
from lightning_rl.networks.recurrent import Memoryless
from lightning_rl.spaces.kinds import slot_in
from lightning_rl.utils.devices import require_memory
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Count, Schedule, auto


class MAPPO(PPO):
    """PPO for several agents, whose critic also sees the global state. Acting needs only an agent's own observation."""

    data_kind = MultiAgentData
    former_defaults: ClassVar[dict[str, Any]] = {"max_grad_norm": 10.0}

    lr: Schedule = 7e-4
    entropy_weight: Schedule = auto(0.01)
    rollout_steps: Count = auto(3200)
    batch_size: Count = 65_536  # so that a rollout is one minibatch

    def privileged_size(self) -> int:
        return slot_in(self.observations.space).state_size

    def make_features(self) -> nn.Module:
        """A `make_encoder` that was written for PPO takes no keyword, and its encoder expects no privileged span."""
        actor, critic, layout = self.make_encoder(), self.make_encoder(), self.preprocessor.layout
        return Apart(actor if self.recurrent else Memoryless(actor, layout), self.with_privileged(critic))

    def make_columns(self, data: EnvData) -> list[ColumnSpec]:
        states = [ColumnSpec(name, FromEnv(), reach="replay") for name in ("privileged", "next_privileged")]
        return super().make_columns(data) + states

    def make_stream(self, data: EnvData) -> Stream:
        size, rows = slot_in(data.spaces()[0]).state_size, self.rollout_steps * data.training_envs.rows
        if size != (own := self.privileged_size()):
            raise InputError(f"The critic reads a global state of {own} numbers, but this env's has {size}.")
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

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        """Without a value, as that would need the state."""
        return self.distribution(self.features(obs)).summary()
