"""Stopping when the task is solved."""

from typing import Any, Literal

from lightning.pytorch import Callback, Trainer

from lightning_rl.callbacks.protocol import AgentView, has_learned
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.runs.episodes import WINDOW
from lightning_rl.runs.limits import Cost, Shortfall, measure_all
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log
from lightning_rl.utils.settings import Count, Real, checked


class StopOnReward(Callback):
    """Stop once a return reaches a threshold.

    Args:
        threshold: A return, or `auto` for the threshold that the env is registered with.
        window: The number of training episodes to average. So many must have been played, and one by each env.
        by: `training` watches that average, and `evaluation` the mean of each evaluation, as offline runs always do.
            So do runs with `cost_limits`, if they evaluate, and they stop only for a policy that is within those.
    """

    def __init__(
        self,
        threshold: float | Literal["auto"] = "auto",
        window: int = WINDOW,
        by: Literal["training", "evaluation"] = "training",
    ) -> None:
        self.threshold = checked("The reward to stop at", threshold, Real | Literal["auto"])
        self.window = checked("window", window, Count)
        self.by = checked("by", by, Literal["training", "evaluation"])
        self._solved_at: tuple[float, int] | None = None

    def check(self, data: RunData) -> None:
        """Find the threshold, or refuse data that could never reach it."""
        if not data.ranks_policies:
            raise InputError("There is no return to stop on in self-play. Name fixed eval_opponents to measure one.")
        by_training = self.by == "training" and isinstance(data, EnvData) and not data.plays_itself
        if not by_training and (data.env is None or not data.eval_episodes):
            raise InputError("There is no return to stop on: this run does not evaluate in an env.")
        target: Any = self.threshold
        if target == "auto":
            target = data.recipe.reward_threshold()
        if target is None:
            raise InputError(f"{data.recipe.name} has no registered reward threshold. Give a number to stop at.")
        is_checked = bool(data.limits and data.eval_episodes)  # only an evaluation plays the policy that is handed over
        self._target, self._watches_training = target, by_training and not is_checked

    def setup(self, trainer: Trainer, pl_module: AgentView, stage: str) -> None:
        if stage == "fit":
            self.check(trainer.datamodule)  # type: ignore[attr-defined]

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._seen = len(pl_module.progress.episodes)
        pl_module.progress.episodes.save_at_least(self.window)
        if self._solved_at == (self._target, pl_module.progress.steps):
            self._stop(trainer, pl_module, "The run had already reached")

    def on_train_batch_start(self, trainer: Trainer, pl_module: AgentView, batch: Any, batch_idx: int) -> None:
        self._watch_training(trainer, pl_module)

    def on_train_batch_end(self, trainer: Trainer, pl_module: AgentView, *_: Any) -> None:
        if pl_module.run.status != "solved":  # episodes may have ended in the cycle's later rounds
            self._watch_training(trainer, pl_module)

    def on_validation_batch_end(self, trainer: Trainer, pl_module: AgentView, outputs: Any, *_: Any, **__: Any) -> None:
        watching = trainer.state.fn == "fit" and not self._watches_training and "eval/return" in outputs
        watching = watching and _are_within(pl_module.progress.evaluation_costs)
        if watching and has_learned(pl_module) and outputs["eval/return"] >= self._target:
            self._stop(trainer, pl_module, f"Evaluation averaged {outputs['eval/return']:.1f}, which reaches")

    def state_dict(self) -> dict[str, Any]:
        return {"solved_at": self._solved_at}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._solved_at = state_dict["solved_at"]

    def _watch_training(self, trainer: Trainer, agent: AgentView) -> None:
        progress = agent.progress
        if self._watches_training and len(progress.episodes) > self._seen and has_learned(agent):
            mean, self._seen = progress.mean_return(self.window), len(progress.episodes)
            if mean is None or mean < self._target:
                return
            if _are_within(measure_all(agent.run.data.limits, progress.episodes.recent_info(self.window))):
                self._stop(trainer, agent, f"The last {self.window} episodes averaged {mean:.1f}, which reaches")

    def _stop(self, trainer: Trainer, agent: AgentView, reason: str) -> None:
        trainer.should_stop, agent.run.status = True, "solved"
        self._solved_at = self._target, agent.progress.steps
        if trainer.is_global_zero:
            log.info(f"{reason} {self._target:g}. Stopping at step {agent.progress.steps:,}.")


def _are_within(costs: list[Cost] | None) -> bool:
    return costs is not None and Shortfall.of(costs).verdict == "within"
