"""What Option-Critic and DAC share: the maths of options, their networks, and acting with an option that lasts.

`termination` is always β of the previous option: one number for each sample.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import torch
from lightning.pytorch import Callback
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from lightning_rl.acting.step import Mode
from lightning_rl.agent.on_policy import OnPolicyAgent
from lightning_rl.callbacks.diagnostics.option_usage import OptionUsage
from lightning_rl.networks.distributions import Categorical, Distribution, Gaussian, pick
from lightning_rl.networks.encoders import Encoder, PrivilegedSpan
from lightning_rl.networks.masking import masked_logits
from lightning_rl.networks.mlp import MLP, Activation
from lightning_rl.spaces.layout import Layout
from lightning_rl.utils.settings import Count, Positive


def option_log_probs(master_log_probs: Tensor, termination_logit: Tensor, previous: Tensor, first: Tensor) -> Tensor:
    """log π̂(o | s, w) = log((1 − β)·1[o = w] + β·μ(o|s)), [..., options], with β = 1 on an episode's first step."""
    logit = termination_logit.unsqueeze(-1)
    chosen_anew = logsigmoid(logit) + master_log_probs
    is_previous = previous.unsqueeze(-1) == torch.arange(master_log_probs.shape[-1], device=previous.device)
    going_on = torch.where(is_previous, torch.logaddexp(logsigmoid(-logit), chosen_anew), chosen_anew)
    return torch.where(first.unsqueeze(-1), master_log_probs, going_on)


def value_on_arrival(own_value: Tensor, best_value: Tensor, termination: Tensor) -> Tensor:
    """U: the option goes on, or ends and the best one starts."""
    return (1 - termination) * own_value + termination * best_value


def epsilon_greedy_value(values: Tensor, epsilon: Tensor | float) -> Tensor:
    return (1 - epsilon) * values.amax(dim=-1) + epsilon * values.mean(dim=-1)


def option_head(
    inputs: int, hidden: Sequence[int], outputs: int, activation: Activation, *, layer_norm: bool = False
) -> MLP:
    """Outputs start near zero: β is a half, and policies are uniform."""
    return MLP(inputs, hidden, outputs, activation, layer_norm=layer_norm).orthogonal(output_gain=1e-3, hidden_gain=1.0)


