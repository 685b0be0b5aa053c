"""One `fit`: it starts or resumes, learns round by round, keeps the clock, and tells a checkpoint its state."""

import math
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_rl.acting.colored_noise import stored_course
from lightning_rl.callbacks.loggers import log_settings
from lightning_rl.compiler.backends import choose_compilation
from lightning_rl.compiler.stack import STACKS
from lightning_rl.data.batches import Cycle, Round, Rows
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Context, Stream
from lightning_rl.model.warm_start_record import WarmStartRecord
from lightning_rl.networks.normalizers import blind
from lightning_rl.runs.progress import Best, Progress, Status
from lightning_rl.runs.random_state import choose_seed, global_state, seed_globals, set_global_state
from lightning_rl.runs.ranks import Ranks
from lightning_rl.runs.resuming import changes_to_keep, require_resumable
from lightning_rl.training import lightning_internals
from lightning_rl.training.own_checkpoints import stored_section
from lightning_rl.training.sightings import Sightings
from lightning_rl.training.starting import announcement, learns_offline
from lightning_rl.training.trainer_setup import data_of, keep_small_networks_on_cpu, require_supported_trainer
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.turns import current_task, learning

FEW_ROUNDS = 20
USUAL_STACK = 8  # runs that share one compilation. Their true number must not decide how a run rounds.


def set_up(agent: Any, *, fitting: bool) -> None:
    """Get an agent ready for its Trainer's data, and for any checkpoint that Lightning loads next."""
    trainer, data = agent.trainer, data_of(agent)
    require_supported_trainer(trainer, agent)
    agent.ranks = Ranks(trainer.global_rank, trainer.world_size)
    if stored := stored_section(trainer):
        agent.provenance.expect(stored, data)
    if fitting:
        agent.run = Run.start(agent, data, stored)
    else:
        agent.provenance.fit_to_play(data)
    keep_small_networks_on_cpu(trainer, agent)


