"""Features that add columns to what is collected."""

from typing import Any

import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.functional.returns import discounted_sum
from lightning_rl.utils.arrays import Column


class Recorder:
    """Declares `columns`, and fills them for each stretch of steps. Buffers and checkpoints then carry them."""

    columns: dict[str, Column]

    def record(self, steps: Rows) -> dict[str, Tensor]:
        """For steps as [time, env, ...]. Where `real` is among them, it is false for a step that only reset its env."""
        raise NotImplementedError

    def forget(self, envs: Tensor) -> None:
        """The open episodes of the envs in this mask were given up."""

    def state(self) -> Any:
        return None

    def restore(self, state: Any) -> None:
        pass


class ClippedRewards(Recorder):
    """Limits each reward to ±1 in place, so it comes before the recorders that read rewards."""

    def __init__(self) -> None:
        self.columns = {}

    def record(self, steps: Rows) -> dict[str, Tensor]:
        steps.reward.clamp_(-1, 1)
        return {}


class RunningReturn(Recorder):
    """R ← γR + r within each episode. Rewards are scaled by its deviation."""

    def __init__(self, envs: int, gamma: float) -> None:
        self.columns, self.gamma = {"running_return": Column()}, gamma
        self.carried = torch.zeros(envs, dtype=torch.float64)

    def record(self, steps: Rows) -> dict[str, Tensor]:
        reward, going = steps.reward.clone(), self.gamma * (~steps.end).to(steps.reward.dtype)
        reward[0] += self.gamma * self.carried.to(reward.dtype).to(reward.device)
        returns = discounted_sum(reward.flip(0), going.roll(1, dims=0).flip(0)).flip(0)
        self.carried = returns[-1] * ~steps.end[-1]
        return {"running_return": returns.float()}

    def forget(self, envs: Tensor) -> None:
        self.carried = self.carried * ~envs.to(self.carried.device)

    def state(self) -> Tensor:
        return self.carried.cpu()

    def restore(self, state: Tensor) -> None:
        self.carried = state
