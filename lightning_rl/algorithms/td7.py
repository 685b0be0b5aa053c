"""TD7 (Fujimoto et al., 2023; github.com/sfujim/TD7)."""

import copy
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from lightning_rl.agent.parts.priorities import Priorities
from lightning_rl.algorithms.td3 import TD3
from lightning_rl.data.batches import Transitions
from lightning_rl.functional.objectives import td_losses
from lightning_rl.networks.action_noise import action_noise
from lightning_rl.networks.target import Target
from lightning_rl.utils.settings import Count, CountOrZero, Schedule, Share, Width, Widths, auto


def unit_mean(features: Tensor) -> Tensor:
    """Scaled so that each row's mean absolute value is 1."""
    return features / features.abs().mean(dim=-1, keepdim=True).clamp(min=1e-8)


class Embeddings(nn.Module):
    """Calling it gives z = f(s), and `of_action` gives g(z, a)."""

    def __init__(self, state_network: nn.Module, action_network: nn.Module) -> None:
        super().__init__()
        self.state_network, self.action_network = state_network, action_network

    def forward(self, obs: Any) -> Tensor:
        return unit_mean(self.state_network(obs))

    def of_action(self, state: Tensor, action: Tensor) -> Tensor:
        return self.action_network(torch.cat([state, action], dim=-1))


