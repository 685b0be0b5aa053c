"""The base of every algorithm: starts, steps, saves and resumes a run under Lightning's Trainer."""

import time
import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import lightning
import torch
from lightning.pytorch import Callback
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_rl.compiler.update import CompiledUpdate, choose_compilation
from lightning_rl.core.compatibility import require_matching_spaces, require_supported_trainer
from lightning_rl.core.evaluator import Evaluator
from lightning_rl.core.lightning_internals import silence_irrelevant_warnings
from lightning_rl.core.rebuilding import class_path, fitted_weights, rebuild, without_targets
from lightning_rl.core.run import Run
from lightning_rl.data.batches import Cycle, split
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.runs.checkpoint import FORMAT_VERSION, SECTION, SafeCheckpointIO, read_checkpoint
from lightning_rl.runs.metrics import Metrics
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.random_state import choose_seed, seed_globals
from lightning_rl.runs.ranks import Ranks
from lightning_rl.runs.resuming import align_loop, require_resumable, require_same_algorithm
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log


class Agent(Evaluator):
    """Subclass `OffPolicyAgent`, `OnPolicyAgent` or `OfflineAgent`, which say where the batches come from."""

    runs_on_several_devices: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.run: Run = None  # type: ignore[assignment]  # made by `setup`, before any callback needs it
        self._is_trained = False
        self._initial_weights: Path | None = None
        self._run_owner: object = None
        self._weights_left_run = False
        silence_irrelevant_warnings()

    # What a family of algorithms defines.

    def make_stream(self, data: Any) -> Stream:
        raise NotImplementedError

    def learn_cycle(self, cycle: Cycle) -> None:
        """By default, one update on each minibatch that the stream drew."""
        for block in cycle.blocks:
            for batch in split(self.transitions(block), cycle.batch_size):
                self.optimize(batch)

    def passed_multiple_of(self, steps: int) -> bool:
        """Whether the run reached a multiple of `steps` env steps in this cycle."""
        return self.progress.steps % steps < self.run.stream.cycle_steps * self.ranks.count

    def default_callbacks(self) -> list[Callback]:
        """Diagnostics that every run of this algorithm gets."""
        return []

    # Loading.

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, map_location: Any = None, **settings: Any) -> Self:  # type: ignore[override]
        """The saved agent, of its own class, on the CPU unless `map_location` says otherwise."""
        for lightning_option in ("hparams_file", "strict", "weights_only"):
            settings.pop(lightning_option, None)
        return cls.from_checkpoint(read_checkpoint(checkpoint_path), **settings).to(map_location or "cpu")

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any], **settings: Any) -> Self:
        agent = rebuild(checkpoint[SECTION], cls, **settings)
        agent._take_weights(checkpoint)
        agent._progress = Progress.from_state(checkpoint[SECTION]["progress"])
        agent.schedules.move_to(agent.progress.steps, agent.progress.budget)
        return agent

    def init_from(self, path: str | Path) -> Self:
        """Start the next `fit` from a checkpoint's weights, with this agent's settings and a new run."""
        self._initial_weights = Path(path)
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
            raise InputError(f"{type(self).__name__} learns from an {kind}. On the command line: --data {kind}.")
        spaces = data.spaces()
        if self._initial_weights is not None:
            checkpoint = read_checkpoint(self._initial_weights)
            self.part_descriptions = dict(checkpoint[SECTION]["parts"])
            require_matching_spaces(checkpoint[SECTION], *spaces)
            self.build_for(*spaces)
            self._take_weights(checkpoint)
        else:
            self.fit_to_spaces(*spaces)
        if spaces != (self.observations.space, self.actions.space):  # the same shapes, with other bounds
            weights = self.state_dict()
            self.build_for(*spaces)
            self.load_state_dict(weights)
        return self.make_stream(data)

    def configure_callbacks(self) -> list[Callback]:
        from lightning_rl.callbacks.defaults import missing_callbacks  # they import from this package

        return missing_callbacks(self.trainer, self.default_callbacks())

    def setup(self, stage: str) -> None:
        trainer, data = self.trainer, self._data
        silence_irrelevant_warnings()
        require_supported_trainer(trainer, self)
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = SafeCheckpointIO()
        self.ranks = Ranks(trainer.global_rank, trainer.world_size)
        if stage == "fit":
            self._set_up_run(data)
        else:
            self.fit_to_spaces(*data.spaces())

    def _set_up_run(self, data: RunData) -> None:
        # As with any LightningModule, the same Trainer goes on counting, and a new one starts a new run.
        continues = self._run_owner is self.trainer.fit_loop
        earlier = self._section(tables=True) | {"run": self.run.state(self.device)} if continues else None
        if not continues:
            self._weights_left_run = False
            self._progress = Progress(seed=self.ranks.gather(choose_seed())[0])
            seed_globals(self.progress.seed)
            for optimizer in self._optimizers:
                optimizer.state.clear()
        stream = self.prepare(data)
        data.attach(stream, self.ranks.count)
        self.run = Run(data, stream, self.ranks, untrained=not self._is_trained)
        self.metrics, self._initial_weights = Metrics(), None
        self.progress.budget = data.steps
        if earlier:
            self._resume(earlier)
        if self.trainer.max_epochs == 1000 and self.trainer.max_steps == -1:
            # Lightning's stand-in for "not set" could end a run before its budget.
            self.trainer.fit_loop.max_epochs = -1

    def on_fit_start(self) -> None:
        if self._weights_left_run:
            raise InputError(
                "Testing a checkpoint replaced this run's weights. Go on with fit(..., ckpt_path=<its last.ckpt>), "
                "or start a new run from these weights with a new Trainer."
            )

    def on_train_start(self) -> None:
        progress, run = self.progress, self.run
        self._run_owner = self.trainer.fit_loop
        self.schedules.move_to(progress.steps, progress.budget)
        self.prepare_optimizers()
        if progress.steps >= progress.budget:
            self._say(f"The budget of {progress.budget:,} steps is already spent. Give a larger one to go on.")
            self.trainer.should_stop = True
        else:
            self._choose_compilation()
        run.open(self._policy(explore=True, seed=None), progress, self.device)
        self._clock = time.perf_counter() - progress.seconds

    def _choose_compilation(self) -> None:
        run = self.run
        # Compiled arithmetic rounds differently, so a resumed run keeps its first choice.
        if run.device_type != self.device.type:
            run.compiled, run.device_type = None, self.device.type
        wanted = run.compiled if self.compile == "auto" and run.compiled is not None else self.compile
        steps = self.progress.budget // self.ranks.count
        if self.trainer.max_steps > 0:
            steps = min(steps, self.trainer.max_steps * run.stream.cycle_steps)
        updates = run.stream.planned_updates(steps)
        compiled, reason = choose_compilation(wanted, self.device, updates=updates, ranks=self.ranks.count)
        if run.compiled is not None and run.compiled != compiled:
            warnings.warn(
                f"The run changes between compiled and eager updates ({reason}), so it differs from an unbroken one.",
                stacklevel=2,
            )
        elif run.compiled is not None:
            reason = "as before"
        self._say(f"Updates are {'compiled' if compiled else 'eager'}: {reason}.")
        run.compiled = compiled
        self._compiled = CompiledUpdate(self.measured_update, self.learned_tensors, self.device) if compiled else None

    # One cycle.

    def training_step(self, cycle: Cycle, batch_idx: int) -> None:
        progress, experience = self.progress, cycle.experience
        if experience is not None and self.reward_scaler is not None:
            self.reward_scaler.update(self.ranks.join(experience.running_return.reshape(-1, 1)))
        # Autocast would reuse its copies of the weights across updates. Denormal momenta slow some CPUs severely.
        torch.set_autocast_cache_enabled(False)
        torch.set_flush_denormal(True)
        try:
            self.learn_cycle(cycle)
        finally:
            torch.set_flush_denormal(False)
        if experience is not None and self.normalize_obs:
            # Only now, so that an on-policy update sees each observation as the actor did.
            self.preprocessor.observe(self.ranks.join(experience.rows.vector.flatten(0, 1)))
        self.schedules.move_to(progress.steps, progress.budget)
        self.acting.stale = True
        self.metrics.settle(progress.steps or progress.pretraining_updates)
        progress.cycles += 1
        progress.seconds = time.perf_counter() - self._clock
        # `global_step` rises once a cycle. An empty optimiser step would do the same, at the cost of a small update.
        counter = self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        counter.increment_ready()
        counter.increment_completed()
        if progress.steps >= progress.budget:
            self.trainer.should_stop = True

    def teardown(self, stage: str) -> None:
        if stage == "fit":
            self._compiled = None
            self._is_trained |= self.progress.updates > 0

    # Checkpoints.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[SECTION] = self._section(tables=True)
        if "optimizer_states" in checkpoint and self.run is not None:
            checkpoint[SECTION]["run"] = self.run.state(self.device)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        section = checkpoint[SECTION]
        if self.trainer.state.fn == "fit":
            self._resume(section)
            progress, stream = self.progress, self.run.stream
            cycles = progress.steps // (stream.cycle_steps * self.ranks.count) or progress.cycles
            align_loop(checkpoint["loops"]["fit_loop"], progress.cycles, cycles % len(stream))
        else:
            require_same_algorithm(section, self)
            if self._run_owner is None:  # else keep the history of the run that this agent made
                self._progress = Progress.from_state(section["progress"])
        self._weights_left_run = self.trainer.state.fn != "fit"
        checkpoint["state_dict"] = fitted_weights(self, checkpoint["state_dict"])

    def _resume(self, section: dict[str, Any]) -> None:
        data = self.run.data
        changes = require_resumable(section, self, data)
        self.run.restore(section["run"])
        self._progress = progress = Progress.from_state(section["progress"])
        self._say(f"Resuming at step {progress.steps:,}" + (f", changing {', '.join(changes)}." if changes else "."))
        if data.steps != progress.budget and (stretched := self.schedules.following_budget()):
            self._say(f"The schedule of {' and '.join(stretched)} now stretches over the new budget.")
        progress.budget = data.steps

    def _section(self, *, tables: bool) -> dict[str, Any]:
        data = {"kind": class_path(type(self.run.data)), "settings": self.run.data.settings} if self.run else None
        return {
            "format": FORMAT_VERSION,
            **self.describe(),
            "data": data,
            "progress": self.progress.state(tables=tables),
        }

    def _take_weights(self, checkpoint: dict[str, Any]) -> None:
        self.load_state_dict(fitted_weights(self, checkpoint["state_dict"]))
        self._is_trained = True

    def _say(self, line: str) -> None:
        if self.ranks.rank == 0:
            log.info(line)


def load(path: str | Path, **settings: Any) -> Agent:
    """The agent in a checkpoint file, or the best one of a run folder, on the CPU. It needs no env or dataset.

    A class of your own must be imported already. Keyword arguments replace saved settings.
    """
    return Agent.load_from_checkpoint(path, **settings)
