"""The run's folder, its `config.yaml` and `summary.json`, and the closing lines that say what is in it."""

import json
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

from lightning_rl.callbacks.loggers import tracked_runs
from lightning_rl.callbacks.protocol import AgentView, RunView, has_learned
from lightning_rl.callbacks.signals import Job
from lightning_rl.runs.config import config_text
from lightning_rl.runs.folder import RunPaths, next_version, read_summary
from lightning_rl.runs.limits import Shortfall
from lightning_rl.runs.trust import note_as_own
from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.files import Lock, latest, lock_folder, set_aside, write_text
from lightning_rl.utils.messages import log, quoted_path
from lightning_rl.utils.paths import as_path, is_remote
from lightning_rl.utils.plain_values import holds_object
from lightning_rl.utils.turns import cpu_seconds

SECONDS_BETWEEN_SUMMARIES = 1.0
SECONDS_BETWEEN_REMOTE_SUMMARIES = 30.0


def versions_folder(trainer: Trainer) -> Path:
    """Where a Trainer's runs go, as version_0, version_1 and so on."""
    if isinstance(trainer.logger, TensorBoardLogger | CSVLogger):
        return as_path(trainer.logger.root_dir)
    return as_path(trainer.default_root_dir) / "lightning_logs"


class RunFolder(Callback):
    """Keeps other runs out of the folder, records how to repeat this one, and ends by saying where everything is.

    Args:
        path: By default the logger's directory.
        config: More entries for `config.yaml`.
        reuse: Whether the folder may already hold a run without its checkpoint being resumed. Its files are kept.
    """

    def __init__(
        self, path: str | Path | None = None, config: dict[str, Any] | None = None, reuse: bool = False
    ) -> None:
        self.path, self.config, self.reuse = path, config or {}, reuse
        self.folder: Path | None = None  # once a run has it
        self.job: Job | None = None
        self._lock: Lock | None = None
        self._tracked_runs: dict[str, str] = {}

    def on_fit_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        folder = pl_module.run.folder = self.folder or pl_module.ranks.gather(self._choose(trainer))[0]
        if not trainer.is_global_zero:
            self.folder = folder
            return
        lock, self._paths = lock_folder(folder), RunPaths(folder)
        resumes_here = trainer.ckpt_path and folder.resolve() in as_path(trainer.ckpt_path).resolve().parents
        if not (self.reuse or resumes_here or (self.folder and pl_module.progress.cycles)):
            try:
                self._paths.require_no_run()
            except InputError:
                lock.release()
                raise
        self._lock, self.folder, self._has_started = lock, folder, False
        summary = read_summary(folder, strict=False)
        self._id = summary.get("id") or uuid.uuid4().hex
        # Unknown for a run that began in another folder, or in a release that did not count it.
        spent = summary.get("cpu_seconds") if pl_module.progress.cycles else 0
        self._cpu_start = None if spent is None else cpu_seconds() - spent

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        if self._lock is None:
            return
        self._set_aside_other_results(trainer, pl_module)
        config = {
            "seed_everything": pl_module.progress.seed,
            "model": pl_module.config_entry(),
            "data": pl_module.run.data.config_entry(),
        }
        config |= pl_module.run.options | self.config
        write_text(self._paths.config, config_text(config))
        self._has_started, self._tracked_runs = True, tracked_runs(trainer)  # without a config the folder holds no run
        if self.job is not None:
            self.job.mark(self._paths.root)
        self._write_summary(pl_module)
        note_as_own(self._paths.root, config)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        # With thousands of envs an epoch can be over sooner than the disk has synced.
        wait = SECONDS_BETWEEN_SUMMARIES if pl_module.run.data.is_batched else 0
        if is_remote(self.folder):
            wait = SECONDS_BETWEEN_REMOTE_SUMMARIES
        if self._lock is not None and time.monotonic() >= self._summary_time + wait:
            self._write_summary(pl_module)

    def on_fit_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        run, progress = pl_module.run, pl_module.progress
        if run.status == "running":
            run.status = "finished"
        if self._lock is not None:
            self._write_summary(pl_module)
            self._release()
            log.info(f"Trained for {progress.steps:,} steps in {progress.seconds:.0f} s. The run is in {run.folder}")
            for line in next_steps(trainer, pl_module):
                log.info(f"  {line}")
            if doubt := doubt_of_limits(run):
                log.warning(doubt)

    def on_exception(self, trainer: Trainer, pl_module: AgentView, exception: BaseException) -> None:
        if self._lock is None:
            return
        run = pl_module.run
        run.status = "failed" if isinstance(exception, Exception) else "interrupted"
        if self._has_started:
            with suppress(RunError):  # the disk may be the cause
                self._write_summary(pl_module)
        self._release()
        if self._has_started and self._paths.last.is_file():
            log.info(
                f"Stopped at step {pl_module.progress.steps:,}. To go on from the last checkpoint: "
                f"{way_to_resume(pl_module, self._paths)}"
            )

    def requeue(self) -> bool:
        """Have SLURM start this job again. Only the process that writes the folder asks."""
        return self._lock is not None and self.job is not None and self.job.requeue(self._paths.root)

    def _choose(self, trainer: Trainer) -> Path:
        if self.path is not None:
            return as_path(self.path)
        if isinstance(trainer.logger, TensorBoardLogger | CSVLogger):
            return as_path(trainer.logger.log_dir)
        return next_version(versions_folder(trainer))

    def _set_aside_other_results(self, trainer: Trainer, agent: AgentView) -> None:
        """Unless the run goes on from where they end. The tables keep their own copies as they are cut back."""
        paths, summary = self._paths, read_summary(self._paths.root, strict=False)
        results = [paths.best, latest(paths.summary)]
        is_level = agent.progress.cycles and summary.get("steps") == agent.progress.steps
        if trainer.ckpt_path and as_path(trainer.ckpt_path).resolve() == paths.last.resolve():
            goes_on = is_level or summary.get("status") not in ("finished", "solved")  # a kill leaves the summary ahead
        else:
            goes_on = is_level and not trainer.ckpt_path
            results.append(paths.last)
        for path in results:
            if not goes_on and path.is_file():
                log.info(f"The earlier {path} is kept as {set_aside(path).name}.")

    def _release(self) -> None:
        assert self._lock is not None
        self._lock.release()
        self._lock = None

    def _write_summary(self, agent: AgentView) -> None:
        run, progress = agent.run, agent.progress
        summary = {
            "id": self._id,
            "algorithm": type(agent).__name__,
            "env": run.data.stored("env"),
            "seed": progress.seed,
            "status": run.status,
            "steps": progress.steps,
            "budget": progress.budget,
            "updates": progress.updates,
            "episodes": progress.episode_count,
            "seconds": round(progress.seconds, 2),
            "cpu_seconds": None if self._cpu_start is None else round(cpu_seconds() - self._cpu_start, 2),
            "compiled": run.compiled,
            "best": run.best.record() if run.best else None,
            "last_evaluation": progress.evaluations[-1]._asdict() if progress.evaluations else None,
            "evaluation_seed": progress.seed_for("evaluation") if run.data.fixed_seed is None else run.data.fixed_seed,
        }
        summary |= {"simulator_tags": sorted(tags)} if (tags := agent.metrics.simulator_tags) else {}
        summary |= {"self_play": True} if run.data.plays_itself else {}
        summary |= {"tracked_runs": self._tracked_runs} if self._tracked_runs else {}
        write_text(self._paths.summary, json.dumps(summary, indent=2) + "\n", keep=False)
        self._summary_time = time.monotonic()


