"""Training the dynamics model of TSRL (Cheng et al., 2023) on its own."""

from lightning_rl.agent.offline import OfflineAgent
from lightning_rl.algorithms.dynamics import DynamicsModel, dynamics_for, fit_dynamics
from lightning_rl.data.batches import Transitions
from lightning_rl.data.streams.dataset import DatasetStream, LoggedRows
from lightning_rl.utils.settings import Count, CountOrZero, Widths


class TDM(OfflineAgent):
    """Trains the dynamics model alone, for several TSRL runs to share."""

    action_spaces = ("Box",)
    needs_action_bounds = True
    takes_images = has_policy = False
    dropped_settings = ("gamma", "normalize_reward", "scaled_reward_clip", "encoder", "extractor", "critic_hidden")

    hidden: Widths = (512, 256, 128)
    """Widths of the encoder. The decoders mirror them."""
    dynamics_hidden: Widths = (512, 512, 512)
    """Widths of the forward and the reverse dynamics."""
    batch_size: Count = 512
    warmup_steps: CountOrZero = 3000
    """Updates before the latent terms count."""

    def build(self) -> None:
        self.dynamics = self.make_dynamics()
        self.dynamics_optimizer = self.adam(self.dynamics)

    def make_dynamics(self) -> DynamicsModel:
        return dynamics_for(self, self.hidden, self.dynamics_hidden)

    def due(self, update: int) -> dict[str, bool]:
        return {"warming_up": update <= self.warmup_steps}

    def update(self, batch: Transitions, *, warming_up: bool = False) -> None:
        fit_dynamics(self, self.dynamics, self.dynamics_optimizer, batch, warming_up=warming_up)

    def dataset_stream(self, rows: LoggedRows, held_out: LoggedRows) -> DatasetStream:
        return super().dataset_stream(rows.without_terminals(), held_out.without_terminals())
