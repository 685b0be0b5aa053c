"""The settings of hindsight replay, and how it joins an off-policy run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from lightning_rl.agent.parts.part import Learn, Part
from lightning_rl.data.batches import Round, Rows
from lightning_rl.data.collection.recorders import GoalRecorder
from lightning_rl.data.columns import ColumnSpec, FromEnv
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.replay.hindsight import Relabel
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.envs.goals import GoalRules
from lightning_rl.networks.reward_scalers import BaselineRewardScaler
from lightning_rl.spaces.goals import GoalColumns
from lightning_rl.utils.settings import CountOrZero, Real


class Hindsight(Part):
    switch = "hindsight"

    hindsight: CountOrZero = 0
    """Rows that are replayed with a goal that their episode achieved later, for each one with its real goal."""
    ends_at_reward: Real | Literal["never"] | None = None
    """For `hindsight`: a goal ends the episode once `compute_reward` gives this much. By default, the env is asked."""
    keep_other_rewards: bool = False
    """For `hindsight`: what a reward has beyond `compute_reward` is the same for every goal, and is no error."""

    def columns(self, data: EnvData) -> list[ColumnSpec]:
        agent, env_name = self.agent, data.training_envs.recipe.name
        goals = GoalColumns.of(agent.observations, env_name)
        self.rules = GoalRules(goals, lambda: agent.run.stream.collector.envs, env_name, agent.ends_at_reward)
        recorder = GoalRecorder(self.rules, agent.gamma, keep_other_rewards=agent.keep_other_rewards)
        return [
            ColumnSpec("env", FromEnv(), dtype="int64", reach="replay"),
            ColumnSpec("other_reward", recorder, reach="replay"),
            ColumnSpec("other_discount", recorder, reach="replay"),
        ]

    def extend(self, pipeline: Pipeline) -> None:
        pipeline.add(Relabel(self.rules, self.agent.hindsight))

    def to_observe(self, vectors: Tensor) -> Tensor:
        """Or a real goal that hardly varies would set a scale that clips all the achieved ones in its place."""
        if (goals := self.rules.columns).column != "vector":
            return vectors
        relabelled = vectors.clone()
        relabelled[:, goals.desired] = vectors[:, goals.achieved]
        return torch.cat([vectors, relabelled])

    def wrap_learn(self, step: Learn) -> Learn:
        if not isinstance(self.agent.reward_scaler, BaselineRewardScaler):
            return step
        return lambda round: step(replace(round, blocks=self._measuring_rewards(round)))

    def _measuring_rewards(self, round: Round) -> Iterator[Rows]:
        """Real goals may never be reached, so as many drawn rows count for the rewards' scale as fresh ones do."""
        agent, scaler = self.agent, self.agent.reward_scaler
        is_fixed = agent.warm_start_record is not None and agent.warm_start_record.fixes_rewards
        for number, block in enumerate(round.blocks):
            if not number and not is_fixed:
                scaler.update(agent.ranks.join(scaler.inputs(block)[: agent.run.stream.round_steps]))
            yield block
