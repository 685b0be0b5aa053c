"""Behaviour cloning."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from lightning_rl.agent.offline import OfflineAgent
from lightning_rl.data.batches import Transitions
from lightning_rl.functional.objectives import squared_error
from lightning_rl.model.optimizers import decay
from lightning_rl.networks.distributions import Categorical
from lightning_rl.networks.masking import masked_logits
from lightning_rl.utils.settings import NonNegative, Share


class BC(OfflineAgent):
    """Predicts the logged action from the state, and ignores rewards."""

    needs_action_bounds = takes_masks = True
    dropped_settings = ("gamma", "normalize_reward", "scaled_reward_clip", "critic_hidden")
    normalize_reward = False

    dropout: Annotated[Share, Field(lt=1)] = 0.0
    """During updates only."""
    actor_weight_decay: NonNegative = 0.0
    """As in AdamW: each of the actor's updates shrinks its weights by this times the learning rate."""

    def build(self) -> None:
        self.actor = self.make_actor()
        self.optimizer = self.adam(self.actor)

    def make_actor(self) -> nn.Module:
        """From observations to logits, or to actions before tanh."""
        outputs = self.actions.choices[0] if self.actions.choices else self.actions.size
        return self.make_network(outputs, dropout=self.dropout) if self.dropout else self.make_network(outputs)

    def _choices(self, obs: Tensor) -> Categorical:
        return Categorical(masked_logits(self.actor(obs), self.observations.allowed(obs)))

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        if not self.actions.choices:
            return self.actor(obs).tanh()
        return self._choices(obs).sample() if explore else self._choices(obs).mode()

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        if self.actions.choices:
            return self._choices(obs).summary()
        return {"action_mean": self.act(obs, explore=False)}

    def actor_loss(self, batch: Transitions) -> Tensor:
        if self.actions.choices:
            return -self._choices(batch.obs).log_prob(batch.action).mean()
        return squared_error(self.act(batch.obs, explore=False), batch.action)

    def update(self, batch: Transitions) -> None:
        self.minimize(self.actor_loss(batch), self.optimizer, name="actor")
        if self.actor_weight_decay:
            decay(self.actor, self.actor_weight_decay * self.current("lr"))
