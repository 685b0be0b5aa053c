"""DAC with a bonus for options that act differently from one another."""

from lightning_rl import DAC


class DiverseDAC(DAC):
    diversity_weight: float = 0.1
    """Weight of the bonus."""

    def actor_loss(self, batch, features):
        own = self.policies(features, batch.option)
        neighbour = self.policies(features, (batch.option + 1) % self.options)
        diversity = own.kl(neighbour).clamp(max=1).mean()  # without a limit, it would outgrow the return
        return super().actor_loss(batch, features) - self.diversity_weight * diversity
