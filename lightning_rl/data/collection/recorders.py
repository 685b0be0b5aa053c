"""The library's recorders, which clip, add up, pass on and explain rewards."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.data.columns import Recorder
from lightning_rl.envs.batched.base import INFO
from lightning_rl.envs.goals import GoalRules, agree
from lightning_rl.functional.returns import discounted_sum
from lightning_rl.utils.arrays import to_host
from lightning_rl.utils.errors import InputError

ROUNDING = 1e-6  # of a goal's size: a few steps of float32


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


class GoalRecorder(Recorder):
    """Holds each real step against the env's goal rules, and records the part of it that its goal does not explain.

    `other_reward` is r − compute_reward. `other_discount` is 0 only where something but the goal terminated.
    """

    def __init__(self, rules: GoalRules, gamma: float, *, keep_other_rewards: bool) -> None:
        self.rules, self.gamma, self.keep_other_rewards = rules, gamma, keep_other_rewards

    def record(self, steps: Rows) -> dict[str, Tensor]:
        goals = self.rules.columns
        before, after = steps[goals.column], steps[f"next_{goals.column}"]
        parts = after[..., goals.achieved], after[..., goals.desired], before[..., goals.desired]
        packed, reward, discount = np.stack(list(map(to_host, parts))), to_host(steps.reward), to_host(steps.discount)
        # `check_rows` has a better message for numbers that are not finite.
        real = np.isfinite(packed).all(axis=(0, -1)) & np.isfinite(reward) & to_host(steps.get("real", True))
        other_reward, other_discount = np.zeros_like(discount), discount.copy()
        if real.any():
            terminated = discount[real] < np.float32(self.gamma)
            other_reward[real], by_goal = self._explain(packed[:, real], reward[real], terminated)
            other_discount[real] = np.where(by_goal, self.gamma, discount[real])
        columns = {"other_reward": other_reward, "other_discount": other_discount}
        return {name: torch.from_numpy(column).to(steps.reward.device) for name, column in columns.items()}

    def _explain(self, goals: np.ndarray, reward: np.ndarray, terminated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rest of the reward, and the mask of the steps that their goal ended."""
        rules, (achieved, desired, earlier) = self.rules, goals
        expected, ends = rules.judge(achieved, desired)
        if terminated.any() and not rules.knows_ending:
            raise InputError(
                f"{rules.name} terminated an episode, and without a compute_terminated(achieved, desired, info) "
                "hindsight cannot tell whether reaching the goal does that. If it does, set ends_at_reward to the "
                "least that compute_reward gives for a reached goal, such as --model.ends_at_reward 0. If it does not, "
                "set it to never."
            )
        overruns = ends & ~terminated & (self.gamma > 0)
        if overruns.any() or not agree(expected, reward).all():
            # The env may have judged by the goal that it showed before the step, and before rounding to float32.
            readings = [(achieved, earlier)]
            if rules.columns.leaf.space.dtype.kind == "f":
                away = ROUNDING * np.maximum(abs(achieved), abs(desired)) * np.sign(achieved - desired)
                readings += [(achieved + away, desired), (achieved - away, desired)]
            rewards, endings = zip(*(rules.judge(*reading) for reading in readings), strict=True)
            expected = reward.clip(np.min([expected, *rewards], axis=0), np.max([expected, *rewards], axis=0))
            overruns &= np.all(endings, axis=0)
        differs = ~agree(expected, reward)
        if differs.any() and not self.keep_other_rewards:
            raise InputError(
                f"{rules.name} gave a reward of {reward[differs][0]:g} where its compute_reward gives "
                f"{expected[differs][0]:g}, so hindsight would learn from wrong rewards. Does a wrapper change rewards "
                "or goals, or does compute_reward need `info`? If the difference is a term that is the same for every "
                "goal, such as a penalty for a crash, set keep_other_rewards (--model.keep_other_rewards true)."
            )
        if overruns.any():
            rule = "its compute_terminated" if rules.ending is None else f"ends_at_reward={rules.ending}"
            raise InputError(
                f"{rules.name} went on after a step that ends the episode according to {rule}. "
                "If reaching the goal does not end it, set ends_at_reward to never."
            )
        return np.where(differs, reward - expected, 0), ends
