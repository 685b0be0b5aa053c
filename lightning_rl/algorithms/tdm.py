"""The T-symmetry enforced dynamics model of TSRL (Cheng et al., 2023), and training it on its own."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from lightning_rl.agent.offline import OfflineAgent
from lightning_rl.data.batches import Transitions
from lightning_rl.data.streams.dataset import DatasetStream, LoggedRows
from lightning_rl.model.optimizers import Optimizer
from lightning_rl.networks.mlp import MLP, pushed_through
from lightning_rl.utils.settings import Count, CountOrZero, Widths

WEIGHTS = {
    "reconstruction": 1.0,
    "latent_forward": 0.1,
    "latent_reverse": 0.1,
    "decoded_forward": 1.0,
    "decoded_reverse": 1.0,
    "cycle": 0.1,
    "antisymmetry": 0.1,
    "l1": 1e-5,
}


def with_tangent(network: MLP, point: Tensor, tangent: Tensor) -> tuple[Tensor, Tensor]:
    """A network's output, and its Jacobian there times `tangent`, without building the Jacobian."""
    for layer in network:
        point, tangent = pushed_through(layer, point, tangent)
    return point, tangent


def squared_norm(error: Tensor) -> Tensor:
    return error.square().sum(dim=-1).mean()


class DynamicsModel(nn.Module):
    """A latent space in which forward dynamics f and reverse dynamics g undo each other."""

    def __init__(
        self,
        states: int,
        actions: int,
        hidden: Sequence[int],
        dynamics_hidden: Sequence[int],
        mlp: Callable[..., MLP] = MLP,
    ) -> None:
        super().__init__()
        self.sizes = [states, actions]
        self.encoder = mlp(states + actions, hidden, states + actions)
        self.state_decoder, self.action_decoder = mlp(states, hidden[::-1], states), mlp(actions, hidden[::-1], actions)
        self.ahead, self.behind = (mlp(states + actions, dynamics_hidden, states) for _ in range(2))

    def encode(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """φ(s, a) = (z_s, z_a)."""
        return self.encoder(torch.cat([state, action], dim=-1)).split(self.sizes, dim=-1)

    def round_trip(self, latent_state: Tensor, latent_action: Tensor) -> tuple[Tensor, Tensor]:
        """f(z_s, z_a), and g from where that leads."""
        forward = self.ahead(torch.cat([latent_state, latent_action], dim=-1))
        return forward, self.behind(torch.cat([latent_state + forward, latent_action], dim=-1))

    def asymmetry(self, latent_state: Tensor, latent_action: Tensor) -> Tensor:
        """e: how far a step forward and back ends from its start, for each row."""
        forward, back = self.round_trip(latent_state, latent_action)
        return (forward + back).square().sum(dim=-1)

    def terms(self, batch: Transitions) -> dict[str, Tensor]:
        """Nothing is detached: gradients pass through each Jacobian product, to its weights and its tangent."""
        states, change = self.sizes[0], batch.next_obs - batch.obs
        tangent = torch.cat([change, torch.zeros_like(batch.action)], dim=-1)
        latent, latent_change = with_tangent(self.encoder, torch.cat([batch.obs, batch.action], dim=-1), tangent)
        next_latent, latent_undoing = with_tangent(
            self.encoder, torch.cat([batch.next_obs, batch.action], dim=-1), -tangent
        )
        (latent_state, latent_action), next_latent_state = latent.split(self.sizes, dim=-1), next_latent[:, :states]
        (forward, back), reverse = self.round_trip(latent_state, latent_action), self.behind(next_latent)
        state, decoded_forward = with_tangent(self.state_decoder, latent_state, forward)
        _, decoded_reverse = with_tangent(self.state_decoder, next_latent_state, reverse)
        return {
            "reconstruction": squared_norm(state - batch.obs)
            + squared_norm(self.action_decoder(latent_action) - batch.action),
            "latent_forward": squared_norm(latent_change[:, :states] - forward),
            "latent_reverse": squared_norm(latent_undoing[:, :states] - reverse),
            "decoded_forward": squared_norm(decoded_forward - change),
            "decoded_reverse": squared_norm(decoded_reverse + change),
            "cycle": squared_norm(next_latent_state + back - latent_state),
            "antisymmetry": squared_norm(forward + reverse),
            "l1": torch.stack(
                [each.abs().sum() for each in (*self.ahead.parameters(), *self.behind.parameters())]
            ).sum(),
        }


def dynamics_for(agent: OfflineAgent, hidden: Sequence[int], dynamics_hidden: Sequence[int]) -> DynamicsModel:
    def mlp(inputs: int, widths: Sequence[int], outputs: int) -> MLP:
        return agent.make_mlp(inputs, outputs, hidden=widths)

    return DynamicsModel(agent.preprocessor.size, agent.actions.size, hidden, dynamics_hidden, mlp)


def total_loss(terms: dict[str, Tensor], *, warming_up: bool) -> Tensor:
    """The latent terms wait until the encoder has learned something to differentiate."""
    return torch.stack(
        [WEIGHTS[name] * term for name, term in terms.items() if not (warming_up and name.startswith("latent"))]
    ).sum()


def fit_dynamics(
    agent: OfflineAgent, model: DynamicsModel, optimizer: Optimizer, batch: Transitions, *, warming_up: bool
) -> None:
    """One update of the model, for TDM alone and for TSRL's first stage."""
    terms = model.terms(batch)
    for name, term in terms.items():
        agent.track(f"tdm/{name}", term)
    agent.minimize(total_loss(terms, warming_up=warming_up), optimizer, name="tdm")


class TDM(OfflineAgent):
    """Trains the dynamics model alone, for several TSRL runs to share."""

    action_spaces = ("Box",)
    needs_action_bounds = True
    takes_images = has_policy = False
    dropped_settings = ("gamma", "normalize_reward", "scaled_reward_clip", "encoder", "extractor", "critic_hidden")
    normalize_reward = False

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
        """A `DynamicsModel`, from this module."""
        return dynamics_for(self, self.hidden, self.dynamics_hidden)

    def due(self, update: int) -> dict[str, bool]:
        return {"warming_up": update <= self.warmup_steps}

    def update(self, batch: Transitions, *, warming_up: bool = False) -> None:
        fit_dynamics(self, self.dynamics, self.dynamics_optimizer, batch, warming_up=warming_up)

    def dataset_stream(self, rows: LoggedRows, held_out: LoggedRows) -> DatasetStream:
        return super().dataset_stream(rows.without_terminals(), held_out.without_terminals())
