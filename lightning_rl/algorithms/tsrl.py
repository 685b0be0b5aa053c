"""T-symmetry regularised offline RL (Cheng et al., 2023)."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from lightning_rl.algorithms.td3bc import TD3BC
from lightning_rl.algorithms.tdm import DynamicsModel, dynamics_for, fit_dynamics
from lightning_rl.data.batches import Round, Transitions
from lightning_rl.data.streams.dataset import DatasetStream, LoggedRows
from lightning_rl.functional.objectives import squared_error, tethered
from lightning_rl.networks.encoders import Encoder
from lightning_rl.networks.mlp import Critics
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Count, CountOrZero, NonNegative, Schedule, Share, Widths


class TSRL(TD3BC):
    """Fits a dynamics model, freezes it, and runs TD3+BC with critics and constraints in the model's latents."""

    takes_images = takes_privileged = False  # its critics read latents of what the policy sees
    dropped_settings = ("encoder",)
    former_defaults: ClassVar[dict[str, Any]] = {"hidden": [128, 128], "dropout": 0.1}

    dropout: Annotated[Share, Field(lt=1)] = 0.0
    """In the actor, during its own updates only."""
    action_weight: NonNegative = 100.0
    """Weight of the constraint that keeps latent actions near the logged ones."""
    symmetry_weight: NonNegative = 100.0
    """Weight of the T-symmetry constraint."""
    symmetry_form: Literal["cycle", "asymmetry"] = "cycle"
    """`cycle` steps back from the logged successor, as the authors' code does; `asymmetry` from the predicted one."""
    augment: bool = True
    """Also value perturbed latent states that pass the symmetry test."""
    augment_quantile: Share = 0.7
    """ρ: a perturbed row passes if it is more symmetric than this quantile of the dataset's rows."""
    drop_terminals: bool = False
    """Leave terminal rows out, as the authors' code does. The critics then never see an episode end."""
    tdm: Path | None = None
    """A trained TDM's checkpoint or run folder. It replaces the first stage, and the other `tdm_` settings."""
    tdm_steps: Count = 5000
    """Updates in the first stage. They do not count against the budget."""
    tdm_warmup_steps: CountOrZero = 500
    """Those among them before the latent terms count."""
    tdm_hidden: Widths = (128, 64)
    """Widths of the model's encoder. The decoders mirror them."""
    tdm_dynamics_hidden: Widths = (128, 128)
    """Widths of its forward and reverse dynamics."""
    tdm_batch_size: Count = 256
    """Transitions in each of its updates."""
    tdm_lr: Schedule = 1e-3
    """Its learning rate. A schedule runs over the first stage."""

    def build(self) -> None:
        super().build()  # latents are as wide as states and actions, so TD3's critics fit them
        if self.tdm is None:
            self.dynamics = self.make_dynamics()
            self.dynamics_optimizer = self.adam(self.dynamics, lr="tdm_lr")
        else:
            trained = self.pretrained("TDM", self.tdm)
            if (trained.observations.space.shape, trained.actions.space) != (
                self.observations.space.shape,
                self.actions.space,
            ):
                raise InputError(
                    f"The TDM in {self.tdm} was trained on {trained.observations.space} and {trained.actions.space}, "
                    f"but this run has {self.observations.space} and {self.actions.space}."
                )
            if (keys := trained.observations.privileged) != self.observations.privileged:
                raise InputError(
                    f"The TDM in {self.tdm} was trained with privileged={list(keys)}. Give this run that too."
                )
            self.dynamics, self.preprocessor = trained.dynamics.requires_grad_(False), trained.preprocessor
            self.read_inputs_as(replace(trained.input_form, seen=self.input_form.seen))
        self.register_buffer("latent_std", torch.zeros(self.preprocessor.size))
        self.register_buffer("asymmetry_limit", torch.tensor(0.0))

    def make_actor(self) -> nn.Module:
        return self.make_network(self.actions.size, dropout=self.dropout).append(nn.Tanh())

    def make_critics(self) -> Critics:
        """They read latents, which an extractor cannot."""
        encoder = None if self.extractor is None else Encoder(self.preprocessor.size)
        return self.make_q_networks(self.critic_count, encoder)

    def make_dynamics(self) -> DynamicsModel:
        return dynamics_for(self, self.tdm_hidden, self.tdm_dynamics_hidden)

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        action = self.act(obs, explore=False)
        return {"value": self.critics(*self.dynamics.encode(obs, action)).amin(dim=0), "action_mean": action}

    @torch.no_grad()
    def calibrate(self, rows: LoggedRows) -> None:
        """Measure the dataset's latents once, for the augmentation."""
        latents = [self.dynamics.encode(batch.obs, batch.action) for batch in map(self.transitions, rows.blocks())]
        self.get_buffer("latent_std").copy_(torch.cat([state for state, _ in latents]).std(dim=0, correction=0))
        asymmetry = torch.cat([self.dynamics.asymmetry(*latent) for latent in latents]).float().sort().values
        self.get_buffer("asymmetry_limit").copy_(asymmetry[round(self.augment_quantile * (len(asymmetry) - 1))])

    @torch.no_grad()
    def td_target(self, batch: Transitions) -> Tensor:
        next_q = self.target_critics(*self.dynamics.encode(batch.next_obs, self.next_action(batch.next_obs)))
        return batch.reward + batch.discount * next_q.amin(dim=0)

    def perturbation(self, latent_state: Tensor) -> Tensor:
        return 0.01 * self.get_buffer("latent_std") * torch.randn_like(latent_state)

    @torch.no_grad()
    def accepts(self, latent_state: Tensor, latent_action: Tensor) -> Tensor:
        return self.dynamics.asymmetry(latent_state, latent_action) <= self.get_buffer("asymmetry_limit")

    def augmented_value_loss(self, latent_state: Tensor, latent_action: Tensor) -> Tensor:
        q = self.critics(latent_state, latent_action).amin(dim=0)
        if self.augment:
            perturbed = latent_state + self.perturbation(latent_state)
            accepted = self.accepts(perturbed, latent_action)
            self.track("tsrl/accepted", accepted.float().mean())
            # A rejected row counts as zero, which drops out of both the mean and λ.
            q = torch.cat([q, accepted * self.critics(perturbed, latent_action).amin(dim=0)])
        return self.value_loss(q)

    def symmetry_constraint(self, batch: Transitions, latent_state: Tensor, latent_action: Tensor) -> Tensor:
        forward, back = self.dynamics.round_trip(latent_state, latent_action)
        if self.symmetry_form == "asymmetry":
            return squared_error(forward, -back)
        with torch.set_grad_enabled(self.max_leeway is None):  # no logged action would hold this one
            next_latent_state, _ = self.dynamics.encode(batch.next_obs, self.actor(batch.next_obs))
        goes_on = batch.discount[:, None] >= self.gamma / 2  # a terminal row has no true successor
        return (goes_on * (next_latent_state + back - latent_state).square()).mean()

    def actor_loss(self, batch: Transitions) -> Tensor:
        """The model is frozen, but gradients flow through it to the actor."""
        with torch.no_grad():
            _, logged_action = self.dynamics.encode(batch.obs, batch.action)
        action = tethered(self.actor(batch.obs), batch.action, self.action_weight, self.max_leeway)
        latent_state, latent_action = self.dynamics.encode(batch.obs, action)
        cloning = squared_error(latent_action, logged_action)
        symmetry = self.symmetry_constraint(batch, latent_state, latent_action)
        self.track("loss/cloning", cloning)
        self.track("loss/symmetry", symmetry)
        value = self.augmented_value_loss(latent_state, latent_action)
        return value + self.action_weight * cloning + self.symmetry_weight * symmetry

    def critic_loss(self, batch: Transitions) -> Tensor:
        with torch.no_grad():
            latent_state, latent_action = self.dynamics.encode(batch.obs, batch.action)
        return super().critic_loss(batch._replace(obs=latent_state, action=latent_action))

    def update(
        self, batch: Transitions, *, actor_due: bool = True, first_stage: bool = False, warming_up: bool = False
    ) -> None:
        if first_stage:
            fit_dynamics(self, self.dynamics, self.dynamics_optimizer, batch, warming_up=warming_up)
        else:
            super().update(batch, actor_due=actor_due)

    @property
    def first_stage_updates(self) -> int:
        return self.tdm_steps if self.tdm is None else 0

    def pretraining_schedules(self) -> dict[str, int]:
        return {"tdm_lr": self.tdm_steps}

    def due(self, update: int) -> dict[str, bool]:
        if update <= self.first_stage_updates:
            return {"first_stage": True, "warming_up": update <= self.tdm_warmup_steps}
        return super().due(update - self.first_stage_updates)

    def held_out_flags(self) -> dict[str, bool]:
        return {"first_stage": not self.progress.steps}

    def learn_round(self, round: Round) -> None:
        if self.progress.steps and self.progress.updates == self.first_stage_updates:
            assert isinstance(self.run.stream, DatasetStream)
            self.calibrate(self.run.stream.rows)
        super().learn_round(round)

    def dataset_stream(self, rows: LoggedRows, held_out: LoggedRows) -> DatasetStream:
        first_stage = (rows.without_terminals(), self.tdm_steps, self.tdm_batch_size) if self.tdm is None else None
        return DatasetStream(
            rows.without_terminals() if self.drop_terminals else rows,
            held_out,
            self.batch_size,
            self.make_pipeline(),
            first_stage,
        )
