"""Natural Policy Gradient (Kakade, 2001), with its step sized by a KL limit."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from lightning_rl.agent.on_policy import OnPolicyAgent
from lightning_rl.data.batches import Rollout
from lightning_rl.functional.objectives import explained_variance, squared_error, standardize
from lightning_rl.functional.trust_region import assign, flatten, hessian_product, natural_step
from lightning_rl.networks.distributions import ActionHead, Distribution
from lightning_rl.networks.masking import MaskedActor
from lightning_rl.networks.modes import evaluating, keeps_statistics
from lightning_rl.utils.settings import Count, NonNegative, Positive, Real, Schedule, auto

# The actor's present (surrogate, KL from the policy that acted).
Measure = Callable[[], tuple[Tensor, Tensor]]


class PolicySamples(NamedTuple):
    obs: Tensor
    action: Tensor
    log_prob: Tensor  # under the policy that acted
    advantage: Tensor


class ValueSamples(NamedTuple):
    obs: Tensor
    value_target: Tensor


class NPG(OnPolicyAgent):
    """Takes one step on each rollout, in the direction that gains most for a given change of the policy."""

    action_spaces = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
    takes_masks = takes_privileged = True
    metric_prefix: ClassVar[str] = "npg"

    lr: Schedule = 1e-3
    """The critic's learning rate."""
    batch_size: Count = auto(128)
    """Steps in each of the critic's minibatches. The actor uses the whole rollout."""
    max_kl: Positive = 0.01
    """δ, the KL divergence that a step aims at."""
    damping: NonNegative = 0.1
    """Added to the diagonal of the Fisher matrix."""
    solver_steps: Count = 10
    """Most iterations of conjugate gradient."""
    initial_log_std: Real = 0.0
    """log σ of a Box policy at the start, with the action range as [-1, 1]."""

    def build(self) -> None:
        self.head = ActionHead(self.actions.shape, self.actions.choices, self.initial_log_std)
        layers, layout = (self.make_actor(), self.head), self.observations.layout
        self.actor = MaskedActor(*layers, layout) if layout.mask else nn.Sequential(*layers)
        self.critic = self.make_critic()
        self.critic_optimizer = self.adam(self.critic, eps=1e-5)

    def make_actor(self) -> nn.Module:
        """From observations to `self.head.size` numbers: logits, or a Gaussian's mean."""
        return self.make_network(self.head.size, self.activation, output_gain=0.01)

    def make_critic(self) -> nn.Module:
        """From observations to values, [batch, 1]."""
        return self.make_network(1, self.activation, output_gain=1.0, hidden=self.critic_hidden, privileged=True)

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        distribution = self.actor(obs)
        return distribution.sample() if explore else distribution.mode()

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs).squeeze(-1).float()

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        return {"value": self.value(obs), **self.actor(obs).summary()}

    def learn(self, rollout: Rollout) -> None:
        obs = rollout.obs.flatten(0, 1)
        with torch.no_grad(), evaluating(self):
            value = self.value(obs).view_as(rollout.reward)
            advantage = self.advantages(rollout, value, lambda next_obs, _: self.value(next_obs))
        # Curvature needs one fixed function, float32, and the only form of attention that has a second derivative.
        with evaluating(self), torch.autocast(obs.device.type, enabled=False), sdpa_kernel(SDPBackend.MATH):
            self.improve_actor(obs, rollout.action.flatten(0, 1), advantage.flatten())
        if keeps_statistics(self.actor):
            with torch.no_grad():
                self.actor(obs)  # like the observations' statistics, BatchNorm's move once, between rollouts
        for batch in self.minibatches(ValueSamples(rollout.obs, advantage + value)):
            self.optimize(batch)
        self.report("explained_variance", explained_variance(value, advantage + value))

    def critic_loss(self, batch: ValueSamples) -> Tensor:
        return squared_error(self.value(batch.obs), batch.value_target)

    def update(self, batch: ValueSamples) -> None:
        self.minimize(self.critic_loss(batch), self.critic_optimizer, name="critic")

    def actor_loss(self, batch: PolicySamples, policy: Distribution) -> Tensor:
        """Minus the surrogate, mean ρ·A. The batch is a whole rollout's `obs`, `action`, `log_prob`, `advantage`."""
        return -((policy.log_prob(batch.action) - batch.log_prob).exp() * batch.advantage).mean()

    def improve_actor(self, obs: Tensor, action: Tensor, advantage: Tensor) -> None:
        with torch.no_grad():
            old = self.actor(obs)
            batch = PolicySamples(obs, action, old.log_prob(action), standardize(advantage))

        def measure() -> tuple[Tensor, Tensor]:
            new = self.actor(obs)
            return -self.actor_loss(batch, new), old.kl(new).mean()

        surrogate, kl = measure()
        trainable = [parameter for parameter in self.actor.parameters() if parameter.requires_grad]
        if not surrogate.requires_grad:  # a frozen actor, as while only the critic is fitted
            return
        slopes = torch.autograd.grad(surrogate, trainable, retain_graph=True, allow_unused=True)
        parameters = [parameter for parameter, slope in zip(trainable, slopes, strict=True) if slope is not None]
        gradient = self.average(flatten(slope for slope in slopes if slope is not None))
        fisher = hessian_product(kl, parameters)
        step = natural_step(
            lambda v: self.average(fisher(v)) + self.damping * v, gradient, self.max_kl, self.solver_steps
        )
        with torch.no_grad():
            if step is not None:  # or a rollout that holds a rare large reward would count no more than any other
                step = step * self.share_of_peak(gradient @ step * advantage.std(correction=0))
            moved = step is not None and self.take_step(parameters, step, measure)
            final_surrogate, final_kl = measure()
        self.track("loss/actor", -final_surrogate)
        self.report("rejected", not moved)
        self.report("kl", final_kl)
        self.report("surrogate_gain", final_surrogate - surrogate)
        self.report("entropy", old.entropy().mean())
        if self.actions.continuous:
            self.report("std", self.head.log_std.exp().mean())

    def take_step(self, parameters: list[nn.Parameter], step: Tensor, measure: Measure) -> bool:
        """Move the actor. False if it stayed where it was. `measure()` gives the present surrogate and KL."""
        assign(parameters, flatten(parameters) + step)
        return True

    def report(self, name: str, value: Tensor | float) -> None:
        self.track(f"{self.metric_prefix}/{name}", value)
