"""The part of an agent that plays episodes: Lightning's validation and test steps."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space

from lightning_rl.core.compatibility import require_matching_spaces
from lightning_rl.core.learner import Learner
from lightning_rl.core.playing import Step, episode_means, finished_episodes, play
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import PlayPlan, RunData
from lightning_rl.envs.batched.pool import EnvPool
from lightning_rl.runs.progress import Episode, Evaluation, Purpose
from lightning_rl.runs.random_state import isolated
from lightning_rl.utils.errors import InputError


class Evaluator(Learner):
    data_kind: ClassVar[type[RunData]] = EnvData

    def held_out_losses(self) -> dict[str, float]:
        return {}

    def fit_to_spaces(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        """Get ready to play in an env with these spaces."""
        if self.is_built:
            require_matching_spaces(self.describe(), observation_space, action_space)
        else:
            self.build_for(observation_space, action_space)

    def play(
        self,
        pool: EnvPool,
        episodes: int | None,
        seed: int,
        *,
        explore: bool = False,
        wants_frame: Callable[[int, int], bool] | None = None,
    ) -> Generator[Step]:
        """The steps of whole episodes in the pool's envs, which are then closed. Training is not affected."""
        with isolated(seed, self.device):
            yield from play(
                lambda seed: self.policy(explore=explore, seed=seed),
                pool,
                self.progress,
                episodes=episodes,
                seed=seed,
                wants_frame=wants_frame,
            )

    def validation_step(self, batch: int, batch_idx: int) -> dict[str, float]:
        if self.trainer.sanity_checking:
            return {}
        progress, fitting = self.progress, self.trainer.state.fn == "fit"
        pretraining = fitting and not progress.steps  # so there is no policy yet
        episodes = [] if pretraining else self._evaluate(PlayPlan(self._data.eval_episodes), "evaluation")
        results = self._summarize(episodes, "eval") | (self.held_out_losses() if fitting else {})
        if episodes and fitting:
            progress.evaluations.append(Evaluation(progress.steps, results["eval/return"], results["eval/return_std"]))
        recent = episode_means(progress.episodes[-50:], "train")
        self._monitor(results | {tag: recent[tag] for tag in ("train/return", "train/length") if recent})
        return results

    def test_step(self, batch: int, batch_idx: int) -> None:
        plan = self._data.test_plan or PlayPlan(self._data.eval_episodes or 10)
        self._monitor(self._summarize(self._evaluate(plan, "test"), "test"))

    def _evaluate(self, plan: PlayPlan, purpose: Purpose) -> list[Episode]:
        data, episodes = self._data, []
        if self.has_policy and data.env is not None and plan.episodes != 0 and self.ranks.rank == 0:
            seed = self.progress.seed_for(purpose) if plan.seed is None else plan.seed
            if plan.watch is iter:
                pool = data.evaluation_pool(plan.episodes or 1)
            else:  # a watcher sees one episode at a time
                pool = EnvPool(data.evaluation_recipe, 1, data.info_keys, render=plan.wants_frame is not None)
            steps = self.play(pool, plan.episodes, seed, explore=plan.explore, wants_frame=plan.wants_frame)
            with closing(steps):
                episodes = finished_episodes(plan.watch(steps))
        return self.ranks.gather(episodes)[0]

    def _summarize(self, episodes: list[Episode], prefix: str) -> dict[str, float]:
        results = episode_means(episodes, prefix)
        if episodes:
            results[f"{prefix}/return_std"] = float(np.std([episode.total_reward for episode in episodes]))
            if (score := self._data.score(results[f"{prefix}/return"])) is not None:
                results[f"{prefix}/normalized_score"] = score
        return results

    def _monitor(self, values: dict[str, float]) -> None:
        """For stock callbacks. Curves go to the loggers another way, since `log` would plot them against batches."""
        self.log_dict(values, logger=False if self.trainer.state.fn == "fit" else None, batch_size=1)

    @property
    def _data(self) -> RunData:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, RunData):
            raise InputError(
                f"Give the Trainer an {self.data_kind.__name__}: trainer.fit(agent, {self.data_kind.__name__}(...))."
            )
        return data
