"""Where only a policy carried over from a checkpoint, its values are learned before it may change."""

from dataclasses import replace
from typing import Any

import torch

from lightning_rl.agent.offline_start import offline_source, start_from_offline
from lightning_rl.agent.parts.part import Batches, Optimize, Part, refuse_conflicts
from lightning_rl.data.batches import Rows, Transitions
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.functional.objectives import td_losses
from lightning_rl.networks.distributions import pick
from lightning_rl.networks.normalizers import renew_features, renew_reward_scale
from lightning_rl.utils.settings import CountOrZero

# Each move of the targets passes value back by about τ steps, and a policy that holds still can bear quick ones.
LEAST_TAU = 0.1


class WarmStart(Part):
    """For an actor and its critics. It is on in a run that began with a checkpoint's weights."""

    switch = "init_from"

    critic_warmup: CountOrZero = 1000
    """Where `init_from` brings a policy without values, the updates that only learn those, with the policy fixed."""

    @classmethod
    def is_on(cls, agent: Any) -> bool:
        return agent.warm_start_record is not None

    @classmethod
    def start_from(cls, agent: Any, checkpoint: dict[str, Any], data: RunData) -> bool:
        if not isinstance(data, EnvData) or (source := offline_source(checkpoint, agent)) is None:
            return False
        refuse_conflicts(agent, "a start from an offline run")
        start_from_offline(agent, source, data.spaces(), data.action_choices)
        return True

    @property
    def holds_policy(self) -> bool:
        kept = self.agent.warm_start_record
        return kept.has_new_critics and kept.critic_updates < self.agent.critic_warmup

    def wrap_optimize(self, step: Optimize) -> Optimize:
        return self._learn_values if self.holds_policy else step

    def _learn_values(self, batch: Transitions, **flags: bool) -> None:
        self.agent.progress.updates += 1
        self.agent.warm_start_record.critic_updates += 1
        self.evaluate_policy(batch)

    def evaluate_policy(self, batch: Transitions) -> None:
        self.agent.update(batch, actor_due=False)
        self.agent.target_critics.follow(max(self.agent.tau, LEAST_TAU))

    def wrap_batches(self, step: Batches) -> Batches:
        if not self.agent.warm_start_record.fixes_observations:
            return step
        return lambda round: step(replace(round, blocks=map(self._renew_statistics, round.blocks)))

    def _renew_statistics(self, block: Rows) -> Rows:
        """By the rows that are about to be learned from, which stand for all of replay and any log."""
        agent = self.agent
        if (normalizer := agent.preprocessor.normalizer) is not None:
            features = block.vector[:, : agent.preprocessor.continuous].to(normalizer.moments.device).double()
            mean = agent.average(features.mean(dim=0))
            renew_features(normalizer, mean, agent.average((features - mean).square().mean(dim=0)))
        if agent.reward_scaler is not None and agent.warm_start_record.fixes_rewards:
            renew_reward_scale(agent.reward_scaler, agent.average(block.reward.to(agent.device).square().mean()))
        return block


class QWarmStart(WarmStart):
    """A Q-network is its own policy, so a spare one learns the values and then takes its place."""

    def finish_build(self) -> None:
        agent = self.agent
        if agent.warm_start_record.has_new_critics:
            agent.spare_q = agent.obeying_masks(agent.make_q_network())
            agent.spare_optimizer = agent.adam(agent.spare_q, max_grad_norm=agent.max_grad_norm)

    def undo_build(self) -> None:
        if hasattr(self.agent, "spare_q"):
            del self.agent.spare_q, self.agent.spare_optimizer

    def evaluate_policy(self, batch: Transitions) -> None:
        agent = self.agent
        with torch.no_grad():
            next_value = pick(agent.spare_q(batch.next_obs), agent.q(batch.next_obs).argmax(dim=-1))
        value, target = pick(agent.spare_q(batch.obs), batch.action), batch.reward + batch.discount * next_value
        agent.minimize(td_losses(value - target, use_huber=agent.use_huber).mean(), agent.spare_optimizer, name="q")
        if not self.holds_policy:
            agent.q.load_state_dict(agent.spare_q.state_dict())
            agent.target_q.follow()
