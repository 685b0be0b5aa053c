"""Playing whole episodes with a policy, for evaluation, `test`, `record` and diagnostics.

Which episodes are played is fixed beforehand: taking the first ones to end would favour short ones.
"""

import copy
import math
import random
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np
import torch

from lightning_rl.acting.policy import Policy
from lightning_rl.acting.rules import RulePolicy
from lightning_rl.envs.batched.base import INFO
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.batched.journaled_env import JournaledEnv, Start
from lightning_rl.envs.batched.pool import SimulatorPool
from lightning_rl.envs.batched.vector_envs import VectorEnvs
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.failures import EnvFailure, as_failure, env_code, require_five_values
from lightning_rl.envs.masks import share_of
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.steps import EndlessEpisode, Step
from lightning_rl.utils.arrays import Column, library_of, to_host, to_place
from lightning_rl.utils.errors import FAULTS, RunError

LONGEST_EPISODE = 200_000  # in an env with no time limit, where a deterministic policy can loop for ever
FLOAT32, NO_PIXELS = np.dtype(np.float32), np.empty((1, 0), np.uint8)
FEW_ENVS = 16


@dataclass(frozen=True)
class PlayPlan:
    """Which episodes to play, and who watches."""

    episodes: int | None  # None goes on until `watch` stops
    seed: int | None = None
    explore: bool = False
    wants_frame: Callable[[int, int], bool] | None = None  # of the episode's number and the step's
    watch: Callable[[Iterator[Any]], Iterator[Any]] = iter
    wants_observations: bool = False  # in its steps; a batched env's are otherwise left out
    renews_envs: bool = True  # for each episode
    wants_details: bool = False  # in its steps: observations, all of `info`, and what the policy thinks
    wants_steps: bool = True  # else it is played only for `finished_episodes`, which is quicker
    only: int | None = None  # one of the episodes, as it goes when all are played

    @property
    def is_watched(self) -> bool:
        return self.watch is not iter or self.wants_frame is not None or self.wants_observations

    @property
    def envs_wanted(self) -> int:
        """Episodes wait in memory for those before them, so few are played at once where that could be many."""
        return min(self.episodes or FEW_ENVS, FEW_ENVS) if self.wants_observations else self.episodes or FEW_ENVS


@dataclass
class _Player:
    episode: int
    policy: Policy | RulePolicy
    obs: Any
    reward: float = 0.0
    length: int = 0
    earned: float = 0.0

    def act(self, obs: Any, reward: float) -> Any:
        policy = self.policy
        if type(policy) is Policy and policy.observations.is_flat and obs.dtype is FLOAT32:
            # It is checked already, and packing it again would cost as much as the network.
            _, actions = policy.step(obs.reshape(1, -1), NO_PIXELS, np.array([reward], np.float32))
            return policy.actions.for_caller(actions, batched=False)
        return policy(obs, reward)