def way_to_resume(agent: AgentView, paths: RunPaths) -> str:
    if _is_from_script(agent) or holds_object([agent.config_entry(), agent.run.data.config_entry()]):
        return f"trainer.fit(agent, data, ckpt_path={str(paths.last)!r})"
    return paths.resume_command


def _is_from_script(agent: AgentView) -> bool:
    """No command can import its class."""
    return type(agent).__module__ == "__main__"


def next_steps(trainer: Trainer, agent: AgentView) -> list[str]:
    run, best = agent.run, agent.run.best
    assert run.folder is not None
    paths = RunPaths(run.folder)
    boards = [as_path(each.log_dir) for each in trainer.loggers if isinstance(each, TensorBoardLogger)]
    lines = [f"Curves: tensorboard --logdir {quoted_path(folder)}" for folder in boards]
    if run.status == "finished" and agent.progress.steps < agent.progress.budget:
        go_on = f" Go on: {way_to_resume(agent, paths)}" if paths.last.is_file() else ""
        lines.append(f"A limit or callback of the Trainer ended it before its budget.{go_on}")
    if best is None:
        return lines
    if best.score is not None:
        meaning = f"best.ckpt is from step {best.step:,}, with a mean {best.by} return of {best.score:.1f}."
    elif not has_learned(agent):
        meaning = "best.ckpt holds untrained weights: the budget ended before the first update."
    elif not run.data.ranks_policies:
        meaning = "best.ckpt holds the final weights. To rank policies in this game, name fixed eval_opponents."
    elif best.by == "evaluation" and agent.progress.evaluation_returns:
        meaning = f"best.ckpt is from step {best.step:,}. It has no return, since one of its episodes never ended."
    elif best.by == "training":
        meaning = "best.ckpt holds the final weights: there were too few episodes to rank policies."
    else:
        meaning = (
            "best.ckpt holds the final weights: nothing was evaluated in an env, so there is no return to rank by."
        )
    if (
        agent.has_policy
        and run.data.env is not None
        and not _is_from_script(agent)
        and not holds_object([run.data.stored(name) for name in ("env", "env_kwargs", "wrappers")])
    ):
        lines.append(f"Test:   lightning-rl test --ckpt_path {quoted_path(paths.best)}")
    elif agent.has_policy:
        lines.append(f"Use:    policy = lightning_rl.load({str(run.folder)!r}).policy()")
    return [meaning, *(f"Its {cost}." for cost in best.costs), *lines]


def doubt_of_limits(run: RunView) -> str | None:
    if not run.data.limits or run.best is None:
        return None
    if not run.best.costs:
        return "No policy was checked against cost_limits. Use `test` before you rely on one."
    verdict = Shortfall.of(run.best.costs).verdict
    if verdict == "over":
        return "No policy kept cost_limits. best.ckpt holds the one that came nearest."
    if run.best.by == "training":
        return "Only the exploring policy was checked against cost_limits. Use `test` for the one that you will run."
    if verdict == "cannot tell":
        return "best.ckpt kept cost_limits on average, which may be luck. Use `test`, or raise eval_episodes."
    return None
