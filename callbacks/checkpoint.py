"""Writing `best.ckpt` and `last.ckpt`."""

import time
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint

from lightning_rl.callbacks.signals import DeferredSignals, Interrupted
from lightning_rl.core.run import Best
from lightning_rl.data.env_data import EnvData
from lightning_rl.runs.checkpoint import write_checkpoint
from lightning_rl.utils.errors import InputError, RunError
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

    monitor = "return"  # lets `trainer.test(ckpt_path="best")` use `best_model_path`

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
        self.best_model_path = self.last_model_path = ""
        self._signals = DeferredSignals()
        self._best: Best | None = None
        self._snapshot: dict[str, Any] | None = None

    def state_dict(self) -> dict[str, Any]:
        # The best policy travels with the run, so that resuming into another folder loses nothing.
        return {"best": asdict(self._best), "snapshot": self._snapshot} if self._best else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best, self._snapshot = Best(**state_dict["best"]), state_dict["snapshot"]

    def check(self, data: Any) -> None:
        if self.best_by == "evaluation" and not data.eval_episodes:
            raise InputError("best_by is evaluation, but eval_episodes is 0.")

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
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
        self._folder = run.folder / "checkpoints"
        for other in trainer.checkpoint_callbacks:
            if (
                getattr(other, "filename", None) in ("best", "last")
                and Path(getattr(other, "dirpath", "")).resolve() == self._folder.resolve()
            ):
                raise InputError(
                    "best.ckpt and last.ckpt are the run's own. Give your ModelCheckpoint another name or folder."
                )

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        progress = pl_module.progress
        self._seen, self._saved_step = len(progress.episodes), self._position(progress)
        self._next_time = time.monotonic() + SHORTEST_INTERVAL
        self._written: object = None
        self._signals.hold()

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        # The cycle's steps are collected and not yet learned from, so these weights earned the returns.
        progress = pl_module.progress
        if self._by == "training" and len(progress.episodes) > self._seen:
            self._offer(pl_module, max(progress.mean_returns_since(self._seen, self.window), default=None))
            self._seen = len(progress.episodes)

    def on_validation_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        if trainer.state.fn == "fit" and "eval/return" in outputs and self._by == "evaluation":
            self._offer(pl_module, outputs["eval/return"])

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        # Where an evaluation follows, save after it, or a resumed run would miss it.
        if not (trainer.is_last_batch or trainer.should_stop):
            self._save_if_due(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.should_stop:
            self._save_if_due(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._save(trainer, pl_module)
        self._signals.release()

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self._signals.release()

    def _offer(self, agent: Any, score: float | None) -> None:
        # A tie goes to the later policy: where the return has a ceiling, that one is usually quicker or steadier.
        if score is not None and (self._best is None or self._best.score is None or score >= self._best.score):
            agent.run.best = self._best = Best(score, agent.progress.steps, self._by)
            self._snapshot = agent.snapshot()

    def _position(self, progress: Any) -> int:
        return int(progress.steps + progress.pretraining_updates)

    def _save_if_due(self, trainer: Trainer, agent: Any) -> None:
        if self.every is None:
            due = time.monotonic() >= self._next_time
        else:
            due = bool(self.every) and self._position(agent.progress) // self.every > self._saved_step // self.every
        # A signal or the clock may reach one rank first.
        due, received = map(max, zip(*agent.ranks.gather((due, self._signals.received)), strict=True))
        if due or received:
            self._save(trainer, agent)
        if received:
            raise Interrupted(128 + received)

    def _save(self, trainer: Trainer, agent: Any) -> None:
        started, progress = time.monotonic(), agent.progress
        for name, value in agent.state_dict().items():
            if not value.isfinite().all():
                raise RunError(f"The weights {name} became NaN or infinite by step {progress.steps}.")
        if self._best is None or self._best.score is None:
            agent.run.best = self._best = Best(None, progress.steps, self._by)
            self._snapshot = agent.snapshot()
        # First, because it holds the best policy too: after a crash in between, resuming writes best.ckpt again.
        trainer.save_checkpoint(self._folder / "last.ckpt", weights_only=False)
        if trainer.is_global_zero and self._snapshot is not self._written:
            assert self._snapshot is not None
            write_checkpoint(self._snapshot, self._folder / "best.ckpt")
            self._written = self._snapshot
        self.best_model_path, self.last_model_path = str(self._folder / "best.ckpt"), str(self._folder / "last.ckpt")
        self._saved_step, now = self._position(progress), time.monotonic()
        self._next_time = now + max(SHORTEST_INTERVAL, TIME_PER_SAVE_TIME * (now - started))