@dataclass
class Playing:
    make_policy: Callable[..., Policy | RulePolicy]  # from its `seed`
    group: EnvGroup
    check: ObservationCheck
    run: Progress
    plan: PlayPlan
    seed: int
    _plain_type: Any = None  # of an observation that needs only a look at its shape and values

    def steps(self) -> Generator[Step]:
        group, only = self.group, self.plan.only
        if isinstance(policy := self.make_policy(), Policy):
            policy.catch_up()
        try:
            if not group.is_batched:
                with closing(group.pool()) as pool:
                    yield from self._singly(pool)
                return
            first = 0
            while first < (self.plan.episodes or math.inf):
                with closing(group.vector_envs(self.check)) as envs:
                    size = 1 if group.scenarios else envs.count
                    if only is not None:
                        yield from (step for step in self._together(envs, only - only % size, size) if step[0] == only)
                        return
                    steps = self._together(envs, first, size)
                    yield from _one_by_one(steps, first) if self.plan.is_watched else steps
                first += size
        except EnvFailure as failure:
            when = f"while the policy of step {self.run.steps} was being evaluated"
            raise RunError(failure.describe(group.recipe.name, when)) from failure

    def _singly(self, pool: SimulatorPool) -> Iterator[Step]:
        """Episode i has a new env and the seed `seed + i`, so the number of envs changes nothing."""
        first, end = (0, self.plan.episodes) if self.plan.only is None else (self.plan.only, self.plan.only + 1)
        numbers = [islice(count(), first + env, end, pool.count) for env in range(pool.count)]
        players: dict[int, _Player] = {}
        renews = self.plan.renews_envs and self.group.recipe.may_keep_traces
        is_shown = self.plan.wants_details or self.plan.wants_frame is not None

        def begin(env: int) -> None:
            players.pop(env, None)
            if (number := next(numbers[env], None)) is not None:
                _seed_globals(self.seed + number)
                if number != first + env and renews:
                    pool.call("renew", {env: None})
                run, options = self.run, self.group.options_for(number)
                start = Start(self.seed + number, None, run.seed, run.episode_count, options=options)
                [obs] = pool.call("begin", {env: start})
                players[env] = _Player(number, self.make_policy(seed=self.seed + number), self._checked(obs))

        limit = math.inf if pool.call("has_time_limit", {0: None})[0] else self._longest
        for env in range(pool.count):
            begin(env)
        if self.plan.wants_details:
            pool.call("take_infos", {0: None})  # from now on it keeps them
        while players and not (self.plan.wants_steps or self.group.subprocesses):
            yield self._whole_episode(players[0], pool.simulators[0], limit)
            begin(0)
        while players:
            actions = {env: player.act(player.obs, player.reward) for env, player in players.items()}
            for (env, action), outcome in zip(actions.items(), pool.call("advance", actions), strict=True):
                player, (next_obs, reward, terminated, truncated, info) = players[env], outcome
                obs, next_obs, memory = player.obs, self._checked(next_obs), player.policy.memory[0]
                player.obs, player.reward, player.length = next_obs, reward, player.length + 1
                _require_finite(reward)
                player.earned += reward
                if player.length >= limit and not (terminated or truncated):
                    raise self._endless(player.length, player.earned)
                step = Step(player.episode, obs, action, reward, next_obs, terminated, truncated, info or {}, memory)
                yield self._shown(step, player, pool, env) if is_shown else step
                if terminated or truncated:
                    begin(env)

    def _whole_episode(self, player: _Player, simulator: JournaledEnv, limit: float) -> Step:
        """Only its last step, with all the rewards. Handing on each step would cost as much as a small env does."""
        act = player.policy.__call__ if isinstance(player.policy, RulePolicy) else player.act
        step, plain_type, plain_shape = simulator.env.step, self._plain_type, self.check.plain_shape
        obs, reward, info, terminated, truncated, rewards = player.obs, 0.0, None, False, False, list[float]()
        for _ in count() if math.isinf(limit) else range(int(limit)):
            action = act(obs, reward)
            try:
                result: Any = step(action)
                if type(result) is not tuple or len(result) != 5:
                    require_five_values(result)
                obs, reward, terminated, truncated, _ = result
                if type(reward) is not float or terminated is not False or truncated is not False:
                    obs, reward, terminated, truncated, info = simulator.outcome_of(result)
            except FAULTS as error:
                raise as_failure(error) from error
            is_plain = type(obs) is np.ndarray and obs.dtype is plain_type and obs.shape == plain_shape
            if not (is_plain and math.isfinite(sum(obs.tolist(), reward))):
                obs = self._checked(obs)
                _require_finite(reward)
            rewards.append(reward)
            if info is not None:
                break
        else:
            raise self._endless(len(rewards), sum(rewards))
        return Step(
            player.episode,
            None,
            action,
            reward,
            obs,
            terminated,
            truncated,
            info,
            player.policy.memory[0],
            rewards=rewards,
        )

    @property
    def _longest(self) -> float:
        """A caller that counts steps, and not episodes, stops by itself."""
        return math.inf if self.plan.episodes is None else LONGEST_EPISODE

    def _endless(self, length: int, earned: float) -> EndlessEpisode:
        error = EndlessEpisode(
            f"An episode of {self.group.recipe.name} had not ended after {length:,} steps, so it has no return. "
            "Say how long an episode may last, with max_episode_steps (--data.max_episode_steps)."
        )
        error.earned = earned
        return error

    def _shown(self, step: Step, player: _Player, pool: SimulatorPool, env: int) -> Step:
        if self._wants_frame(step.episode, player.length):
            step = step._replace(frame=pool.call("frame", {env: None})[0])
        if self.plan.wants_details:
            [[info]] = pool.call("take_infos", {env: None})
            step = step._replace(whole_info=info, appraisal=player.policy.inspect(step.obs))
        return step

    def _together(self, envs: VectorEnvs, first: int, size: int) -> Iterator[Step]:
        """The first episode of `size` envs, as numbers `first` and up. Envs that finish early go on, unheeded."""
        if first:  # the first batch starts from the seed that its caller set
            _seed_globals(self.seed + first)
        envs.follow_run(self.run.seed, self.run.episode_count)
        envs.start(self.seed + first, self.group.options_for(first))
        policy = self.make_policy(seed=self.seed + first)
        limit, earned = max(self._longest, self.group.recipe.max_episode_steps or envs.time_limit), [0.0] * envs.count
        policy.memory = Column(policy.memory.shape[1:]).allocate(envs.place, envs.count)
        reward = Column().allocate(envs.place, envs.count)
        playing = range(min(size, (self.plan.episodes or first + size) - first))
        details, is_nested = self.plan.wants_details, policy.actions.space.shape is None
        is_seen = self.plan.wants_observations or details or isinstance(policy, RulePolicy)
        if details:
            envs.take_infos()  # from now on it keeps them
        latest = self._each(envs.parts, playing, is_seen)
        for length in count(1):
            if isinstance(policy, RulePolicy):
                actions = policy.for_batch(latest, envs.observed["vector"])
            else:
                _, actions = policy.step(envs.observed["vector"], envs.observed["pixels"], reward)
            appraisals = self._appraisals(policy, envs) if details else {}
            taken, outcome = to_host(actions).copy(), envs.step(actions)
            [infos] = envs.take_infos() if details else [{}]
            envs.check()
            self._require_usable(outcome["next_vector"])
            reward, memory = to_place(outcome["reward"], envs.place, "float32"), to_host(policy.memory)
            rewards, truncations = outcome["reward"].tolist(), envs.truncated.tolist()
            terminations = outcome["terminated"].tolist() if "end" in outcome else [False] * envs.count
            facts = {
                name.removeprefix(INFO): values.tolist() for name, values in outcome.items() if name.startswith(INFO)
            }
            before, latest = latest, self._each(envs.successor_parts, list(latest), is_seen)
            filmed = [env for env in latest if self._wants_frame(first + env, length)]
            with env_code():
                frames: Any = envs.env.render() if filmed else None
            for env in list(latest):
                _require_finite(rewards[env])
                terminated, truncated = terminations[env], truncations[env]
                earned[env] += rewards[env]
                if length >= limit and not (terminated or truncated):
                    raise self._endless(length, earned[env])
                action = policy.actions.for_caller(taken[env][None], batched=False) if is_nested else taken[env]
                seen = before[env], action, rewards[env], latest[env]
                info = {}
                if terminated or truncated:
                    info = {key: values[env] for key, values in facts.items() if not math.isnan(values[env])}
                    del latest[env]
                frame = to_host(frames[env]) if env in filmed else None
                step = Step(first + env, *seen, terminated, truncated, info, memory[env], frame)
                if details:
                    own = infos.get("final_info", infos) if terminated or truncated else infos
                    whole_info = share_of(own, env, without=("_", "final_obs", "final_info"))
                    step = step._replace(whole_info=whole_info, appraisal=share_of(appraisals, env))
                yield step
            if not latest:
                return
            if "end" in outcome:
                envs.reset(outcome["end"])

    def _appraisals(self, policy: Policy | RulePolicy, envs: VectorEnvs) -> dict[str, np.ndarray]:
        on_host = copy.copy(policy)
        on_host.memory = to_host(policy.memory)
        return on_host.inspect(self.check.observations.nest([to_host(part) for part in envs.parts]))

    def _each(self, parts: list[Any], envs: Iterable[int], is_seen: bool) -> dict[int, Any]:
        """These envs' observations, or None for each where no one looks at them."""
        if not is_seen:
            return dict.fromkeys(envs)
        parts = [to_host(part) for part in parts]
        return {env: self.check.observations.nest([part[env].copy() for part in parts]) for env in envs}

    def _checked(self, obs: Any) -> Any:
        """In the shapes of its space, and a copy: some envs write each observation over the last."""
        observations, parts = self.check.observations, [part.copy() for part in self.check.single(obs)]
        if observations.is_flat:
            if parts[0].ndim == 1 and parts[0].dtype.kind == observations.leaves[0].space.dtype.kind == "f":
                self._plain_type = parts[0].dtype
            self._require_usable(parts[0].reshape(1, -1))
        elif observations.vector_size:
            self._require_usable(observations.join([part[None] for part in parts], np)[0])
        return observations.nest(parts)

    def _require_usable(self, vectors: Any) -> None:
        if not library_of(vectors).isfinite(vectors).all():
            raise EnvFailure("returned an observation that is NaN or infinite")
        if fault := self.check.wrong_choice(vectors):
            raise fault[1]

    def _wants_frame(self, episode: int, length: int) -> bool:
        return self.plan.wants_frame is not None and self.plan.wants_frame(episode, length - 1)


def _seed_globals(seed: int) -> None:
    """For an env or a rule that draws from them. `torch.manual_seed` takes longer than a short episode."""
    random.seed(seed % 2**32)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed % 2**32)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed % 2**32)


def _one_by_one(steps: Iterable[Step], episode: int) -> Iterator[Step]:
    """Holds each episode's steps back until those before it have ended."""
    waiting: defaultdict[int, list[Step]] = defaultdict(list)
    for step in steps:
        waiting[step.episode].append(step)
        while ready := waiting.pop(episode, None):
            yield from ready
            episode += ready[-1].terminated or ready[-1].truncated


def _require_finite(reward: float) -> None:
    if not math.isfinite(reward):
        raise EnvFailure("returned a reward that is NaN or infinite")