@dataclass
class Run:
    agent: Any = field(repr=False)
    data: RunData
    stream: Stream
    progress: Progress
    ranks: Ranks
    untrained: bool
    status: Status = "running"
    folder: Path | None = None
    best: Best | None = None
    compiled: bool | None = None
    device_type: str | None = None  # where `compiled` was chosen
    keep_buffer: bool = True
    buffer_on_device: bool = True
    options: dict[str, Any] = field(default_factory=dict)  # callbacks' settings, as options of `fit`
    _saved_optimizers: dict[str, Any] | None = field(default=None, repr=False)
    _saved_random: dict[str, Any] | None = field(default=None, repr=False)
    _saved_stack: dict[str, Any] | None = field(default=None, repr=False)
    _context: Context | None = field(default=None, repr=False)
    _sightings: Sightings = field(init=False, repr=False)
    is_blind: bool = False  # until the first round has shown the observations' units
    _began: float = 0.0  # on the clock, as if there had been no break

    # Starting, in the order of Lightning's hooks.

    @classmethod
    def start(cls, agent: Any, data: RunData, stored: dict[str, Any] | None) -> "Run":
        """From a checkpoint's section. Without one, the same Trainer goes on counting, and a new one starts anew."""
        trainer, provenance = agent.trainer, agent.provenance
        continues = provenance.fit_loop is trainer.fit_loop
        if stored:
            provenance.initial_weights = None
        elif continues:
            stored = provenance.section(tables=True) | {"run": agent.run.state()}
        else:
            provenance.origin = None
        changes = require_resumable(stored, agent, data) if stored else []
        if not continues:
            provenance.weights_left_run, provenance.began_untrained = False, provenance.is_untrained
            provenance.progress = Progress(seed=agent.ranks.gather(choose_seed())[0])
            seed_globals(provenance.progress.seed)
            agent.optimizer_set.start_afresh()
            agent.setting_changes.originals.clear()
        if stored:
            provenance.progress = Progress.from_state(stored["progress"])
        stream = agent.prepare(data)
        agent.optimizer_set.note_start()
        data.attach(stream, agent.ranks.count)
        data.follow(agent)
        stream.cycle_rounds = 1 if lightning_internals.counts_batches(trainer) else agent.rounds_per_cycle(stream)
        stream.is_trial = bool(trainer.fast_dev_run)
        agent.updater.start(agent.ranks)
        if provenance.initial_weights is not None:
            provenance.announce(provenance.initial_weights)
        provenance.initial_weights = None
        run: Run = agent.make_run(data, stream, provenance.progress, agent.ranks, untrained=not provenance.is_trained)
        if stored:
            run._resume(stored, changes)
        run.progress.budget = data.steps
        return run

    def _resume(self, section: dict[str, Any], changes: list[str]) -> None:
        agent, progress = self.agent, self.progress
        self._restore(section["run"])
        for name, value in changes_to_keep(section, agent).items():
            setattr(agent, name, value)
        agent.setting_changes.originals = {
            name: value
            for name, value in section.get("original_settings", {}).items()
            if agent.stored(name) == section["settings"][name]
        }
        changing = f", changing {', '.join(changes)}" if changes else ""
        self.ranks.say(f"Resuming at step {progress.steps:,}{changing}.")
        if self.data.steps != progress.budget and (stretched := agent.schedules.following_budget()):
            self.ranks.say(f"The schedule of {' and '.join(stretched)} now stretches over the new budget.")

    def take_optimizers(self) -> None:
        """Once the weights are loaded, and on their device."""
        agent = self.agent
        if agent.provenance.weights_left_run:
            raise InputError(
                "Testing a checkpoint replaced this run's weights. Go on with fit(..., ckpt_path=<its last.ckpt>), "
                "or start a new run from these weights with a new Trainer."
            )
        agent.optimizer_set.add(agent.trainer.optimizers)  # those of a subclass's own `configure_optimizers`
        self.restore_optimizers()
        log_settings(agent.trainer, agent)

    def restore_optimizers(self) -> None:
        if self._saved_optimizers is not None:
            self.agent.optimizer_set.restore(self._saved_optimizers)

    def begin(self) -> None:
        agent, progress = self.agent, self.progress
        agent.provenance.fit_loop = agent.trainer.fit_loop
        agent.schedules.move_to(progress)
        agent.prepare_optimizers()
        if progress.steps >= progress.budget:
            self.ranks.say(f"The budget of {progress.budget:,} steps is already spent. Give a larger one to go on.")
            agent.trainer.should_stop = True
        else:
            self._choose_compilation()
        for line in () if progress.steps else (*self._describe_choices(), *announcement(agent)):
            self.ranks.say(line)
        self.is_blind = self.untrained and blind(agent.preprocessor)
        if self.untrained and agent.reward_scaler is not None and not learns_offline(type(agent)):
            blind(agent.reward_scaler)  # for a policy that reads its rewards
        self._sightings = Sightings(agent)
        if not progress.steps:
            self._sightings.begin(self.stream, untrained=self.untrained)
        self._open()
        if (task := current_task()) is not None and agent.team_name is None:
            task.wait(agent.device)  # so that its stack's process can take over the signals
        self._began = time.perf_counter() - progress.seconds

    def _describe_choices(self) -> Iterator[str]:
        if not (chosen := self.agent.chosen_settings() | self.data.chosen_settings()):
            return
        values = ", ".join(f"{name}={value}" for name, value in chosen.items())
        envs = getattr(self.data, "num_envs", 1)
        case = f"{envs:,} envs" if envs > 1 else "this budget"
        yield f"Chosen for {'self-play and ' * self.data.plays_itself}{case}: {values}."
        if (rounds := math.ceil(self.progress.budget / (self.stream.round_steps * self.ranks.count))) < FEW_ROUNDS:
            yield f"The budget allows only {rounds} round{'s' * (rounds > 1)}. Give more steps, or fewer envs."

    def _choose_compilation(self) -> None:
        """Compiled arithmetic rounds differently, so a run keeps its choice."""
        agent, device, steps = self.agent, self.agent.device, self.progress.budget // self.ranks.count
        if agent.trainer.max_steps > 0:
            steps = min(steps, agent.trainer.max_steps * self.stream.round_steps)
        before = self.compiled if self.device_type == device.type else None
        wanted = before if agent.compile == "auto" and before is not None else agent.compile
        self.device_type, updates = device.type, self.stream.planned_updates(steps)
        rows = getattr(agent, "batch_size", 1)
        choose = partial(choose_compilation, device=device, batch_size=rows, ranks=self.ranks.count)
        self.compiled, reason = choose(wanted, updates=updates)
        if before not in (None, self.compiled):
            warnings.warn(
                f"The run changes between compiled and eager updates ({reason}), so it differs from an unbroken one.",
                stacklevel=2,
            )
        reason = "as before" if before == self.compiled else reason
        self.ranks.say(f"Updates are {'compiled' if self.compiled else 'eager'}: {reason}.")
        agent.updater.compile(self.compiled)
        agent.acting.compile(self.compiled and device.type == "cpu")
        if (stacks := STACKS.get()) is not None and not agent.team_agents:
            saved = None if before is None else self._saved_stack
            wanted = saved["compiles"] if saved and agent.compile == "auto" else agent.compile
            compiles, _ = choose(wanted, updates=updates * USUAL_STACK)
            self.ranks.say(f"Stacked with other trials', they are {'compiled' if compiles else 'eager'}.")
            agent.updater.stack(stacks, rows, compiles=compiles)
            if saved:
                agent.updater.stacked.restore(saved)

    def _open(self) -> None:
        """Start the envs, and set every random state: from the seed, or from where the run stopped."""
        agent, progress, saved, rank = self.agent, self.progress, self._saved_random, self.ranks.rank
        policy = agent.collecting_policy()
        sampling = np.random.default_rng([progress.seed_for("sampling", rank), progress.steps])
        policy.random = np.random.default_rng([progress.seed_for("acting", rank), progress.steps])
        policy.memory = np.zeros((getattr(self.data, "num_envs", 1), policy.memory.shape[1]), np.float32)
        seed_globals(progress.seed_for("updates", rank) + progress.steps)
        if saved:
            sampling.bit_generator.state, policy.random.bit_generator.state = saved["sampling"], saved["acting"]
            policy.memory = saved["memory"].numpy().copy()
            policy.noise_course = saved.get("noise")
        storage = agent.device if self.buffer_on_device else torch.device("cpu")
        self._context = Context(policy, progress, self.ranks, sampling, storage, self.untrained, agent.row_bytes)
        self._context.compiled = agent if self.compiled else None
        self.stream.open(self._context)
        if saved:
            set_global_state(saved["globals"], agent.device)

    # Learning.

    def learn_cycle(self, cycle: Cycle) -> None:
        torch.set_autocast_cache_enabled(False)  # or autocast would reuse its copies of the weights across updates
        self._catch_up()
        for round in cycle.rounds():
            self.learn(round)
        self.finish_cycle()

    def learn(self, round: Round) -> None:
        """It reads nothing from the agent's device, unless the algorithm does."""
        agent = self.agent
        if round.fresh is not None:
            self._sightings.add(round.fresh.vector)
        # New statistics would change a trained policy, so they wait for its first update.
        fresh = round.fresh if agent.warm_start_record is None or round.updates or self.progress.updates else None
        kept = agent.warm_start_record or WarmStartRecord()
        paid = round.fresh if kept.has_new_critics else fresh  # new critics learn from the warm-up's rewards too
        if paid is not None and (scaler := agent.reward_scaler) is not None and not kept.fixes_rewards:
            agent.updater.captured(scaler.update, self.ranks.join(scaler.inputs(paid)))
        observed = fresh if agent.normalize_obs and not kept.fixes_observations else None
        if observed is not None and self.is_blind:
            self._observe(observed)
        with learning():
            agent.through_parts("wrap_learn", agent.learn_round)(round)
        if observed is not None and not self.is_blind:
            self._observe(observed)  # only now, so that an on-policy update sees each observation as the actor did
        self.is_blind = False
        agent.schedules.move_to(self.progress)
        agent.optimizer_set.follow(agent.schedules.values)
        agent.acting.catch_up(after_updates=True)

    def _observe(self, fresh: Rows) -> None:
        preprocessor, captured = self.agent.preprocessor, self.agent.updater.captured
        captured(preprocessor.observe, self.ranks.join(self.agent.through_parts("to_observe", fresh.vector)))
        if preprocessor.privileged_normalizer is not None:
            captured(preprocessor.privileged_normalizer.update, self.ranks.join(fresh.privileged))

    def finish_cycle(self) -> None:
        """Read what the cycle's rounds have left on the device, and move the clocks on."""
        progress, trainer = self.progress, self.agent.trainer
        self.stream.finish_cycle()
        self._sightings.finish_cycle()
        self.agent.metrics.finish_cycle(progress.position, self.stream.take_terms())
        progress.cycles += 1
        progress.seconds = time.perf_counter() - self._began
        lightning_internals.advance_global_step(trainer)
        if progress.steps >= progress.budget:
            trainer.should_stop = True

    def _catch_up(self, *, modes: bool = True) -> None:
        """With whatever callbacks did to the agent."""
        self.agent.optimizer_set.follow(self.agent.schedules.values)
        self.agent.updater.drop_outdated(self.progress, modes=modes)

    def end(self) -> None:
        self.agent.updater.compile(False)
        self.agent.acting.compile(False)
        self.agent.provenance.is_trained |= self.progress.updates > 0

    # The clock.

    def multiples_passed(self, steps: int) -> int:
        """How many multiples of `steps` env steps the run reached in this round."""
        now = self.progress.steps
        return now // steps - (now - self.stream.round_steps * self.ranks.count) // steps

    def moving_settings(self) -> dict[str, float]:
        """The present values of the settings that follow a schedule in this stage of the run, or were changed."""
        agent, schedules, pretraining = self.agent, self.agent.schedules, not self.progress.steps
        names = [name for name in schedules.moving if (name in schedules.pretraining) == pretraining]
        changed = agent.setting_changes.originals.keys() - schedules.moving.keys()
        values = {name: schedules.values.get(name, vars(agent)[name]) for name in (*names, *sorted(changed))}
        return {name: float(value) for name, value in values.items() if isinstance(value, int | float)}

    # What a checkpoint holds for resuming.

    def state(self) -> dict[str, Any]:
        """All ranks call this together."""
        self._catch_up(modes=False)  # a checkpoint may be taken during evaluation
        own = {"stream": self.stream.state(with_buffer=self.keep_buffer), "random": self._random_state()}
        return {
            "ranks": self.ranks.gather(own),
            "untrained": self.untrained,
            "compiled": self.compiled,
            "device_type": self.device_type,
            "fast_paths": {"updates": self.agent.updater.graphs.state(), "acting": self.agent.acting.is_trusted},
            "stack": (stacked := self.agent.updater.stacked) and stacked.state(),
            "optimizers": self.agent.optimizer_set.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.untrained, self.compiled, self.device_type = state["untrained"], state["compiled"], state["device_type"]
        self._saved_optimizers, self._saved_stack = state.get("optimizers"), state.get("stack")
        if fast_paths := state.get("fast_paths"):
            self.agent.updater.graphs.restore(fast_paths["updates"])
            self.agent.acting.is_trusted = fast_paths["acting"]
        own = state["ranks"][self.ranks.rank % len(state["ranks"])]
        if len(state["ranks"]) == self.ranks.count:
            self.stream.restore(own["stream"])
            self._saved_random = own["random"]
            return
        warnings.warn(
            f"The run used {len(state['ranks'])} devices and now has {self.ranks.count}, so new episodes start. "
            "It goes on, but differs from an unbroken run.",
            stacklevel=2,
        )
        self.stream.restore({key: value for key, value in own["stream"].items() if key != "collector"})

    def _random_state(self) -> dict[str, Any] | None:
        if self._context is None:
            return self._saved_random
        policy = self._context.policy
        return {
            "sampling": self._context.random.bit_generator.state,
            "acting": policy.random.bit_generator.state,
            "memory": torch.as_tensor(policy.memory).to("cpu", copy=True),
            "noise": stored_course(policy.noise_course),
            "globals": global_state(self.agent.device),
        }
