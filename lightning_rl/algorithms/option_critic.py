"""The Option-Critic architecture (Bacon, Harb and Precup, 2017), with n-step returns from parallel envs."""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from lightning_rl.algorithms.options import OptionAgent, epsilon_greedy_value, option_in, value_on_arrival
from lightning_rl.data.batches import Rollout, merge_time
from lightning_rl.functional.objectives import squared_error
from lightning_rl.functional.returns import bootstrapped_returns
from lightning_rl.networks.distributions import Distribution, epsilon_greedy, pick
from lightning_rl.networks.target import Target
from lightning_rl.utils.settings import Count, Real, Schedule, ShareSchedule


class OptionCritic(OptionAgent):
    """Learns options' policies and terminations by gradient, and picks options ε-greedily by their values."""

    dropped_settings = ("batch_size", "passes", "gae_lambda", "advantage_memory")
    advantages = minibatches = None  # type: ignore[assignment]  # one update on the whole rollout's returns
    former_defaults: ClassVar[dict[str, Any]] = {"max_grad_norm": 5.0}

    lr: Schedule = 1e-3
    rollout_steps: Count = 5
    optimizer_kind: Literal["rmsprop", "adam"] = "rmsprop"
    """Adam, at a rate of 3e-4, suits continuous control."""
    epsilon: ShareSchedule = {"start": 1.0, "end": 0.1, "steps": 10_000}  # noqa: RUF012
    """Chance of a uniform option while training."""
    target_every: Count = 1000
    """Env steps between copies to the target network."""
    entropy_weight: Schedule = 0.01
    """Weight of the entropy bonus on the options' policies."""
    termination_margin: Real = 0.01
    """ξ, in units of reward after any scaling. An option is pushed to end only where it trails by more than this."""

    def build(self) -> None:
        super().build()
        self.target_heads = Target(self.heads)
        make_optimizer = self.rmsprop if self.optimizer_kind == "rmsprop" else self.adam
        # Options are chosen by their values, so a privileged critic needs a twin that sees only what the policy does.
        self.chooser = None if self.heads.span is None else self.make_critic(self.heads.encoder.size)
        learned = (each for each in (self.heads, self.policies, self.chooser) if each is not None)
        self.optimizer = make_optimizer(*learned, max_grad_norm=self.max_grad_norm)

    def option_preferences(self, features: Tensor) -> Tensor:
        return (self.heads.values if self.chooser is None else self.chooser)(features)

    def choose_option(self, features: Tensor, *, explore: bool) -> Tensor:
        values = self.option_preferences(features)
        return epsilon_greedy(values, self.current("epsilon")) if explore else values.argmax(dim=-1)

    @torch.no_grad()
    def returns(self, rollout: Rollout) -> Tensor:
        """G_t, [time, env]. It runs on across switches of option, and ends in the target network's U."""
        option, _ = option_in(rollout.next_memory.flatten(0, 1))
        _, values, logits = self.target_heads(next_obs := rollout.next_obs.flatten(0, 1))
        preferences = values if self.chooser is None else self.chooser(self.heads.encoder(next_obs))
        best = pick(values, preferences.argmax(dim=-1))
        arrival = value_on_arrival(pick(values, option), best, pick(logits, option).sigmoid())
        return bootstrapped_returns(rollout.reward, rollout.discount, rollout.end, arrival.view_as(rollout.reward))

    def critic_loss(self, value: Tensor, returns: Tensor) -> Tensor:
        return 0.5 * squared_error(value, returns)

    def actor_loss(self, policy: Distribution, action: Tensor, advantage: Tensor) -> Tensor:
        """The intra-option policy gradient, with an entropy bonus."""
        return -(policy.log_prob(action) * advantage + self.current("entropy_weight") * policy.entropy()).mean()

    def termination_loss(self, values: Tensor, logits: Tensor, memory: Tensor) -> Tensor:
        """Lower β where the previous option is still better than choosing anew, and raise it elsewhere."""
        previous, first = option_in(memory)
        termination = pick(logits, previous).sigmoid()
        advantage = pick(values, previous) - epsilon_greedy_value(values, self.current("epsilon"))
        self.track_termination(termination, first)
        return (~first * termination * (advantage.detach() + self.termination_margin)).mean()

    def update(self, batch: Rollout) -> None:
        returns, steps = self.returns(batch).flatten(), merge_time(batch)
        option, _ = option_in(steps.next_memory)
        features, values, logits = self.heads(steps.obs)
        value, policy = pick(values, option), self.policies(features, option)
        preferences = values if self.chooser is None else self.chooser(features).float()
        losses = {
            "critic": self.critic_loss(value, returns),
            "actor": self.actor_loss(policy, steps.action, (returns - value).detach()),
            "termination": self.termination_loss(preferences, logits, steps.memory),
        }
        if self.chooser is not None:
            losses["chooser"] = self.critic_loss(pick(preferences, option), returns)
        for name, loss in losses.items():
            self.track(f"loss/{name}", loss)
        self.minimize(torch.stack(list(losses.values())).sum(), self.optimizer, name="total")

    def learn(self, rollout: Rollout) -> None:
        self.optimize(rollout)
        if self.run.multiples_passed(self.target_every):
            self.target_heads.follow()

    def updates_per_rollout(self, rows: int) -> int:
        return 1
