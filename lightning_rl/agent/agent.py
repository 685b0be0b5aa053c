"""The base of every algorithm: starts, steps, saves and resumes a run under Lightning's Trainer."""

import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import lightning
import torch
from gymnasium.spaces import Discrete
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor

from lightning_rl.acting.player import PlayPlan
from lightning_rl.acting.policy import numbers_of
from lightning_rl.callbacks.defaults import missing_callbacks
from lightning_rl.callbacks.loggers import log_settings
from lightning_rl.data.batches import Cycle, Round, Rows, Transitions, extended, split
from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.collection.recorders import ClippedRewards, RunningReturn
from lightning_rl.data.columns import ColumnSpec, batched
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.origin import Origin
from lightning_rl.data.replay.samplers import Sampler
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.model.input_form import InputForm, origin_near
from lightning_rl.model.model import Model
from lightning_rl.model.rebuilding import fitted_weights, rebuild, without_targets
from lightning_rl.model.variants import warn_of_unused_overrides
from lightning_rl.model.warm_start_record import WarmStartRecord
from lightning_rl.runs.checkpoint import (
    SECTION,
    SafeCheckpointIO,
    announce_checkpoint,
    find_checkpoint,
    is_untrained,
    read_checkpoint,
    write_checkpoint,
)
from lightning_rl.runs.formats import FORMAT_VERSION
from lightning_rl.runs.metrics import Metrics
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.random_state import choose_seed, isolated, seed_globals
from lightning_rl.runs.ranks import Ranks
from lightning_rl.runs.resuming import (
    changes_to_keep,
    former_defaults_to_keep,
    require_resumable,
    require_same_algorithm,
)
from lightning_rl.runs.steps import Step
from lightning_rl.runs.tables import recall_episodes
from lightning_rl.spaces.actions import Choices
from lightning_rl.spaces.description import rebuild_space
from lightning_rl.training import lightning_internals
from lightning_rl.training.apple_gpu import keep_small_networks_on_cpu
from lightning_rl.training.compatibility import require_supported_trainer
from lightning_rl.training.evaluator import Evaluator
from lightning_rl.training.own_checkpoints import own_checkpoint
from lightning_rl.training.run import Run
from lightning_rl.training.starting import (
    adopt_settings,
    announcement,
    obeying_masks,
    restore_warm_start,
    start_from_weights,
)
from lightning_rl.training.trainer_setup import TrainerSetup, give_writers
from lightning_rl.training.updater import Loss, Updater
from lightning_rl.utils.arrays import Array
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log
from lightning_rl.utils.paths import as_path
from lightning_rl.utils.plain_values import plain


