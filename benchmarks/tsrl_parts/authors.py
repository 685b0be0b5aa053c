"""The places where TSRL departs from its authors' code, turned back."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor, nn

from lightning_rl import TSRL
from lightning_rl.data.batches import Transitions
from lightning_rl.data.streams.dataset import LoggedRows


def log_with_jumps(file: Path) -> dict[str, Any]:
    """Without terminal rows or episode ends, so that each row's successor is whichever row follows."""
    with h5py.File(file) as log:
        kept = ~log["terminals"][:]
        arrays = {name: log[name][:][kept] for name in ("observations", "actions", "rewards")}
    return arrays | {"timeouts": np.zeros(kept.sum(), dtype=bool)}


class LastingDropout(nn.Dropout):
    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.dropout(features, self.p, training=True)


class AuthorsTSRL(TSRL):
    lasting_dropout: bool = False
    """Dropout stays on in evaluation and in the target actor."""
    batch_augmentation: bool = False
    """One perturbation for the minibatch, centred on the mean latent state, and one test for all of its rows."""

    def make_actor(self) -> nn.Module:
        actor = super().make_actor()
        for index, layer in enumerate(actor[1]):
            if self.lasting_dropout and isinstance(layer, nn.Dropout):
                actor[1][index] = LastingDropout(layer.p)
        return actor

    @torch.no_grad()
    def calibrate(self, rows: LoggedRows) -> None:
        super().calibrate(rows)
        batch = self.transitions(rows.gather(np.arange(len(rows))))
        state, action = self.dynamics.encode(batch.obs, batch.action)
        next_state, _ = self.dynamics.encode(batch.next_obs, batch.action)
        errors = (next_state + self.dynamics.round_trip(state, action)[1] - state).square().mean(dim=-1)
        self.latent_mean = state.mean(dim=0)
        self.batch_limit = ((errors - errors.min()) / (errors.max() - errors.min())).quantile(self.augment_quantile)

    def actor_loss(self, batch: Transitions) -> Tensor:
        self.batch = batch  # the authors' test needs the logged successors
        return super().actor_loss(batch)

    def augmented_value_loss(self, latent_state: Tensor, latent_action: Tensor) -> Tensor:
        if not self.batch_augmentation:
            return super().augmented_value_loss(latent_state, latent_action)
        shift = self.latent_mean + self.perturbation(self.latent_mean)
        states = [latent_state]
        if self.batch_passes(latent_state, latent_action, shift):
            states.append(latent_state + shift)
        return self.value_loss(torch.cat([self.critics(state, latent_action).amin(dim=0) for state in states]))

    @torch.no_grad()
    def batch_passes(self, state: Tensor, action: Tensor, shift: Tensor) -> bool:
        model = self.dynamics
        next_state, _ = model.encode(self.batch.next_obs, self.batch.action)
        shifted, plain = (model.ahead(torch.cat([each, action], dim=-1)) for each in (state + shift, state))
        back = model.behind(torch.cat([next_state + shift + shifted - plain, action], dim=-1))
        return bool((next_state + back - state).square().mean() <= self.batch_limit)