class OptionPolicies(nn.Module):
    """π_o: logits for discrete actions, or else a Gaussian with a tanh mean and a σ that ignores the state."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        activation: Activation,
        options: int,
        size: int,
        *,
        discrete: bool,
        layer_norm: bool = False,
        layout: Layout,
    ) -> None:
        super().__init__()
        self.size, self.layout = size, layout
        self.network = option_head(inputs, hidden, options * size, activation, layer_norm=layer_norm)
        self.raw_std = None if discrete else nn.Parameter(torch.zeros(options, size))

    def forward(self, features: Tensor, option: Tensor) -> Distribution:
        outputs = self.network(features).unflatten(-1, (-1, self.size))  # [batch, options, size]
        index = option[:, None, None].expand(-1, 1, self.size)
        own = outputs.gather(1, index).squeeze(1)
        if self.raw_std is None:
            return Categorical(masked_logits(own, self.layout.allowed(features)))
        # Not `index_select`, whose gradient a GPU sums in an order that varies from run to run.
        log_std = nn.functional.softplus(self.raw_std).log().expand_as(outputs)
        return Gaussian(own.tanh(), log_std.gather(1, index).squeeze(1))


class OptionHeads(nn.Module):
    """One encoder's features, the option values Q(s, ·) and the logits of the terminations β(s).

    Only the values read the privileged `span`.
    """

    def __init__(
        self, encoder: Encoder, values: nn.Module, terminations: nn.Module, span: PrivilegedSpan | None = None
    ) -> None:
        super().__init__()
        self.encoder, self.values, self.terminations, self.span = encoder, values, terminations, span

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.encoder(obs)
        return features, self.option_values(obs, features), self.terminations(features).float()

    def option_values(self, obs: Tensor, features: Tensor) -> Tensor:
        return self.values(features if self.span is None else torch.cat([self.span(obs), features], dim=-1)).float()


def option_in(memory: Tensor) -> tuple[Tensor, Tensor]:
    """The option that a memory holds, and where it holds none because the episode is just starting."""
    return (memory[..., 0] - 1).clamp(min=0).long(), memory[..., 0] == 0


class OptionAgent(OnPolicyAgent):
    """The policy's memory is (the option + 1, whether the previous option terminated on this step)."""

    act = None  # type: ignore[assignment]  # it acts with memory
    needs_action_bounds = takes_masks = takes_privileged = True
    former_defaults: ClassVar[dict[str, Any]] = {"max_grad_norm": 0.5}

    options: Annotated[Count, Field(le=256)] = 4
    """K, the number of options."""
    max_grad_norm: Positive | None = None
    """Limit on the gradient's norm. Rare large rewards then count for less."""

    def build(self) -> None:
        encoder, layout = self.make_encoder(), self.input_layout
        span = PrivilegedSpan(layout, self.privileged_images) if layout.privileged else None
        critic = self.make_critic(encoder.size + (0 if span is None else span.size))
        self.heads = OptionHeads(encoder, critic, self.make_terminations(encoder.size), span)
        self.policies = self.make_actor(encoder.size)
        self.memory_size = 2

    def make_head(self, inputs: int, hidden: Sequence[int] | None = None) -> nn.Module:
        """A network with one output for each option."""
        hidden = self.hidden if hidden is None else hidden
        return option_head(inputs, hidden, self.options, self.activation, layer_norm=self.layer_norm)

    def make_critic(self, inputs: int) -> nn.Module:
        """From the `inputs` features of the shared encoder to Q, [batch, options]."""
        return self.make_head(inputs, hidden=self.critic_hidden)

    def make_terminations(self, inputs: int) -> nn.Module:
        """From features to the logits of β, [batch, options]."""
        return self.make_head(inputs)

    def make_actor(self, inputs: int) -> nn.Module:
        """From features and each row's option to a distribution over actions."""
        choices = self.actions.choices
        size = choices[0] if choices else self.actions.size
        return OptionPolicies(
            inputs,
            self.hidden,
            self.activation,
            self.options,
            size,
            discrete=bool(choices),
            layer_norm=self.layer_norm,
            layout=self.observations.layout,
        )

    def option_preferences(self, features: Tensor) -> Tensor:
        """[batch, options], highest for the option that the policy over options prefers."""
        raise NotImplementedError

    def choose_option(self, features: Tensor, *, explore: bool) -> Tensor:
        """The option that starts if the previous one ends."""
        raise NotImplementedError

    def act_with_memory(self, obs: Tensor, memory: Tensor, reward: Tensor, mode: Mode) -> tuple[Tensor, Tensor]:
        features = self.heads.encoder(obs)
        previous, first = option_in(memory)
        termination = pick(self.heads.terminations(features), previous).sigmoid()
        ends = torch.rand_like(termination) < termination
        option = torch.where(first | ends, self.choose_option(features, explore=mode != "greedy"), previous)
        distribution = self.policies(features, option)
        action = distribution.mode() if mode == "greedy" else distribution.sample()
        return action, torch.stack([option.float() + 1, (ends & ~first).float()], dim=-1)

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        """Before an episode's first action no option runs yet, so this shows the one that is preferred."""
        features, values, logits = self.heads(obs)
        running, first = option_in(memory)
        option = torch.where(first, self.option_preferences(features).argmax(dim=-1), running)
        return {
            "value": pick(values, option),
            "option": option,
            "option_values": values,
            "termination_probabilities": logits.sigmoid(),
            **self.policies(features, option).summary(),
        }

    def track_termination(self, termination: Tensor, first: Tensor) -> None:
        """Log the mean β of the previous option, which an episode's first step lacks."""
        self.track("options/termination_probability", (termination * ~first).sum() / (~first).sum().clamp(min=1))

    def default_callbacks(self) -> list[Callback]:
        return [OptionUsage()]
