"""Writing `best.ckpt` and `last.ckpt`."""

import time
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint

from lightning_rl.callbacks.loggers import announce_checkpoints
from lightning_rl.callbacks.protocol import AgentView, has_learned
from lightning_rl.callbacks.run_folder import RunFolder
from lightning_rl.callbacks.signals import DeferredSignals, Interrupted
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.runs.checkpoint import SECTION, FiniteWeights, write_checkpoint
from lightning_rl.runs.episodes import WINDOW
from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.limits import Cost, Shortfall, measure_all
from lightning_rl.runs.progress import Best, Progress
from lightning_rl.utils.errors import EvaluationError, InputError, LightningRLError, RunError
from lightning_rl.utils.files import set_aside
from lightning_rl.utils.messages import log
from lightning_rl.utils.paths import as_path
from lightning_rl.utils.settings import Count, CountOrZero, checked

SHORTEST_INTERVAL = 30.0  # seconds
TIME_PER_SAVE_TIME = 100  # so that saving takes at most 1% of a run
FEWEST_FOR_NOISE = 5  # episodes; fewer say too little of their spread
EVALUATION_SETTINGS = ("eval_env", "eval_env_kwargs", "eval_seed", "eval_scenarios", "eval_episodes", "eval_opponents")


class RunCheckpoint(Checkpoint):
    """Keeps the best policy, and all that a run needs to resume exactly. Ctrl-C and SIGTERM save before they stop.

    Args:
        every: Steps between saves of `last.ckpt`; 0 saves only at the end. By default it goes by the clock:
            every 30 seconds, or less often where saving would take more than 1% of the time.
        best_by: `evaluation` ranks by each evaluation's mean, as offline runs always do, and `training` by the mean
            of the latest `window` episodes. By default what a resumed run used, or else `evaluation` if there is any.
        window: The number of training episodes to average. Until there are that many, the latest policy stands in.
        buffer: Whether `last.ckpt` holds the replay buffer. Without it, a resumed run refills it and is not exact.
    """

    # What Lightning and its loggers read from a ModelCheckpoint.
    monitor, mode, save_top_k, save_last = "return", "max", 1, True
    current_score = None

    _best: Best | None
    _snapshot: dict[str, Any] | None
    _highest: tuple[float, list[float]] | None  # the highest score so far, and its episodes' returns

    def __init__(
        self,
        every: int | None = None,
        best_by: Literal["training", "evaluation"] | None = None,
        window: int = WINDOW,
        buffer: bool = True,
    ) -> None:
        self.every = checked("checkpoint_every", every, CountOrZero | None)
        self.best_by = checked("best_by", best_by, Literal["training", "evaluation"] | None)
        self.window = checked("window", window, Count)
        self.buffer = buffer
        self.dirpath = self.best_model_path = self.last_model_path = ""
        self._is_evaluating = False
        self.signals = DeferredSignals()
        self._wanted, self._unlearned_until = self.best_by, 0
        self._earlier_data: dict[str, Any] = {}  # the settings under which the record was made
        self._forget()

    @property
    def best_model_score(self) -> float | None:
        return self._best.score if self._best else None

    def state_dict(self) -> dict[str, Any]:
        # The best policy travels with the run, so that resuming into another folder loses nothing.
        record = {"best": self._best and self._best.record(), "snapshot": self._snapshot, "highest": self._highest}
        return record | {"wanted": self._wanted, "unlearned_until": self._unlearned_until}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        best = self._best = state_dict["best"] and Best.of(state_dict["best"])
        # Format 2 has only `best` and `snapshot`.
        self._highest = state_dict.get("highest", (best.score, []) if best and best.score is not None else None)
        self._wanted, self._snapshot = state_dict.get("wanted", best and best.by), state_dict["snapshot"]
        self._unlearned_until = state_dict.get("unlearned_until", 0)

    def on_load_checkpoint(self, trainer: Trainer, pl_module: AgentView, checkpoint: dict[str, Any]) -> None:
        self._earlier_data = checkpoint[SECTION]["data"]["settings"]

    def check(self, data: RunData) -> None:
        if self.best_by == "evaluation" and not data.eval_episodes:
            raise InputError("best_by is evaluation, but eval_episodes is 0.")
        if self.best_by == "training" and data.plays_itself:
            raise InputError("best_by cannot be training: in self-play, one seat wins what another loses.")

    def on_fit_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        run = pl_module.run
        self.check(run.data)
        if not pl_module.progress.cycles:
            self._wanted, self._unlearned_until = None, 0
            self._forget()
        self._wanted, is_online = self.best_by or self._wanted, isinstance(run.data, EnvData)
        by_training = is_online and (self._wanted == "training" or not run.data.eval_episodes)
        self._by, settings = "training" if by_training else "evaluation", run.data.settings
        self._is_ranked = not run.data.plays_itself if by_training else run.data.ranks_policies
        changed = [name for name in EVALUATION_SETTINGS if self._earlier_data.get(name) != settings.get(name)]
        self._earlier_data, self._outdated = settings, None
        if self._best is not None and (self._best.by != self._by or (changed and not by_training)):
            self._outdated = " and ".join(changed) or "best_by"
            self._forget()
        run.keep_buffer, run.best = self.buffer, self._best
        run.options |= {"checkpoint_buffer": self.buffer, "window": self.window}
        run.options |= {"checkpoint_every": self.every} if self.every is not None else {}
        run.options |= {"best_by": self._by} if self._wanted and is_online else {}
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
        self._judged_step = progress.evaluations[-1].step if progress.evaluations else None
        self._is_evaluating = False
        progress.episodes.save_at_least(self.window)
        self.signals.hold()
        if self._by == "evaluation" and trainer.enable_validation and not progress.cycles and has_learned(pl_module):
            self._offer_evaluation(pl_module, pl_module.evaluator.evaluate(pl_module.run.data, fitting=False))

    def on_train_batch_start(self, trainer: Trainer, pl_module: AgentView, batch: Any, batch_idx: int) -> None:
        # The cycle's steps are collected and not yet learned from, so these weights earned the returns.
        self._is_evaluating = False
        self._offer_training_return(pl_module)

    def on_validation_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._is_evaluating = trainer.state.fn == "fit" and not trainer.sanity_checking

    def on_validation_batch_end(self, trainer: Trainer, pl_module: AgentView, outputs: Any, *_: Any, **__: Any) -> None:
        if self._is_evaluating and self._by == "evaluation":
            self._offer_evaluation(pl_module, outputs)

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
        self._offer_last_policy(trainer, pl_module)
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

    def _forget(self) -> None:
        self._best = self._snapshot = self._highest = None

    def _offer_training_return(self, agent: AgentView) -> None:
        progress = agent.progress
        if not has_learned(agent):
            self._unlearned_until = progress.steps
        elif self._by == "training" and len(progress.episodes) > self._seen:
            self._seen, score = len(progress.episodes), progress.mean_return(self.window)
            if score is not None and progress.episodes.recent_rows(self.window)[0, 0] > self._unlearned_until:
                self._offer(
                    agent, score, measure_all(agent.run.data.limits, progress.episodes.recent_info(self.window))
                )

    def _offer_evaluation(self, agent: AgentView, results: dict[str, float]) -> None:
        if (costs := agent.progress.evaluation_costs) is None:  # too short to tell, so the run's end would judge anew
            return
        self._judged_step = agent.progress.steps
        if agent.progress.evaluation_returns and has_learned(agent):
            self._offer(agent, results.get("eval/return"), costs)

    def _offer_last_policy(self, trainer: Trainer, agent: AgentView) -> None:
        """For a run that stops between evaluations. After saving, so that a resumed run is as an unbroken one."""
        if self._by == "evaluation" and self._highest and self._judged_step != agent.progress.steps:
            self._offer_evaluation(agent, agent.evaluator.evaluate(agent.run.data, fitting=False))
            self._write_best(trainer)

    def _offer(self, agent: AgentView, score: float | None, costs: list[Cost]) -> None:
        """Without a score, an episode never ended, and the policy competes with what it had earned by then."""
        if not self._is_ranked:  # so the latest policy stays the best
            return
        progress = agent.progress
        returns = progress.evaluation_returns
        if self._by == "training":
            returns = progress.episodes.recent_rows(self.window)[:, 1].tolist()
        earned = returns[0] if score is None else score
        shortfall = Shortfall.of(costs)
        if agent.run.data.task_may_change and (shortfall > self._shortfall or not self._wins(earned, returns)):
            self._judge_anew(agent)
        if self._highest is not None and shortfall > self._shortfall:
            return
        if self._highest is None or shortfall < self._shortfall or earned >= self._highest[0]:
            self._highest = earned, returns
        if self._wins(earned, returns):
            agent.run.best = self._best = Best(score, progress.steps, self._by, costs)
            self._snapshot = agent.provenance.snapshot()

    @property
    def _shortfall(self) -> Shortfall:
        return Shortfall.of(self._best.costs if self._best else [])

    def _wins(self, earned: float, returns: list[float]) -> bool:
        """A lead that luck explains is a tie. That goes to the later policy, which has learned from more."""
        return self._highest is None or earned >= self._highest[0] - self._luck(returns, self._highest[1])

    def _judge_anew(self, agent: AgentView) -> None:
        """The record may be from an earlier task, so its holder plays the present one. Training returns just lapse."""
        progress, snapshot, best = agent.progress, self._snapshot, self._best
        if self._by == "training" or snapshot is None or best is None:
            self._highest = None
            return
        latest, latest_costs = progress.evaluation_returns, progress.evaluation_costs
        score = agent.evaluator.evaluate_weights(snapshot["state_dict"], agent.run.data).get("eval/return")
        returns, progress.evaluation_returns = progress.evaluation_returns, latest
        costs, progress.evaluation_costs = progress.evaluation_costs, latest_costs
        agent.run.best = self._best = Best(score, best.step, best.by, costs or best.costs)
        self._highest = returns[0] if score is None else score, returns
        reached = snapshot[SECTION]["progress"] | {"episode_count": progress.episode_count}  # for `test` to play in
        self._snapshot = snapshot | {SECTION: snapshot[SECTION] | {"progress": reached}}

    def _luck(self, returns: list[float], highest: list[float]) -> float:
        if min(len(returns), len(highest)) < FEWEST_FOR_NOISE:
            return 0
        if self._by == "evaluation" and len(returns) == len(highest):  # the same episodes, so their luck is shared
            return float(np.subtract(returns, highest).std() / len(returns) ** 0.5)
        # Twice the standard error, as the highest is that of very many windows.
        return float(2 * (np.var(returns) / len(returns) + np.var(highest) / len(highest)) ** 0.5)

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
        elif received:
            with suppress(LightningRLError):  # the run is saved, and was told to stop
                self._offer_last_policy(trainer, agent)
        if received:
            raise Interrupted(128 + received)

    def _save(self, trainer: Trainer, agent: AgentView) -> None:
        started, progress = time.monotonic(), agent.progress
        self._finite.require(agent.state_dict(), progress.steps)
        if self._highest is None and (has_learned(agent) or progress.steps >= progress.budget):
            agent.run.best = self._best = Best(None, progress.steps, self._by)
            self._snapshot = agent.provenance.snapshot()
        if self._outdated and trainer.is_global_zero and self._paths.best.is_file():
            kept = set_aside(self._paths.best).name
            log.info(f"With other {self._outdated}, the best policy is chosen anew. The earlier one is kept as {kept}.")
        self._outdated = None
        # First, because it holds the best policy too: after a crash in between, resuming writes best.ckpt again.
        trainer.save_checkpoint(str(self._paths.last), weights_only=False)
        self.last_model_path = str(self._paths.last)
        self._write_best(trainer)
        self._saved_step, now = self._position(progress), time.monotonic()
        self._next_time = now + max(SHORTEST_INTERVAL, TIME_PER_SAVE_TIME * (now - started))

    def _write_best(self, trainer: Trainer) -> None:
        if self._snapshot is not None:
            if trainer.is_global_zero and self._snapshot is not self._written:
                write_checkpoint(self._snapshot, self._paths.best)
            self._written, self.best_model_path = self._snapshot, str(self._paths.best)
        announce_checkpoints(trainer, self)
