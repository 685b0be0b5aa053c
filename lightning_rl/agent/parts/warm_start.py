"""Where only a policy carried over from a checkpoint, its values are learned before it may change."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lightning_rl.agent.offline_start import Probes, Start, Weights, offline_source, output_layer, start_from_offline
from lightning_rl.agent.parts.part import Batches, Optimize, Part, refuse_conflicts
from lightning_rl.data.batches import Round, Rows, Transitions
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.functional.objectives import held_near, td_losses
from lightning_rl.networks.distributions import Gaussian, pick
from lightning_rl.networks.normalizers import renew_features
from lightning_rl.networks.reward_scalers import renew_reward_scale
from lightning_rl.networks.target import Target
from lightning_rl.utils.settings import CountOrZero, ShareSchedule

# Each move of the targets passes value back by about τ steps, and a policy that holds still can bear quick ones.
LEAST_TAU = 0.1
DOUBT = 0.1  # the share of steps at which a clone of choices starts out trying others
REACH = 0.05  # of SAC's mean from its anchor, before tanh


class WarmStart(Part, Start):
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
        if cls in source.parts and not cls.takes_critics:  # an offline variant of the agent, with all its networks
            return False
        if not getattr(source, "recurrent", None):
            refuse_conflicts(agent, "a start from an offline run")
        start_from_offline(agent, source, data.spaces(), data.action_choices, cls)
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
        agent = self.agent
        agent.update(agent.with_history(batch), actor_due=False)
        for name, target in agent.named_modules():
            if isinstance(target, Target) and name != "target_actor":
                target.follow(max(agent.tau, LEAST_TAU))

    def wrap_batches(self, step: Batches) -> Batches:
        if not self.agent.warm_start_record.fixes_observations:
            return step
        return lambda round: step(replace(round, blocks=map(self._renew_statistics, round.blocks)))

    def _renew_statistics(self, block: Rows) -> Rows:
        """By the rows that are about to be learned from, which stand for all of replay and any log."""
        agent = self.agent
        if (normalizer := agent.preprocessor.normalizer) is not None:
            features = (
                block.vector.flatten(0, -2)[:, : agent.preprocessor.continuous].to(normalizer.moments.device).double()
            )
            mean = agent.average(features.mean(dim=0))
            renew_features(normalizer, mean, agent.average((features - mean).square().mean(dim=0)))
        if agent.reward_scaler is not None and agent.warm_start_record.fixes_rewards:
            renew_reward_scale(agent.reward_scaler, agent.average(block.reward.to(agent.device).square().mean()))
        return block


class RolloutWarmStart(WarmStart):
    """For PPO. The policy holds still for whole rollouts, since each one's advantages come from the critic before."""

    takes_critics = False

    critic_warmup: CountOrZero = 600
    """Where `init_from` brings a policy without values, the updates that only learn those, rounded up to rollouts."""

    @classmethod
    def settings_for(cls, agent: Any) -> dict[str, Any]:
        return {"initial_log_std": -2.0, "lr": 1e-4}

    @classmethod
    def policy_weights(cls, agent: Any, source: Any, probes: Probes) -> Weights:
        """A clone is sure of its choices. Its logits shrink until it would try others now and then."""
        weights, choices = source.state_dict(), source.actions.choices
        with source.acting.inference(seed=0):
            found = source.appraise_packed(*probes, torch.zeros(len(probes[0]), source.memory_size))
        if choices and "action_probabilities" in found:
            logits = found["action_probabilities"].clamp(min=1e-38).log().split(list(choices), dim=-1)
            factors = (0.9**power for power in range(100))
            factor = next((each for each in factors if _doubt([each * part for part in logits]) >= DOUBT), 1)
            for key in output_layer(weights):
                weights[key] = torch.cat([factor * weights[key][: sum(choices)], weights[key][sum(choices) :]])
        return weights

    def wrap_transitions(self, step: Callable[[Rows], Transitions]) -> Callable[[Rows], Transitions]:
        def of_new_rollout(rows: Rows) -> Transitions:
            self._holds_rollout = self.holds_policy
            return step(self._renew_statistics(rows) if self.agent.warm_start_record.fixes_observations else rows)

        return of_new_rollout

    def wrap_optimize(self, step: Optimize) -> Optimize:
        def learn_values(batch: Any, **flags: bool) -> None:
            self.agent.warm_start_record.critic_updates += 1
            step(batch, **flags | {"actor_due": False})

        return learn_values if self._holds_rollout else step


def _doubt(logits: list[Tensor]) -> float:
    """The chance that a row's choices are not all the likeliest ones."""
    return 1 - float(torch.stack([each.softmax(dim=-1).amax(dim=-1) for each in logits]).prod(dim=0).mean())


class SoftWarmStart(WarmStart):
    """For SAC, whose values hold the policy's entropy and whose actor also gives its deviation."""

    takes_critics = False

    anchor_tau: ShareSchedule | None = None
    """Such a policy then stays near a copy, which follows by this share an update. By default it rises; 1 frees it."""

    @classmethod
    def settings_for(cls, agent: Any) -> dict[str, Any]:
        return {"temperature": 0.01, "anchor_tau": {"start": 0.0, "end": 0.01, "steps": 500_000}}

    def finish_build(self) -> None:
        self.has_anchor = self.agent.holder_of("anchor_tau")["anchor_tau"] not in (None, 1)
        if self.has_anchor or self.agent.warm_start_record.has_new_critics:  # its checkpoints may hold one
            self.agent.anchor = Target(self.agent.actor)

    def undo_build(self) -> None:
        if hasattr(self.agent, "anchor"):
            del self.agent.anchor

    def wrap_batches(self, step: Batches) -> Batches:
        if self.has_anchor:
            return super().wrap_batches(partial(self._with_anchor_moved, step))
        return super().wrap_batches(step)

    def _with_anchor_moved(self, step: Batches, round: Round) -> Iterator[Transitions]:
        self.agent.anchor.follow(1 - (1 - self.agent.schedules.values["anchor_tau"]) ** round.updates)
        return step(round)

    def anchored(self, gaussian: Gaussian, obs: Tensor) -> Gaussian:
        """The policy for one update. Young critics point the wrong way for thousands of updates at a time."""
        if not self.has_anchor:
            return gaussian
        with torch.no_grad():
            anchor = self.agent.as_gaussian(self.agent.anchor(obs)).mean
        return Gaussian(held_near(gaussian.mean, anchor, REACH), gaussian.log_std)

    @classmethod
    def policy_weights(cls, agent: Any, source: Any, probes: Probes) -> Weights:
        weights = source.state_dict()
        for key, fill in zip(output_layer(weights), (0.0, math.log(0.1)), strict=True):
            weights[key] = torch.cat([weights[key], torch.full_like(weights[key], fill)])
        return weights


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
        agent, batch = self.agent, self.agent.with_history(batch)
        with torch.no_grad():
            next_value = pick(agent.spare_q(batch.next_obs), agent.q(batch.next_obs).argmax(dim=-1))
        value, target = pick(agent.spare_q(batch.obs), batch.action), batch.reward + batch.discount * next_value
        agent.minimize(td_losses(value - target, use_huber=agent.use_huber).mean(), agent.spare_optimizer, name="q")
        if not self.holds_policy:
            agent.q.load_state_dict(agent.spare_q.state_dict())
            agent.target_q.follow()
