"""Acting with memory. Each encoder of an algorithm gets a recurrent cell of its own."""

from typing import Any

import torch
from gymnasium import Space
from torch import Tensor

from lightning_rl.acting.step import Manner
from lightning_rl.agent.agent import Agent
from lightning_rl.model.network_settings import asked, watched
from lightning_rl.networks.cells import GRU, Cell
from lightning_rl.networks.recurrent import Memoryless, Recurrent
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Width

MEMORY_SETTINGS = ("recurrent", "recurrent_steps", "recurrent_reward", "recurrent_burn_in", "recurrent_windows")


class Remembering(Agent):
    """`Policy.memory` holds the algorithm's own part, the cells' states, the last action, a 1, and the reward read."""

    recurrent: Width | None = watched(None)
    """Width of the memory, for an env whose observations hide part of its state."""
    recurrent_steps: Width = 32
    """With `recurrent`, the consecutive steps that an update learns from. Gradients reach back no further."""
    recurrent_reward: bool = False
    """Let the memory read each step's reward too."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._recurrent_encoders: list[Recurrent] = []

    @property
    def remembers(self) -> bool:
        return bool(self._recurrent_encoders)

    def make_cell(self, inputs: int, width: int) -> Cell:
        return GRU(inputs, width)

    def make_encoder(self) -> Any:
        encoder = super().make_encoder()
        if not (width := asked(self, "recurrent")):
            return encoder
        cell = self.make_cell(encoder.size + self._action_features + self.recurrent_reward, width)
        inputs, start = self._observation_width, width * len(self._recurrent_encoders)
        self._recurrent_encoders.append(recurrent := Recurrent(encoder, cell, inputs, slice(start, start + width)))
        return recurrent

    def make_memoryless_encoder(self) -> Memoryless:
        """One that reads the present observation alone, even with `recurrent`."""
        return Memoryless(super().make_encoder(), self._observation_width)

    def build_for(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        if self.remembers:
            self._recurrent_encoders, self.memory_size = [], 0
        super().build_for(observation_space, action_space)
        if self.remembers:
            states = self._recurrent_encoders[-1].place.stop
            self._memory_parts = [self.memory_size, states, self._action_features, 1, int(self.recurrent_reward)]
            self.memory_size = sum(self._memory_parts)
            return
        for name in (name for name in MEMORY_SETTINGS[1:] if name in self.setting_types):
            if vars(self)[name] != getattr(type(self), name):
                raise InputError(f"{name} needs a memory. Give its width too, such as recurrent=64.")

    def action_features(self, action: Tensor) -> Tensor:
        """One-hot choices, and then the continuous values."""
        choices = self.actions.choices
        action = action.float() if self.actions.shape else action.float().unsqueeze(-1)
        one_hot = [
            (action[..., index : index + 1] == torch.arange(count, device=action.device)).float()
            for index, count in enumerate(choices)
        ]
        return torch.cat([*one_hot, action[..., len(choices) :]], dim=-1)

    def reward_features(self, reward: Tensor) -> Tensor:
        """A signed logarithm, which needs no statistics; or no column at all."""
        if not self.recurrent_reward:
            return reward.new_zeros(*reward.shape, 0)
        size = (1 + reward.abs()).log()
        return torch.where(reward < 0, -size, size).unsqueeze(-1)

    def advance_memory(self, obs: Tensor, memory: Tensor, reward: Tensor) -> tuple[Tensor, Tensor]:
        """The cells' states after reading `obs`, and the reward as they read it."""
        _, states, action, has_begun, _ = memory.split(self._memory_parts, dim=-1)
        read = self.reward_features(reward * has_begun[:, 0] if self.recurrent_reward else has_begun[:, 0])
        previous = torch.cat([action, read], dim=-1) if self.recurrent_reward else action
        return torch.cat([each.advance(obs, previous, states) for each in self._recurrent_encoders], dim=-1), read

    def _decide(self, obs: Tensor, memory: Tensor, reward: Tensor, mode: Manner) -> tuple[Tensor, ...]:
        if not self.remembers:
            return super()._decide(obs, memory, reward, mode)
        states, read = self.advance_memory(obs, memory, reward)
        own = memory[:, : self._memory_parts[0]]
        action, mapped, own, *notes = super()._decide(torch.cat([states, obs.float()], dim=-1), own, reward, mode)
        parts = own, states, self.action_features(action), torch.ones_like(states[:, :1]), read
        kept = [part for part, width in zip(parts, self._memory_parts, strict=True) if width]
        return action, mapped, torch.cat(kept, dim=-1), *notes

    def _appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        if not self.remembers:
            return super()._appraise(obs, memory)
        own, states, _, has_begun, _ = memory.split(self._memory_parts, dim=-1)
        states = torch.where(has_begun > 0, states, self.advance_memory(obs, memory, has_begun[:, 0])[0])
        return super()._appraise(torch.cat([states, obs.float()], dim=-1), own)

    @property
    def _action_features(self) -> int:
        return sum(self.actions.choices) + self.actions.continuous

    @property
    def _observation_width(self) -> int:
        return self.preprocessor.layout.width
