"""The base of every algorithm: what it learns with, what it defines, and Lightning's hooks, which delegate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from lightning_rl.acting.policy import Policy
from lightning_rl.data.batches import Cycle, Round, Rows, Transitions, extended, split
from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.collection.recorders import ClippedRewards, RunningReturn
from lightning_rl.data.collection.turns import TurnCollector
from lightning_rl.data.columns import ColumnSpec, batched
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.model.model import Model
from lightning_rl.model.rebuilding import rebuild
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from lightning_rl.runs.metrics import Metrics
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.training.evaluator import Evaluator
from lightning_rl.training.games import training_opponents
from lightning_rl.training.lightning_internals import adapt_trainer
from lightning_rl.training.own_checkpoints import own_checkpoint
from lightning_rl.training.provenance import Provenance
from lightning_rl.training.run import Run, set_up
from lightning_rl.training.teams import TeamsRun
from lightning_rl.training.trainer_setup import callbacks_for, data_of
from lightning_rl.training.updater import Loss, Updater
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.paths import as_path


class Agent(Model):
    """Subclass `OffPolicyAgent`, `OnPolicyAgent` or `OfflineAgent`, which say where the batches come from."""

    data_kind: ClassVar[type[RunData]] = EnvData
    runs_on_several_devices: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.run: Run = None  # type: ignore[assignment]  # made by `setup`, before any callback needs it
        self.ranks, self.updater = Ranks(), Updater(self)
        self.provenance = Provenance(self)
        self._batch_columns: list[str] = []

    # What an algorithm learns with.

    def due(self, update: int) -> dict[str, bool]:
        """The flags for update number 1, 2, ..., for steps that do not happen every time."""
        return {}

    def optimize(self, batch: Any, **flags: bool) -> None:
        """Run `update` on a named tuple of tensors, compiled if that is on."""
        self.through_parts("wrap_optimize", self._optimize)(batch, **flags)

    def _optimize(self, batch: Any, **flags: bool) -> None:
        progress = self.progress
        progress.updates += 1
        self.updater.run(batch, self.due(progress.updates) | flags)

    def minimize(self, loss: Loss, optimizer: torch.optim.Optimizer, *, name: str) -> None:
        """One gradient step on this optimiser's parameters alone. The loss is logged as `loss/<name>`.

        For an optimiser that works out the loss several times, as LBFGS does, `loss` is a function that returns it.
        """
        self.updater.descend(loss, optimizer, f"loss/{name}")

    def prioritized_mean(self, batch: Any, losses: Tensor, errors: Tensor) -> Tensor:
        """The mean of a value loss over its last dimension, the rows.

        With `prioritized`, rows are weighted, and the largest of each row's TD `errors` becomes its priority.
        """
        return losses.mean(dim=-1)

    def track(self, tag: str, value: Tensor | float) -> None:
        """Log the running mean of a number, without reading it back from the device."""
        self.updater.track(tag, value)

    def average(self, value: Tensor) -> Tensor:
        """The mean over devices. A value that decides what happens next must pass through here."""
        return self.ranks.mean([value])[0]

    def coin(self) -> bool:
        """A fair coin that falls the same way on every device."""
        return self.ranks.gather(bool(torch.rand(()) < 0.5))[0]

    @property
    def progress(self) -> Progress:
        """Steps, updates, episodes and evaluations so far."""
        return self.provenance.progress

    @property
    def metrics(self) -> Metrics:
        return self.updater.metrics

    # What a family of algorithms, or a feature, defines.

    def follow_envs(self, envs: int) -> None:
        """Call `choose_settings` for so many envs on each device. Those at `auto` are as for one env by now."""

    def make_stream(self, data: Any) -> Stream:
        raise NotImplementedError

    def make_columns(self, data: EnvData) -> list[ColumnSpec]:
        """The columns that it adds to the usual ones. Extend `super()`'s list: recorders run in its order."""
        clipped = ColumnSpec("reward", ClippedRewards(), reach="round")
        running = ColumnSpec("running_return", self.make_running_return(data.training_envs.rows), reach="round")
        is_scaled_by_it = self.reward_scaler is not None and running.name in self.reward_scaler.columns
        return [clipped] * data.clips_rewards + [running] * is_scaled_by_it

    def make_running_return(self, envs: int) -> RunningReturn:
        return RunningReturn(envs, self.gamma)

    def extra_columns(self) -> tuple[str, ...]:
        """Collected columns that batches hold too, as fields after their usual ones."""
        return ()

    def rounds_per_cycle(self, stream: Stream) -> int:
        return 1

    def learn_round(self, round: Round) -> None:
        """By default, one update on each minibatch that the stream drew."""
        for batch in self.batches(round):
            self.optimize(batch)

    def held_out_losses(self) -> dict[str, float]:
        return {}

    def default_callbacks(self) -> list[Callback]:
        """Diagnostics that every run of this algorithm gets."""
        return []

    # From envs to batches.

    def make_collector(self, data: EnvData) -> Collector:
        if data.clips_rewards and getattr(self, "recurrent_reward", False):
            raise InputError("recurrent_reward would read whole rewards in play. Clip with the wrapper ClipReward.")
        specs = self.make_columns(data) + [spec for part in self.active_parts for spec in part.columns(data)]
        self._batch_columns = batched(specs)
        memory_size = self.collecting_policy().memory.shape[1]
        collector = data.make_collector(self.observations, self.actions, specs, self.gamma, memory_size)
        if isinstance(collector, TurnCollector):
            collector.opponents = training_opponents(self, data)
        collector.on_first_observation = self.provenance.centre_on_first
        return collector

    def collecting_policy(self) -> Policy:
        """A new one, after `make_columns`."""
        return self._policy(explore=True, seed=None)

    def with_extra_columns(self, batch: Any, rows: Rows) -> Any:
        names = (*self.extra_columns(), *self._batch_columns)
        return extended(batch, {name: rows[name].to(self.device) for name in names})

    def batches(self, round: Round) -> Iterator[Transitions]:
        return self.through_parts("wrap_batches", self._batches)(round)

    def _batches(self, round: Round) -> Iterator[Transitions]:
        for block in round.blocks:
            yield from split(self.with_extra_columns(self.transitions(block), block), round.batch_size)

    # Saving and loading.

    def save(self, path: str | Path) -> None:
        """Write the settings and weights to a file that `load` opens. Resuming a run needs its `last.ckpt` instead."""
        self.provenance.save(path)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, map_location: Any = None, **settings: Any) -> Self:  # type: ignore[override]
        """The saved agent, of its own class, on the CPU unless `map_location` says otherwise."""
        for lightning_option in ("hparams_file", "strict", "weights_only"):
            settings.pop(lightning_option, None)
        agent = cls.from_checkpoint(read_checkpoint(checkpoint_path), **settings)
        agent.provenance.came_from(checkpoint_path)
        return agent.to(map_location or "cpu")

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any], **settings: Any) -> Self:
        agent = rebuild(checkpoint[SECTION], cls, **settings)
        agent.provenance.load(checkpoint)
        return agent

    def init_from(self, path: str | Path) -> Self:
        """Start the next `fit` from a checkpoint's weights, with this agent's settings and a new run."""
        self.provenance.initial_weights = as_path(path)
        return self

    # Starting a run, and judging it.

    def size_for(self, data: RunData) -> None:
        """Choose the settings that are at `auto`, for a new run."""
        self.choose_settings(**self.default_settings())
        if (envs := getattr(data, "num_envs", 1)) > 1:
            self.follow_envs(envs)

    def prepare(self, data: RunData) -> Stream:
        """Build the networks if need be, and the stream. Whatever is wrong with the inputs shows here."""
        return self.provenance.fit_to_learn(data)

    def make_run(self, *args: Any, **kwargs: Any) -> Run:
        return (TeamsRun if self.team_agents else Run)(self, *args, **kwargs)

    @property
    def evaluator(self) -> Evaluator:
        return Evaluator(self, self.progress, self.ranks)

    # Lightning's hooks.

    @Model.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Trainer | None) -> None:
        Model.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        if isinstance(trainer, Trainer):
            adapt_trainer(trainer, own_checkpoint)

    def configure_callbacks(self) -> list[Callback]:
        return callbacks_for(self.trainer, self)

    def setup(self, stage: str) -> None:
        set_up(self, fitting=stage == "fit")

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.team_name is None:  # a team's weights come with the whole agent's
            self.provenance.take_weights(checkpoint)

    def on_fit_start(self) -> None:
        self.run.take_optimizers()

    def on_train_start(self) -> None:
        self.run.begin()

    def training_step(self, cycle: Cycle, batch_idx: int) -> None:
        self.run.learn_cycle(cycle)

    def validation_step(self, batch: int, batch_idx: int) -> dict[str, float]:
        return {} if self.trainer.sanity_checking else self.evaluator.validate(data_of(self), self.held_out_losses)

    def test_step(self, batch: int, batch_idx: int) -> None:
        self.log_dict(self.evaluator.test(data_of(self)), batch_size=1, sync_dist=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[SECTION] = self.provenance.section(tables=True)
        if "optimizer_states" in checkpoint and self.run is not None:
            checkpoint[SECTION]["run"] = self.run.state()

    def teardown(self, stage: str) -> None:
        if stage == "fit":
            self.run.end()


def load(path: str | Path, **settings: Any) -> Agent:
    """The agent in a checkpoint file, or the best one of a run folder, on the CPU. It needs no env or dataset.

    A class of your own must be imported already. Keyword arguments replace saved settings.
    """
    return Agent.load_from_checkpoint(path, **settings)
