"""ReBRAC (Tarasov et al., 2023)."""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from lightning_rl.algorithms.td3bc import TD3BC
from lightning_rl.data.batches import Transitions
from lightning_rl.data.replay.pipeline import Pipeline, Source
from lightning_rl.data.replay.return_weights import ReturnWeighted
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.dataset import NEXT_ACTION_COLUMNS
from lightning_rl.functional.objectives import tethered
from lightning_rl.model.optimizers import decay
from lightning_rl.networks.mlp import Critics
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import NonNegative, Positive, Share

WEIGHTED, UNIFORM = slice(0, None, 2), slice(1, None, 2)


class HalfWeighted(ReturnWeighted):
    """Rows drawn by return, which the actor copies, alternate with uniform ones, which the critics must know too."""

    def choose(self, source: Source, batches: int, size: int, random: np.random.Generator) -> np.ndarray:
        positions = super().choose(source, batches, size, random)
        positions[UNIFORM] = random.integers(len(source), size=len(positions) // 2)
        return positions


def initialize(weights: list[Tensor], biases: list[Tensor], output_bound: float) -> None:
    for bias in biases[:-1]:
        nn.init.constant_(bias, 0.1)
    for output in (weights[-1], biases[-1]):
        nn.init.uniform_(output, -output_bound, output_bound)


class ReBRAC(TD3BC):
    """TD3+BC with normalised critics, whose targets are also penalised for leaving the logged actions."""

    dropped_settings = ("alpha",)
    alpha = 1.0  # `actor_penalty` sets the balance
    critic_norm = True
    former_defaults: ClassVar[dict[str, Any]] = {"hidden": [256, 256, 256], "lr": 1e-3}

    actor_penalty: NonNegative = 0.1
    """β_a: weight of the actor's squared distance from the logged action, against the normalised value."""
    critic_penalty: NonNegative = 0.01
    """β_c: weight of the target action's squared distance from the logged next action, in the critics' units."""
    dropout: Annotated[Share, Field(lt=1)] = 0.0
    """In the actor, during its own updates only."""
    actor_weight_decay: NonNegative = 0.0
    """As in AdamW: each of the actor's updates shrinks its weights by this times the learning rate."""
    reward_size: Positive = 1.0
    """The root mean square that `normalize_reward` gives the rewards. Critics reach small values in fewer updates."""
    uniform_critic_rows: bool = False
    """With `return_temperature`, draw half of each minibatch uniformly, and show those rows only to the critics."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reward_size != 1 and not self.normalize_reward:
            raise InputError("reward_size has no effect without normalize_reward. Set that to true.")
        if self.splits_batches and self.batch_size % 2:
            raise InputError(f"uniform_critic_rows needs an even batch_size, not {self.batch_size}.")

    @property
    def splits_batches(self) -> bool:
        return self.uniform_critic_rows and self.return_temperature is not None

    def make_pipeline(self) -> Pipeline:
        if self.uniform_critic_rows and self.return_temperature is not None:
            return Pipeline(HalfWeighted(self.return_temperature))
        return super().make_pipeline()

    def make_actor(self) -> nn.Module:
        actor = self.make_network(self.actions.size, dropout=self.dropout)
        layers = [layer for layer in actor[-1].modules() if isinstance(layer, nn.Linear)]
        initialize([layer.weight for layer in layers], [layer.bias for layer in layers], 1e-3)
        return actor.append(nn.Tanh())

    def make_critics(self) -> Critics:
        critics = super().make_critics()
        initialize(list(critics.weights), list(critics.biases), 3e-3)
        return critics

    def make_stream(self, data: RunData) -> Stream:
        stream = super().make_stream(data)
        if self.reward_scaler is not None:
            self.reward_scaler.scale.mul_(self.reward_size)
        return stream

    def extra_columns(self) -> tuple[str, ...]:
        return (*super().extra_columns(), *(NEXT_ACTION_COLUMNS if self.critic_penalty else ()))

    @torch.no_grad()
    def td_target(self, batch: Any) -> Tensor:
        """y = r + discount · (min_i Q'_i(s', ã) − β_c‖ã − a'‖²), with no penalty where the log has no a'."""
        action = self.next_action(batch.next_obs)
        value = self.target_critics(batch.next_obs, action).amin(dim=0)
        if self.critic_penalty:
            distance = (action - batch.next_action).square().sum(dim=-1)
            value = value - self.critic_penalty * batch.has_next_action * distance
        return batch.reward + batch.discount * value

    def actor_loss(self, batch: Transitions) -> Tensor:
        obs, logged = batch.obs, batch.action
        if self.splits_batches:
            obs, logged = obs[WEIGHTED], logged[WEIGHTED]
        action = tethered(self.actor(obs), logged, self.actor_penalty * self.actions.size, self.max_leeway)
        cloning = (action - logged).square().sum(dim=-1).mean()
        self.track("loss/cloning", cloning)
        return self.value_loss(self.critics(obs, action).amin(dim=0)) + self.actor_penalty * cloning

    def update(self, batch: Transitions, *, actor_due: bool = True) -> None:
        super().update(batch, actor_due=actor_due)
        if actor_due and self.actor_weight_decay:
            decay(self.actor, self.actor_weight_decay * self.current("lr"))