class Readers(nn.Module):
    """MLPs behind one encoder. Each reads a linear layer of its own, of (s) or (s, a), beside some embeddings."""

    def __init__(self, encoder: Any, actions: int, width: int, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.encoder, self.networks = encoder, nn.ModuleList(networks)
        self.entries = nn.ModuleList(nn.Linear(encoder.size + actions, width) for _ in networks)

    def forward(self, obs: Any, embeddings: Tensor, *actions: Tensor) -> Tensor:
        """[network, batch, outputs]."""
        features = torch.cat([self.encoder(obs)[:], *actions], dim=-1)  # indexing expands one-hot features
        pairs = zip(self.entries, self.networks, strict=True)
        return torch.stack([mlp(torch.cat([unit_mean(entry(features)), embeddings], dim=-1)) for entry, mlp in pairs])


class TD7(TD3):
    """TD3 whose networks also read learned embeddings of the state and the action."""

    dropped_settings = ("tau", "critic_norm", "cloning_penalty", "widen_actions", "critic_warmup")
    former_defaults: ClassVar[dict[str, Any]] = {"use_huber": True, "priority_correction": 0.0, "normalize_obs": False}
    next_action = None  # type: ignore[assignment]  # the actor reads embeddings too
    value_range: ClassVar[Tensor]
    seen_range: ClassVar[Tensor]

    hidden: Annotated[Widths, Field(min_length=1)] = (256, 256)
    lr: Schedule = 3e-4
    warmup_steps: CountOrZero = auto(25_000)
    prioritized: Share = 0.4
    use_huber: bool = False
    """The paper's loss, in place of the squared error. Rare large rewards then count for less."""
    embedding_size: Width | None = None
    """Length of the embeddings. By default, the first of `hidden`."""
    copy_every: Count = 250
    """Updates between copies to the target networks and the fixed embeddings."""

    def build(self) -> None:
        self.live_embeddings = self.make_embeddings()
        self.fixed_embeddings = copy.deepcopy(self.live_embeddings).requires_grad_(False).eval()  # the policy's own
        self.old_embeddings = Target(self.fixed_embeddings)
        self.embedding_optimizer = self.adam(self.live_embeddings)
        super().build()
        widest = torch.finfo(torch.float32).max
        self.register_buffer("value_range", torch.zeros(2))
        self.register_buffer("seen_range", torch.tensor([widest, -widest]))

    def make_embeddings(self) -> Embeddings:
        """The `Embeddings`, f and g. The losses' argument `state` is f(s) from their fixed copy."""
        encoder, size = self.make_memoryless_encoder(), self._size
        state_network = nn.Sequential(encoder, self.make_mlp(encoder.size, size, "elu"))
        return Embeddings(state_network, self.make_mlp(size + self.actions.size, size, "elu"))

    def make_actor(self) -> Readers:
        """From observations and f(s) to actions in [-1, 1], [1, batch, actions]."""
        network = self.make_mlp(2 * self._size, self.actions.size).append(nn.Tanh())
        return Readers(self.make_encoder(), 0, self._size, [network])

    def make_critics(self) -> Readers:  # type: ignore[override]
        """From observations, both embeddings and actions to values, [critic, batch, 1]."""
        networks = [self.make_mlp(3 * self._size, 1, "elu", hidden=self.critic_hidden) for _ in range(2)]
        return Readers(self.with_privileged(self.make_encoder()), self.actions.size, self._size, networks)

    def values(self, critics: nn.Module, embeddings: Any, obs: Tensor, state: Tensor, action: Tensor) -> Tensor:
        """Q_i(s, a, g(z, a), z) for the embedded `state` z, as [critic, batch]."""
        return critics(obs, torch.cat([embeddings.of_action(state, action), state], dim=-1), action)[..., 0]

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        action = self.actor(obs, self.fixed_embeddings(obs))[0]
        return self.with_noise(action, action_noise(action)) if explore else action

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        action, fixed = self.act(obs, explore=False), self.fixed_embeddings
        return {"value": self.values(self.critics, fixed, obs, fixed(obs), action).amin(dim=0), "action_mean": action}

    def embedding_loss(self, batch: Transitions) -> Tensor:
        """g(f(s), a) predicts f(s')."""
        live = self.live_embeddings
        with torch.no_grad():
            next_state = live(batch.next_obs)
        return (live.of_action(live(batch.obs), batch.action) - next_state).square().mean()

    @torch.no_grad()
    def td_target(self, batch: Transitions) -> Tensor:
        """The next value stays within the range of earlier targets, which stops the critics from extrapolating."""
        old = self.old_embeddings.network
        state = old(batch.next_obs)
        action = self.smoothed(self.target_actor(batch.next_obs, state)[0])
        next_q = self.values(self.target_critics, old, batch.next_obs, state, action).amin(dim=0)
        target = batch.reward + batch.discount * next_q.float().clamp(*self.value_range)
        lowest, highest = self.seen_range
        self.seen_range.copy_(torch.stack([lowest.minimum(target.min()), highest.maximum(target.max())]))
        return target

    def replay_priority(self, error: Tensor) -> Tensor:
        """Rows with errors below 1 are drawn uniformly."""
        return error.clamp(min=1) ** self.prioritized

    def critic_loss(self, batch: Transitions, state: Tensor) -> Tensor:  # type: ignore[override]
        error = self.values(self.critics, self.fixed_embeddings, batch.obs, state, batch.action) - self.td_target(batch)
        return self.prioritized_mean(batch, td_losses(error, use_huber=self.use_huber), error).sum()

    def actor_loss(self, batch: Transitions, state: Tensor) -> Tensor:  # type: ignore[override]
        return -self.values(
            self.critics, self.fixed_embeddings, batch.obs, state, self.actor(batch.obs, state)[0]
        ).mean()

    def update(self, batch: Transitions, *, actor_due: bool = True) -> None:
        self.minimize(self.embedding_loss(batch), self.embedding_optimizer, name="embeddings")
        state = self.fixed_embeddings(batch.obs)
        self.minimize(self.critic_loss(batch, state), self.critic_optimizer, name="critic")
        if actor_due:
            self.minimize(self.actor_loss(batch, state), self.actor_optimizer, name="actor")

    def optimize(self, batch: Any, **flags: bool) -> None:
        super().optimize(batch, **flags)
        if self.progress.updates % self.copy_every == 0:
            self.copy_networks()

    def copy_networks(self) -> None:
        for target in (self.target_actor, self.target_critics, self.old_embeddings):
            target.follow()
        self.fixed_embeddings.load_state_dict(self.live_embeddings.state_dict())
        lowest, highest = self.ranks.join(self.seen_range[None]).T  # of each device
        self.value_range.copy_(self.seen_range.copy_(torch.stack([lowest.min(), highest.max()])))
        if (priorities := self.part(Priorities)) and priorities.chooser:
            priorities.chooser.forget_old_maximum()

    @property
    def _size(self) -> int:
        return self.embedding_size or self.hidden[0]
