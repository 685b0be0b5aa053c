"""The settings of hindsight replay, and how it joins an off-policy run."""

from typing import Literal

import torch
from torch import Tensor

from lightning_rl.agent.agent import Agent
from lightning_rl.data.batches import Rows
from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.collection.goal_recorder import GoalRecorder
from lightning_rl.data.replay.hindsight import Relabel
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.envs.goals import GoalRules
from lightning_rl.model.network_settings import asked, watched
from lightning_rl.spaces.goals import GoalColumns
from lightning_rl.utils.arrays import Column
from lightning_rl.utils.settings import CountOrZero, Real

HINDSIGHT_SETTINGS = ("hindsight", "ends_at_reward", "keep_other_rewards")


class WithHindsight(Agent):
    hindsight: CountOrZero = watched(0)
    """Rows that are replayed with a goal that their episode achieved later, for each one with its real goal."""
    ends_at_reward: Real | Literal["never"] | None = watched(None)
    """For `hindsight`: a goal ends the episode once `compute_reward` gives this much. By default, the env is asked."""
    keep_other_rewards: bool = watched(False)
    """For `hindsight`: what a reward has beyond `compute_reward` is the same for every goal, and is no error."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._goal_columns: GoalColumns | None = None

    def _add_hindsight(self, pipeline: Pipeline, collector: Collector) -> None:
        """If it is on, this also has the collector record what relabelling needs."""
        ratio, ending, keeps = (
            asked(self, name) if name in self.setting_types else None for name in HINDSIGHT_SETTINGS
        )
        if not ratio:
            return
        env_name = collector.group.recipe.name
        self._goal_columns = GoalColumns.of(self.observations, env_name)
        rules = GoalRules(self._goal_columns, lambda: collector.envs, env_name, ending)
        collector.recorders["GoalRecorder"] = GoalRecorder(rules, self.gamma, keep_other_rewards=bool(keeps))
        collector.columns |= dict.fromkeys(("other_reward", "other_discount"), Column())
        pipeline.add(Relabel(rules, ratio))
        pipeline.stored_columns += ("env", "other_reward", "other_discount")

    def _vectors_to_observe(self, fresh: Rows) -> Tensor:
        """Or a real goal that hardly varies would set a scale that clips all the achieved ones in its place."""
        vectors, goals = super()._vectors_to_observe(fresh), self._goal_columns
        if goals is None or goals.column != "vector":
            return vectors
        relabelled = vectors.clone()
        relabelled[:, goals.desired] = vectors[:, goals.achieved]
        return torch.cat([vectors, relabelled])
