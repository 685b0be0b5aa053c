"""Writing `best.ckpt` and `last.ckpt`."""

import time
import warnings
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Literal

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint

from lightning_rl.callbacks.loggers import announce_checkpoints
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.callbacks.run_folder import RunFolder
from lightning_rl.callbacks.signals import DeferredSignals, Interrupted
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.runs.checkpoint import write_checkpoint
from lightning_rl.runs.finite_weights import FiniteWeights
from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.progress import Best, Progress
from lightning_rl.utils.errors import EvaluationError, InputError, RunError
from lightning_rl.utils.messages import log
from lightning_rl.utils.paths import as_path
from lightning_rl.utils.settings import Count, CountOrZero, checked

SHORTEST_INTERVAL = 30.0  # seconds
TIME_PER_SAVE_TIME = 100  # so that saving takes at most 1% of a run


class RunCheckpoint(Checkpoint):
    """Keeps the best policy, and all that a run needs to resume exactly. Ctrl-C and SIGTERM save before they stop.

    Args:
        every: Steps between saves of `last.ckpt`; 0 saves only at the end. By default it goes by the clock:
            every 30 seconds, or less often where saving would take more than 1% of the time.
        best_by: `training` ranks by the mean return of the last `window` episodes, and `evaluation` by each
            evaluation's mean, as offline runs always do. By default `training`, or what a resumed run used.
        window: The number of training episodes to average. Until there are that many, the latest policy stands in.
        buffer: Whether `last.ckpt` holds the replay buffer. Without it, a resumed run refills it and is not exact.
    """

    # What Lightning and its loggers read from a ModelCheckpoint.
    monitor, mode, save_top_k, save_last = "return", "max", 1, True
    current_score = None

    def __init__(
        self,
        every: int | None = None,
        best_by: Literal["training", "evaluation"] | None = None,
        window: int = 50,
        buffer: bool = True,
    ) -> None:
        self.every = checked("checkpoint_every", every, CountOrZero | None)
        self.best_by = checked("best_by", best_by, Literal["training", "evaluation"] | None)
        self.window = checked("window", window, Count)
        self.buffer = buffer
        self.dirpath = self.best_model_path = self.last_model_path = ""
        self._is_evaluating = False
        self.signals = DeferredSignals()
        self._best: Best | None = None
        self._snapshot: dict[str, Any] | None = None

    @property
    def best_model_score(self) -> float | None:
        return self._best.score if self._best else None

    def state_dict(self) -> dict[str, Any]:
        # The best policy travels with the run, so that resuming into another folder loses nothing.
        return {"best": asdict(self._best), "snapshot": self._snapshot} if self._best else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best, self._snapshot = Best(**state_dict["best"]), state_dict["snapshot"]

    def check(self, data: RunData) -> None:
        if self.best_by == "evaluation" and not data.eval_episodes:
            raise InputError("best_by is evaluation, but eval_episodes is 0.")

    def on_fit_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        run = pl_module.run
        self.check(run.data)
        if not pl_module.progress.cycles:
            self._best = self._snapshot = None
        wanted = self.best_by or (self._best.by if self._best else "training")
        self._by = wanted if isinstance(run.data, EnvData) else "evaluation"
        if self._best is not None and self._best.by != self._by:
            warnings.warn(f"Policies are now ranked by {self._by} return, so best.ckpt starts afresh.", stacklevel=2)
            self._best = self._snapshot = None
        run.keep_buffer, run.best = self.buffer, self._best
        run.options |= {"checkpoint_buffer": self.buffer, "window": self.window}
        run.options |= {"checkpoint_every": self.every} if self.every is not None else {}
        run.options |= {"best_by": wanted} if wanted != "training" and isinstance(run.data, EnvData) else {}
        assert run.folder is not None
        self._paths, self._finite = RunPaths(run.folder), FiniteWeights(pl_module.state_dict())
        self.dirpath = str(self._paths.checkpoints)
        self.signals.forget()
        for other in trainer.checkpoint_callbacks:
            if (
                getattr(other, "filename", None) in (self._paths.best.stem, self._paths.last.stem)
                and as_path(getattr(other, "dirpath", "")).resolve() == self._paths.checkpoints.resolve()
            ):
                raise InputError(
                    "best.ckpt and last.ckpt are the run's own. Give your ModelCheckpoint another name or folder."
                )

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        progress = pl_module.progress
        self._seen, self._saved_step = len(progress.episodes), self._position(progress)
        self._next_time = time.monotonic() + SHORTEST_INTERVAL
        self._written: object = None
        self._is_evaluating = False
        progress.episodes.save_at_least(self.window)
        self.signals.hold()

    def on_train_batch_start(self, trainer: Trainer, pl_module: AgentView, batch: Any, batch_idx: int) -> None:
        # The cycle's steps are collected and not yet learned from, so these weights earned the returns.
        self._is_evaluating = False
        self._offer_training_return(pl_module)

    def on_validation_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._is_evaluating = trainer.state.fn == "fit" and not trainer.sanity_checking

    def on_validation_batch_end(self, trainer: Trainer, pl_module: AgentView, outputs: Any, *_: Any, **__: Any) -> None:
        if trainer.state.fn == "fit" and "eval/return" in outputs and self._by == "evaluation":
            self._offer(pl_module, outputs["eval/return"])

    def on_train_batch_end(self, trainer: Trainer, pl_module: AgentView, *_: Any) -> None:
        self._offer_training_return(pl_module)  # for episodes that ended in the cycle's later rounds
        # Where an evaluation follows, save after it, or a resumed run would miss it.
        if not (trainer.is_last_batch or trainer.should_stop):
            self._save_if_due(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._is_evaluating = False
        if not trainer.should_stop:
            self._save_if_due(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._save(trainer, pl_module)
        self.signals.release()

    def on_exception(self, trainer: Trainer, pl_module: AgentView, exception: BaseException) -> None:
        self.signals.release()
        # Evaluation comes between cycles and changes nothing, so the training so far is whole. All ranks must save.
        is_on_all_ranks = trainer.world_size == 1 or isinstance(exception, EvaluationError)
        was_evaluating, self._is_evaluating = self._is_evaluating, False
        if was_evaluating and not isinstance(exception, Interrupted | KeyboardInterrupt) and is_on_all_ranks:
            with suppress(RunError):  # the first error is the one to show
                self._save(trainer, pl_module)
                if trainer.is_global_zero:
                    log.info(f"Evaluation failed. The training so far is in {self._paths.last}.")

    def _offer_training_return(self, agent: AgentView) -> None:
        episodes = agent.progress.episodes
        if self._by == "training" and len(episodes) > self._seen:
            self._seen = len(episodes)
            self._offer(agent, agent.progress.mean_return(self.window))

    def _offer(self, agent: AgentView, score: float | None) -> None:
        # A tie goes to the later policy: where the return has a ceiling, that one is usually quicker or steadier.
        if score is not None and (self._best is None or self._best.score is None or score >= self._best.score):
            agent.run.best = self._best = Best(score, agent.progress.steps, self._by)
            self._snapshot = agent.snapshot()

    def _position(self, progress: Progress) -> int:
        return int(progress.steps + progress.pretraining_updates)

    def _save_if_due(self, trainer: Trainer, agent: AgentView) -> None:
        if self.every is None:
            due = time.monotonic() >= self._next_time
        else:
            due = bool(self.every) and self._position(agent.progress) // self.every > self._saved_step // self.every
        # A signal or the clock may reach one rank first.
        wishes = agent.ranks.gather((due, self.signals.received, self.signals.wants_requeue))
        due, received, wants_requeue = map(max, zip(*wishes, strict=True))
        if due or received or wants_requeue:
            self._save(trainer, agent)
        if wants_requeue:
            self.signals.wants_requeue = False
            keeper = next(each for each in trainer.callbacks if isinstance(each, RunFolder))  # type: ignore[attr-defined]
            if agent.ranks.gather(keeper.requeue())[0]:
                received = self.signals.requeue_on
        if received:
            raise Interrupted(128 + received)

    def _save(self, trainer: Trainer, agent: AgentView) -> None:
        started, progress = time.monotonic(), agent.progress
        self._finite.require(agent.state_dict(), progress.steps)
        if self._best is None or self._best.score is None:
            agent.run.best = self._best = Best(None, progress.steps, self._by)
            self._snapshot = agent.snapshot()
        # First, because it holds the best policy too: after a crash in between, resuming writes best.ckpt again.
        trainer.save_checkpoint(str(self._paths.last), weights_only=False)
        if trainer.is_global_zero and self._snapshot is not self._written:
            assert self._snapshot is not None
            write_checkpoint(self._snapshot, self._paths.best)
            self._written = self._snapshot
        self.best_model_path, self.last_model_path = str(self._paths.best), str(self._paths.last)
        announce_checkpoints(trainer, self)
        self._saved_step, now = self._position(progress), time.monotonic()
        self._next_time = now + max(SHORTEST_INTERVAL, TIME_PER_SAVE_TIME * (now - started))
