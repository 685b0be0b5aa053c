"""Where only a policy carried over from a checkpoint, its values are learned before it may change."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from gymnasium import Space

from lightning_rl.agent.offline_start import offline_source, start_from_offline
from lightning_rl.agent.replay_memory import RecurrentReplay
from lightning_rl.data.batches import Round, Rows, Transitions
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.functional.objectives import td_losses
from lightning_rl.model.network_settings import asked
from lightning_rl.networks.distributions import pick
from lightning_rl.networks.normalizers import renew_features, renew_reward_scale
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import CountOrZero

# Each move of the targets passes value back by about τ steps, and a policy that holds still can bear quick ones.
LEAST_TAU = 0.1


class CriticsFirst(RecurrentReplay):
    """For an actor and its critics."""

    critic_warmup: CountOrZero = 1000
    """Where `init_from` brings a policy without values, the updates that only learn those, with the policy fixed."""

    def optimize(self, batch: Any, **flags: bool) -> None:
        if not self.holds_policy:
            super().optimize(batch, **flags)
            return
        assert self.inheritance is not None
        self.progress.updates += 1
        self.inheritance.critic_updates += 1
        self.evaluate_policy(batch)

    def batches(self, round: Round) -> Iterator[Transitions]:
        if self.inheritance is not None and self.inheritance.fixes_observations:
            round = replace(round, blocks=map(self._renew_statistics, round.blocks))
        return super().batches(round)

    def _renew_statistics(self, block: Rows) -> Rows:
        """By the rows that are about to be learned from, which stand for all of replay and any log."""
        if (normalizer := self.preprocessor.normalizer) is not None:
            features = block.vector[:, : self.preprocessor.continuous].to(normalizer.moments.device).double()
            mean = self.average(features.mean(dim=0))
            renew_features(normalizer, mean, self.average((features - mean).square().mean(dim=0)))
        if self.reward_scaler is not None and self.inheritance is not None and self.inheritance.fixes_rewards:
            renew_reward_scale(self.reward_scaler, self.average(block.reward.to(self.device).square().mean()))
        return block

    @property
    def holds_policy(self) -> bool:
        kept = self.inheritance
        return kept is not None and kept.has_new_critics and kept.critic_updates < self.critic_warmup

    def _start_from(self, checkpoint: dict[str, Any], data: RunData) -> None:
        if isinstance(data, EnvData) and (source := offline_source(checkpoint, self)) is not None:
            if asked(self, "recurrent"):
                raise InputError("recurrent cannot start from an offline run, whose policy has no memory.")
            start_from_offline(self, source, data.spaces(), data.action_choices)
        else:
            super()._start_from(checkpoint, data)

    def evaluate_policy(self: Any, batch: Transitions) -> None:
        self.update(batch, actor_due=False)
        self.target_critics.follow(max(self.tau, LEAST_TAU))


class ValuesFirst(CriticsFirst):
    """A Q-network is its own policy, so a spare one learns the values and then takes its place."""

    def build_for(self: Any, observation_space: Space[Any], action_space: Space[Any]) -> None:
        self._modules.pop("spare_q", None)
        vars(self).pop("spare_optimizer", None)
        super().build_for(observation_space, action_space)
        if self.inheritance is not None and self.inheritance.has_new_critics:
            self.spare_q = self._obeying_masks(self.make_q_network())
            self.spare_optimizer = self.adam(self.spare_q, max_grad_norm=self.max_grad_norm)

    def evaluate_policy(self: Any, batch: Transitions) -> None:
        with torch.no_grad():
            next_value = pick(self.spare_q(batch.next_obs), self.q(batch.next_obs).argmax(dim=-1))
        value, target = pick(self.spare_q(batch.obs), batch.action), batch.reward + batch.discount * next_value
        self.minimize(td_losses(value - target, use_huber=self.use_huber).mean(), self.spare_optimizer, name="q")
        if not self.holds_policy:
            self.q.load_state_dict(self.spare_q.state_dict())
            self.target_q.follow()
