"""Judging an agent's policy by whole episodes, for Lightning's validation and test steps."""

import warnings
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lightning_rl.acting.player import EpisodePlayer, PlayPlan
from lightning_rl.acting.rules import RulePolicy
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.games.group import GameGroup
from lightning_rl.model.model import Model
from lightning_rl.model.rebuilding import without_targets
from lightning_rl.runs.episodes import Episode, Episodes
from lightning_rl.runs.progress import Evaluation, Progress, Purpose
from lightning_rl.runs.random_state import isolated
from lightning_rl.runs.ranks import Ranks
from lightning_rl.runs.steps import EndlessEpisode, Step, finished_episodes
from lightning_rl.training.games import game_results, play_games
from lightning_rl.training.limit_checks import SPARE_STEPS, LimitCheck, is_thorough, require_keys, spare_steps
from lightning_rl.utils.errors import EvaluationError, LightningRLError, describe_exception


@dataclass
class Evaluator:
    model: Model
    progress: Progress
    ranks: Ranks

    def play(self, envs: EnvGroup, plan: PlayPlan) -> Generator[Step]:
        """The steps of whole episodes, in envs that it opens and closes. Training is not affected."""
        model, seed = self.model, self._first_seed(envs, plan, "evaluation")
        if envs.scenarios:
            plan = replace(plan, episodes=min(plan.episodes or len(envs.scenarios), len(envs.scenarios)))
        check = ObservationCheck(model.env_observations, envs.recipe.name)
        make_policy = partial(model.playing_policy, explore=plan.explore)
        singly = plan.is_watched or isinstance(make_policy(), RulePolicy)  # a rule may keep its state in its module
        group = envs.for_plan(singly, render=plan.wants_frame is not None)
        with isolated(seed % 2**32, model.device):
            if isinstance(group, GameGroup):
                yield from play_games(model, group, check, self.progress, plan, seed)
            else:
                yield from EpisodePlayer(make_policy, group, check, self.progress, plan, seed).play()

    def evaluate(self, data: RunData, *, fitting: bool) -> dict[str, float]:
        """While fitting, the result also goes into the run's table."""
        progress = self.progress
        if fitting and not progress.steps:  # pretraining, so there is no policy yet
            progress.evaluation_returns = []
            return {}
        spare, steers = self._spare_steps(data, fitting=fitting)
        plan = PlayPlan(data.evaluation_count, spare_steps=spare)
        results, check = self._results(data, plan, "evaluation", "eval")
        if check and not (spare or check.is_clear):
            progress.evaluation_costs = None
        if check and steers and self._keeper:
            self._keeper.aim_by(check)
        if results and fitting:
            progress.evaluations.append(Evaluation(progress.steps, results["eval/return"], results["eval/return_std"]))
        return results

    def validate(self, data: RunData, held_out_losses: Callable[[], dict[str, float]]) -> dict[str, float]:
        """It logs for stock callbacks. While fitting, the Curves callback sends the results to the loggers."""
        fitting = self.model.trainer.state.fn == "fit"
        results = self.evaluate(data, fitting=fitting) | (held_out_losses() if fitting else {})
        recent = self.progress.episodes.recent()
        values = results | {f"train/{name}": recent[name] for name in ("return", "length") if recent}
        self.model.log_dict(values, logger=False if fitting else None, batch_size=1, sync_dist=True)
        return results

    def evaluate_weights(self, weights: dict[str, Any], data: RunData) -> dict[str, float]:
        """Earlier ones of this run, in the task that it has now reached."""
        own = without_targets(self.model)
        try:
            self.model.load_state_dict(weights, strict=False)
            return self.evaluate(data, fitting=False)
        finally:
            self.model.load_state_dict(own, strict=False)

    def test(self, data: RunData) -> dict[str, float]:
        episodes = data.episodes_to_play(None, data.eval_episodes or 10)
        return self._results(data, data.test_plan or PlayPlan(episodes, spare_steps=SPARE_STEPS), "test", "test")[0]

    def require_costs(self, data: RunData, *, training: bool) -> None:
        """Try a step, so that a key of `cost_limits` that an env lacks shows at once, with those that it has."""
        if not data.limits:
            return
        envs = [replace(data.training_envs, count=1)] if training and isinstance(data, EnvData) else []
        for each in envs + ([data.evaluation_envs(1)] if data.eval_episodes or not training else []):
            require_keys(data.limits, self.play(each, PlayPlan(1, wants_details=True)), each.recipe.name)

    def check_limits(self, data: RunData, plan: PlayPlan, episodes: list[Episode]) -> LimitCheck:
        """By the plan's episodes, and further ones. Those differ from step to step, so their luck evens out."""
        if any(total not in episodes[0].info for limit in data.limits for total in limit.totals):
            self.require_costs(data, training=False)

        def play(count: int, done: int) -> list[Episode]:
            seed = int(np.random.SeedSequence([plan.seed or 0, self.progress.steps, done]).generate_state(1)[0] >> 1)
            further = PlayPlan(count, seed, plan.explore, wants_steps=False)
            with closing(self.play(data.evaluation_envs(count), further)) as steps:
                return finished_episodes(steps)

        spare = 0 if data.eval_scenarios else plan.spare_steps
        check = LimitCheck(data.limits, episodes, spare, self._keeper.worst_episodes if self._keeper else {})
        check.play_on(play)
        return check

    @property
    def _keeper(self) -> Any:
        return next((part for part in self.model.active_parts if part.switch == "cost_limits"), None)

    def _spare_steps(self, data: RunData, *, fitting: bool) -> tuple[int, bool]:
        """And whether the evaluation may steer training. One that only the run's end brings about must not."""
        if not data.limits or data.stream is None:
            return SPARE_STEPS, False
        steps, interval = self.progress.steps, data.stream.epoch_rounds * data.stream.round_steps * self.ranks.count
        is_due = fitting and not steps % interval and is_thorough(steps, interval)
        return spare_steps(steps, interval) * (is_due or not fitting or self.model.trainer.should_stop), is_due

    def _first_seed(self, envs: EnvGroup, plan: PlayPlan, purpose: Purpose) -> int:
        return next(seed for seed in (plan.seed, envs.seed, self.progress.seed_for(purpose)) if seed is not None)

    def _results(
        self, data: RunData, plan: PlayPlan, purpose: Purpose, prefix: str
    ) -> tuple[dict[str, float], LimitCheck | None]:
        """The episodes' means, as TensorBoard tags. The first rank plays, and every rank gets the outcome."""
        outcome: list[Episode] | float | str = []
        cause = check = None
        if self.model.has_policy and data.env is not None and plan.episodes != 0 and self.ranks.rank == 0:
            try:
                envs = data.evaluation_envs(plan.envs_wanted)
                plan = replace(plan, seed=self._first_seed(envs, plan, purpose), wants_steps=plan.is_watched)
                with closing(self.play(envs, plan)) as steps:
                    outcome = finished_episodes(plan.watch(steps))
                check = self.check_limits(data, plan, outcome) if data.limits and outcome else None
            except Exception as error:
                if isinstance(error, EndlessEpisode) and purpose == "evaluation":  # a later policy may end it
                    warnings.warn(f"An evaluation has no score. {error}", stacklevel=1)
                    outcome = float(error.earned)
                elif self.ranks.count == 1:
                    raise
                else:
                    cause = error
                    outcome = str(error) if isinstance(error, LightningRLError) else describe_exception(error)
        episodes, check = self.ranks.gather((outcome, check))[0]
        self.progress.evaluation_costs = check.costs if check else None if data.limits else []
        if isinstance(episodes, str):
            raise EvaluationError(episodes) from cause
        if isinstance(episodes, float):
            self.progress.evaluation_returns = [episodes]
            return {}, None
        returns = self.progress.evaluation_returns = [float(episode.total_reward) for episode in episodes]
        if not episodes:
            return {}, None
        results = Episodes.of(episodes, like=self.progress.episodes).means(prefix)
        results[f"{prefix}/return_std"] = float(np.std(returns))
        results |= {f"{prefix}/limits/{cost.key}": cost.mean for cost in self.progress.evaluation_costs or ()}
        if isinstance(games := data.evaluation_envs(1), GameGroup):
            results |= game_results(self.model, games, episodes, prefix, is_ranked=data.ranks_policies)
        score = data.score(results[f"{prefix}/return"])
        return results if score is None else results | {f"{prefix}/normalized_score": score}, check
