"""The recorders that work on rewards."""

from typing import Any

import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.data.columns import Recorder
from lightning_rl.envs.batched.base import INFO
from lightning_rl.functional.returns import discounted_sum


class ClippedRewards(Recorder):
    """Limits each reward to ±1 in place, so it comes before the recorders that read rewards."""

    def record(self, steps: Rows) -> dict[str, Tensor]:
        steps.reward.clamp_(-1, 1)
        return {}


class RunningReturn(Recorder):
    """R ← γR + r within each episode. Rewards are scaled by its deviation."""

    def __init__(self, envs: int, gamma: float) -> None:
        self.gamma = gamma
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


class LateRewards(Recorder):
    """Lets an agent learn from what it is paid after its termination, such as its share of the team's prize.

    Once an env has paid so, each agent's last row waits for as long as the agent is `gone`, and gathers its rewards.
    The row then fills the agent's empty slot. A truncated agent needs none of this: its value stands for what follows.
    """

    def __init__(self, gamma: float) -> None:
        self.gamma = gamma
        self.waiting: dict[str, Tensor] = {}  # a row for each slot, which counts where it is `real`

    def record(self, steps: Rows) -> dict[str, Tensor]:
        """It changes the steps in place."""
        if not (self.waiting or steps.late_reward.any()):
            return {}
        own = {name: column for name, column in steps.items() if not name.startswith(("episode_", INFO))}
        self.waiting = waiting = self.waiting or {name: torch.zeros_like(column[0]) for name, column in own.items()}
        for time, (gone, real) in enumerate(zip(steps.gone, steps.real, strict=True)):
            waiting["reward"] += waiting["discount"] * steps.late_reward[time]
            waiting["discount"] *= self.gamma  # of the next late reward, while the row waits
            due, leaving = waiting["real"] & ~gone & ~real, real & gone & (steps.discount[time] == 0)
            waiting["real"] &= gone
            if (due | leaving).any():
                for name, column in own.items():
                    column[time, due], waiting[name][leaving] = waiting[name][due], column[time, leaving]
                real[due], real[leaving] = True, False
                steps.discount[time, due], waiting["discount"][leaving] = 0, self.gamma
        return {}

    def forget(self, envs: Tensor) -> None:
        if self.waiting:
            self.waiting["real"] &= ~envs

    def state(self) -> Any:
        return {name: column.clone() for name, column in self.waiting.items()}

    def restore(self, state: Any) -> None:
        self.waiting = {name: column.clone() for name, column in state.items()}