class Agent(Model):
    """Subclass `OffPolicyAgent`, `OnPolicyAgent` or `OfflineAgent`, which say where the batches come from."""

    data_kind: ClassVar[type[RunData]] = EnvData
    runs_on_several_devices: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.run: Run = None  # type: ignore[assignment]  # made by `setup`, before any callback needs it
        self.ranks, self.updater = Ranks(), Updater(self)
        self._progress = Progress()
        self._is_trained = False
        self._batch_columns: list[str] = []
        self._began_untrained = True  # also where it began with a checkpoint that was
        self.loaded_from: Path | None = None  # the checkpoint
        self._initial_weights: Path | None = None
        self._run_owner: object = None
        self._weights_left_run = False
        self._loaded_data: dict[str, Any] | None = None  # what a loaded agent was trained on
        self.run_origin: Origin | None = None  # of the checkpoint that it plays or resumes

    # What an algorithm learns with.

    def due(self, update: int) -> dict[str, bool]:
        """The flags for update number 1, 2, ..., for steps that do not happen every time."""
        return {}

    def optimize(self, batch: Any, **flags: bool) -> None:
        """Run `update` on a named tuple of tensors, compiled if that is on."""
        self.through_parts("wrap_optimize", self._optimize)(batch, **flags)

    def _optimize(self, batch: Any, **flags: bool) -> None:
        self._progress.updates += 1
        self.updater.run(batch, self.due(self._progress.updates) | flags)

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
        return self._progress

    @property
    def is_untrained(self) -> bool:
        """Whether no run has updated its policy yet."""
        return self._began_untrained and self.progress.updates <= self.progress.pretraining_updates

    @property
    def metrics(self) -> Metrics:
        return self.updater.metrics

    def moving_settings(self) -> dict[str, float]:
        """The present values of the settings that follow a schedule in this stage of the run, or were changed."""
        schedules, pretraining = self.schedules, not self.progress.steps
        names = [name for name in schedules.moving if (name in schedules.pretraining) == pretraining]
        changed = self.setting_changes.originals.keys() - schedules.moving.keys()
        values = {name: schedules.values.get(name, vars(self)[name]) for name in (*names, *sorted(changed))}
        return {name: float(value) for name, value in values.items() if isinstance(value, int | float)}

    def multiples_passed(self, steps: int) -> int:
        """How many multiples of `steps` env steps the run reached in this round."""
        now = self.progress.steps
        return now // steps - (now - self.run.stream.round_steps * self.ranks.count) // steps

    # What a family of algorithms, or a feature, defines.

    def make_stream(self, data: Any) -> Stream:
        raise NotImplementedError

    def make_sampler(self) -> Sampler:
        return Sampler()

    def make_columns(self, data: EnvData) -> list[ColumnSpec]:
        """The columns that it adds to the usual ones. Extend `super()`'s list: recorders run in its order."""
        clipped = ColumnSpec("reward", ClippedRewards(), reach="round")
        running = ColumnSpec("running_return", self.make_running_return(data.training_envs.rows), reach="round")
        return [clipped] * data.clips_rewards + [running] * self.normalize_reward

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
        envs, specs = data.training_envs.providing(self.extra_columns()), self.make_columns(data)
        self._batch_columns = batched(specs)
        collector = Collector(
            envs, self.observations, self.actions, gamma=self.gamma, memory_size=self.memory_size, specs=specs
        )
        collector.on_first_observation = self._centre_on_first
        return collector

    def _centre_on_first(self, parts: list[Array]) -> None:
        if not self.progress.steps:  # later, replay holds rows that count from the origin
            origin = origin_near(parts, self.observations, normalized=self.preprocessor.normalizer is not None)
            self.centre_on(self.ranks.gather(origin)[0])

    def with_extra_columns(self, batch: Any, rows: Rows, noted: Iterable[str] = ()) -> Any:
        names = (*self.extra_columns(), *self._batch_columns, *noted)
        return extended(batch, {name: rows[name].to(self.device) for name in names})

    def batches(self, round: Round) -> Iterator[Transitions]:
        return self.through_parts("wrap_batches", self._batches)(round)

    def _batches(self, round: Round) -> Iterator[Transitions]:
        for block in round.blocks:
            yield from split(self.with_extra_columns(self.transitions(block), block), round.batch_size)

    # Saving and loading.

    def save(self, path: str | Path) -> None:
        """Write the settings and weights to a file that `load` opens. Resuming a run needs its `last.ckpt` instead."""
        if not self.is_built:
            raise InputError(f"This {type(self).__name__} has no networks to save yet. Fit it first.")
        if self.ranks.rank == 0:
            write_checkpoint(self.snapshot(), path, keep=True)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, map_location: Any = None, **settings: Any) -> Self:  # type: ignore[override]
        """The saved agent, of its own class, on the CPU unless `map_location` says otherwise."""
        for lightning_option in ("hparams_file", "strict", "weights_only"):
            settings.pop(lightning_option, None)
        agent = cls.from_checkpoint(read_checkpoint(checkpoint_path), **settings)
        agent.loaded_from = find_checkpoint(checkpoint_path)
        announce_checkpoint(agent.loaded_from, untrained=agent.is_untrained)
        recall_episodes(agent.loaded_from, agent.progress)
        return agent.to(map_location or "cpu")

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any], **settings: Any) -> Self:
        agent = rebuild(checkpoint[SECTION], cls, **settings)
        agent._take_weights(checkpoint)
        agent._loaded_data = plain(checkpoint[SECTION]["data"])  # an earlier release stored credentials
        agent.run_origin = Origin.of(checkpoint[SECTION])
        agent._progress = Progress.from_state(checkpoint[SECTION]["progress"])
        agent.schedules.move_to(agent.progress)
        return agent

    def init_from(self, path: str | Path) -> Self:
        """Start the next `fit` from a checkpoint's weights, with this agent's settings and a new run."""
        self._initial_weights = as_path(path)
        return self

    def snapshot(self) -> dict[str, Any]:
        """A small checkpoint of this moment, for acting and for `init_from`."""
        return {
            "pytorch-lightning_version": lightning.__version__,
            "state_dict": without_targets(self),
            SECTION: self._section(tables=False),
        }

    # Starting a run.

    def prepare(self, data: RunData) -> Stream:
        """Build the networks if need be, and the stream. Whatever is wrong with the inputs shows here."""
        if not isinstance(data, self.data_kind):
            kind = self.data_kind.__name__
            one = f"an {kind}" if kind[0] in "AEIOU" else f"a {kind}"
            raise InputError(f"{type(self).__name__} learns from {one}. On the command line: --data {kind}.")
        warn_of_unused_overrides(type(self))
        initial = None if self._initial_weights is None else read_checkpoint(self._initial_weights)
        learned = (self.input_form if initial is None else InputForm.of(initial[SECTION])).columns
        if initial is None:
            self.meet(data, starts_run=True)
        else:
            observed = rebuild_space(initial[SECTION]["observation_space"])
            data.suit(self.run_origin or Origin(observed, starts_run=True, columns=learned))
        if learned:
            data.log_like(learned)
        spaces = data.spaces()
        if initial is not None:
            self._start_from(obeying_masks(initial, spaces[0]), data)
            self._is_trained, self._began_untrained = True, is_untrained(initial)
        elif not self.is_built:
            self.build_for(*spaces)
        if spaces != (self.observations.space, self.actions.space):  # with other bounds, or with masks
            own = {SECTION: self.describe(), "state_dict": self.state_dict()}
            start_from_weights(self, obeying_masks(own, spaces[0]), spaces)
        else:
            self.fit_to_spaces(*spaces)
        if (logged := data.log_like(self.input_form.columns)) is not None:
            self.read_inputs_as(replace(self.input_form, columns=self.input_form.columns | logged.column_names))
            if not self.progress.steps:
                self.centre_on(logged.origin(self.observations))
        with self.setting_changes.building(self):
            stream = self.make_stream(data)
        data.require_used_by(stream, type(self).__name__)
        with isolated(0, torch.device("cpu")):  # making an env may draw random numbers
            data.require_usable()
        return stream

    def meet(self, data: RunData, *, starts_run: bool = False) -> None:
        """A trained agent decides what the data's settings leave open."""
        observed = self.observations.space if self.is_built else None
        data.suit(self.run_origin or Origin(observed, starts_run=starts_run, columns=self.input_form.columns))

    def _start_from(self, checkpoint: dict[str, Any], data: RunData) -> None:
        start_from_weights(self, checkpoint, data.spaces())

    @Model.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Trainer | None) -> None:
        Model.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        if isinstance(trainer, Trainer):
            lightning_internals.adapt_trainer(trainer, own_checkpoint)

    def configure_callbacks(self) -> list[Callback]:
        give_writers(self.trainer)
        diagnostics = self.default_callbacks() if self.trainer.state.fn == "fit" else []  # a test draws only if asked
        return missing_callbacks(self.trainer, [TrainerSetup(), *diagnostics])

    def setup(self, stage: str) -> None:
        trainer, data = self.trainer, self._data
        require_supported_trainer(trainer, self)
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = SafeCheckpointIO(trainer)
        self.ranks = Ranks(trainer.global_rank, trainer.world_size)
        if path := lightning_internals.checkpoint_to_load(trainer):
            self._expect(trainer.strategy.checkpoint_io.load_checkpoint(path)[SECTION], data)
        elif stage == "fit" and self._run_owner is not trainer.fit_loop:
            self.run_origin = None
        if stage == "fit":
            self._set_up_run(data)
        else:
            self.fit_to_play(data)
        keep_small_networks_on_cpu(trainer, self)

    def _expect(self, section: dict[str, Any], data: RunData) -> None:
        """A stored run keeps its settings, also under a program that leaves them to the defaults."""
        self.run_origin = Origin.of(section)
        self.meet(data)
        if kept := former_defaults_to_keep(self, section["settings"]):
            adopt_settings(self, kept)
        if section["data"] and (of_data := former_defaults_to_keep(data, section["data"]["settings"])):
            vars(data).update(of_data)
            data.forget_spaces()
            kept |= of_data
        if kept:
            self._say(f"Keeping the run's {', '.join(f'{name}={value}' for name, value in kept.items())}.")

    def _set_up_run(self, data: RunData) -> None:
        # As with any LightningModule, the same Trainer goes on counting, and a new one starts a new run.
        continues = self._run_owner is self.trainer.fit_loop
        earlier = self._section(tables=True) | {"run": self._run_state()} if continues else None
        if not continues:
            self._weights_left_run, self._began_untrained = False, self.is_untrained
            self._progress = Progress(seed=self.ranks.gather(choose_seed())[0])
            seed_globals(self.progress.seed)
            self.optimizer_set.start_afresh()
            self.setting_changes.originals.clear()
        stream = self.prepare(data)
        self.optimizer_set.note_start()
        data.attach(stream, self.ranks.count)
        data.follow(self)
        stream.cycle_rounds = 1 if lightning_internals.counts_batches(self.trainer) else self.rounds_per_cycle(stream)
        stream.is_trial = bool(self.trainer.fast_dev_run)
        self.run = Run(data, stream, self.ranks, untrained=not self._is_trained)
        self.updater.start(self.ranks)
        announce_checkpoint(None if self.ranks.rank else self._initial_weights, untrained=self.is_untrained)
        self._initial_weights = None
        self.progress.budget = data.steps
        if earlier:
            self._resume(earlier)

    def on_fit_start(self) -> None:
        if self._weights_left_run:
            raise InputError(
                "Testing a checkpoint replaced this run's weights. Go on with fit(..., ckpt_path=<its last.ckpt>), "
                "or start a new run from these weights with a new Trainer."
            )
        self.optimizer_set.add(self.trainer.optimizers)  # those of a subclass's own `configure_optimizers`
        if self.run.saved_optimizers is not None:
            self.optimizer_set.restore(self.run.saved_optimizers)
        log_settings(self.trainer, self)

    def on_train_start(self) -> None:
        progress, run = self.progress, self.run
        self._run_owner = self.trainer.fit_loop
        self.schedules.move_to(progress)
        self.prepare_optimizers()
        if progress.steps >= progress.budget:
            self._say(f"The budget of {progress.budget:,} steps is already spent. Give a larger one to go on.")
            self.trainer.should_stop = True
        else:
            self._choose_compilation()
        for line in () if progress.steps else announcement(self):
            self._say(line)
        run.open(self._policy(explore=True, seed=None), progress, self.device, self.row_bytes)
        self._clock = time.perf_counter() - progress.seconds

    def _choose_compilation(self) -> None:
        run, steps = self.run, self.progress.budget // self.ranks.count
        if self.trainer.max_steps > 0:
            steps = min(steps, self.trainer.max_steps * run.stream.round_steps)
        reason = run.choose_compilation(self.compile, self.device, steps, getattr(self, "batch_size", 1))
        self._say(f"Updates are {'compiled' if run.compiled else 'eager'}: {reason}.")
        self.updater.compile(bool(run.compiled))
        self.acting.compile(bool(run.compiled) and self.device.type == "cpu")

    # One cycle.

    def training_step(self, cycle: Cycle, batch_idx: int) -> None:
        progress = self.progress
        torch.set_autocast_cache_enabled(False)  # or autocast would reuse its copies of the weights across updates
        self._catch_up()
        for round in cycle.rounds():
            self._take(round)
        self.metrics.finish_cycle(progress.steps or progress.pretraining_updates)
        progress.cycles += 1
        progress.seconds = time.perf_counter() - self._clock
        lightning_internals.advance_global_step(self.trainer)
        if progress.steps >= progress.budget:
            self.trainer.should_stop = True

    def _take(self, round: Round) -> None:
        # New statistics would change a trained policy, so they wait for its first update.
        fresh = round.fresh if self.inheritance is None or round.updates or self.progress.updates else None
        kept = self.inheritance or WarmStartRecord()
        if fresh is not None and self.reward_scaler is not None and not kept.fixes_rewards:
            self.reward_scaler.update(self.ranks.join(fresh.running_return[:, None]))
        torch.set_flush_denormal(True)  # denormal momenta slow some CPUs severely
        try:
            self.learn_round(round)
        finally:
            torch.set_flush_denormal(False)
        if fresh is not None and self.normalize_obs and not kept.fixes_observations:
            # Only now, so that an on-policy update sees each observation as the actor did.
            self.preprocessor.observe(self.ranks.join(self._vectors_to_observe(fresh)))
        self.schedules.move_to(self.progress)
        self.optimizer_set.follow(self.schedules.values)
        self.acting.catch_up(after_updates=True)

    def _vectors_to_observe(self, fresh: Rows) -> Tensor:
        return fresh.vector

    def _catch_up(self, *, modes: bool = True) -> None:
        """With whatever callbacks did to the agent."""
        self.optimizer_set.follow(self.schedules.values)
        self.updater.graphs.drop_outdated(self.progress.updates, modes=modes)

    def teardown(self, stage: str) -> None:
        if stage == "fit":
            self.updater.compile(False)
            self.acting.compile(False)
            self._is_trained |= self.progress.updates > 0

    # Evaluation.

    @property
    def evaluator(self) -> Evaluator:
        return Evaluator(self, self.progress, self.ranks)

    def fit_to_play(self, data: RunData) -> None:
        """Get ready to play in the data's env, which may number the actions that a log had labels for."""
        self.meet(data)
        acted: Any
        observed, acted = data.spaces()
        is_numbered = isinstance(acted, Discrete) and not isinstance(acted, Choices)
        renumbers = is_numbered and self.is_built and bool(self.actions.labels)
        self.fit_to_spaces(observed, self.actions.space if renumbers else acted)
        own = self.run.data.describe() if self.run else self._loaded_data
        lists = getattr(data, "action_choices", None), own and own["settings"].get("action_choices")
        self.env_choices = (acted, numbers_of(self.policy(), acted, *lists)) if renumbers else None

    def play(self, envs: EnvGroup, plan: PlayPlan) -> Generator[Step]:
        return self.evaluator.play(envs, plan)

    def validation_step(self, batch: int, batch_idx: int) -> dict[str, float]:
        if self.trainer.sanity_checking:
            return {}
        fitting = self.trainer.state.fn == "fit"
        results = self.evaluator.evaluate(self._data, fitting=fitting) | (self.held_out_losses() if fitting else {})
        recent = self.progress.episodes.recent()
        self._monitor(results | {f"train/{name}": recent[name] for name in ("return", "length") if recent})
        return results

    def test_step(self, batch: int, batch_idx: int) -> None:
        self._monitor(self.evaluator.test(self._data))

    def _monitor(self, values: dict[str, float]) -> None:
        """For stock callbacks. While fitting, the Curves callback sends them to the loggers."""
        logger = False if self.trainer.state.fn == "fit" else None
        self.log_dict(values, logger=logger, batch_size=1, sync_dist=True)

    @property
    def _data(self) -> RunData:
        data, kind = self.trainer.datamodule, self.data_kind.__name__
        if not isinstance(data, RunData):
            raise InputError(f"Give the Trainer an {kind}: trainer.fit(agent, {kind}(...)).")
        return data

    # Checkpoints.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[SECTION] = self._section(tables=True)
        if "optimizer_states" in checkpoint and self.run is not None:
            checkpoint[SECTION]["run"] = self._run_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        section = checkpoint[SECTION]
        require_same_algorithm(section, self)
        if self.trainer.state.fn == "fit":
            if restore_warm_start(self, section):
                self._set_up_run(self._data)
            self._resume(section)
            position = self.run.stream.position(self.progress, self.ranks)
            lightning_internals.align_loop(checkpoint["loops"]["fit_loop"], self.progress.cycles, position)
        else:
            if restore_warm_start(self, section):
                self.build_for(*self._data.spaces())
            if self._run_owner is None:  # else keep the history of the run that this agent made
                self._progress = Progress.from_state(section["progress"])
            announce_checkpoint(None if self.ranks.rank else self.trainer.ckpt_path, untrained=is_untrained(checkpoint))
        self._weights_left_run, self._began_untrained = self.trainer.state.fn != "fit", is_untrained(checkpoint)
        checkpoint["state_dict"] = fitted_weights(self, checkpoint["state_dict"])

    def _resume(self, section: dict[str, Any]) -> None:
        data = self.run.data
        changes = require_resumable(section, self, data)
        self.run.restore(section["run"])
        for name, value in changes_to_keep(section, self).items():
            setattr(self, name, value)
        self.setting_changes.originals = {
            name: value
            for name, value in section.get("original_settings", {}).items()
            if self.stored(name) == section["settings"][name]
        }
        if fast_paths := section["run"].get("fast_paths"):
            self.updater.graphs.restore(fast_paths["updates"])
            self.acting.is_trusted = fast_paths["acting"]
        self._progress = progress = Progress.from_state(section["progress"])
        self._say(f"Resuming at step {progress.steps:,}" + (f", changing {', '.join(changes)}." if changes else "."))
        if data.steps != progress.budget and (stretched := self.schedules.following_budget()):
            self._say(f"The schedule of {' and '.join(stretched)} now stretches over the new budget.")
        progress.budget = data.steps

    def _run_state(self) -> dict[str, Any]:
        self._catch_up(modes=False)  # a checkpoint may be taken during evaluation
        fast_paths = {"updates": self.updater.graphs.state(), "acting": self.acting.is_trusted}
        return self.run.state(self.device) | {"fast_paths": fast_paths, "optimizers": self.optimizer_set.state()}

    def _section(self, *, tables: bool) -> dict[str, Any]:
        data = self.run.data.describe() if self.run else self._loaded_data
        return {
            "format": FORMAT_VERSION,
            **self.describe(),
            "original_settings": dict(self.setting_changes.originals),
            "data": data,
            "untrained": self.is_untrained,
            "progress": self.progress.state(tables=tables),
        }

    def _take_weights(self, checkpoint: dict[str, Any]) -> None:
        self.load_state_dict(fitted_weights(self, checkpoint["state_dict"]))
        self._is_trained, self._began_untrained = True, is_untrained(checkpoint)

    def _say(self, line: str) -> None:
        if self.ranks.rank == 0:
            log.info(line)


def load(path: str | Path, **settings: Any) -> Agent:
    """The agent in a checkpoint file, or the best one of a run folder, on the CPU. It needs no env or dataset.

    A class of your own must be imported already. Keyword arguments replace saved settings.
    """
    return Agent.load_from_checkpoint(path, **settings)
