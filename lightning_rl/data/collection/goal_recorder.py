"""Holds each real step against the env's goal rules, and records the part of it that its goal does not explain."""

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows
from lightning_rl.data.columns import Recorder
from lightning_rl.envs.goals import GoalRules, agree
from lightning_rl.utils.arrays import to_host
from lightning_rl.utils.errors import InputError

ROUNDING = 1e-6  # of a goal's size: a few steps of float32


class GoalRecorder(Recorder):
    """`other_reward` is r − compute_reward. `other_discount` is 0 only where something but the goal terminated."""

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
