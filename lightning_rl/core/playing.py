"""Playing whole episodes with a policy, for evaluation, `test`, `record` and diagnostics.

Which episodes are played is fixed beforehand: taking the first ones to end would favour short ones.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from lightning_rl.core.policy import Policy
from lightning_rl.core.rules import RulePolicy
from lightning_rl.data.run_data import PlayPlan
from lightning_rl.envs.batched.base import INFO
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.batched.pool import SimulatorPool
from lightning_rl.envs.batched.simulator import Start
from lightning_rl.envs.batched.vector_envs import VectorEnvs
from lightning_rl.envs.failures import EnvFailure, env_code
from lightning_rl.envs.spaces.checking import ObservationCheck
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.random_state import seed_globals
from lightning_rl.runs.steps import Step
from lightning_rl.utils.arrays import Column, library_of, to_host, to_place
from lightning_rl.utils.errors import RunError

LONGEST_EPISODE = 10_000  # in an env with no time limit, where a deterministic policy can loop for ever


@dataclass
class _Player:
    episode: int
    policy: Policy | RulePolicy
    obs: Any
    reward: float = 0.0
    length: int = 0


@dataclass
class Playing:
    make_policy: Callable[..., Policy | RulePolicy]  # from its `seed`
    group: EnvGroup
    check: ObservationCheck
    run: Progress
    plan: PlayPlan
    seed: int

    def steps(self) -> Generator[Step]:
        group, only = self.group, self.plan.only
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

        def begin(env: int) -> None:
            players.pop(env, None)
            if (number := next(numbers[env], None)) is not None:
                seed_globals((self.seed + number) % 2**32)  # for an env that draws from them
                if number != first + env and self.plan.renews_envs:
                    pool.call("renew", {env: None})
                run, options = self.run, self.group.options_for(number)
                start = Start(self.seed + number, None, run.seed, run.episode_count, options=options)
                [obs] = pool.call("begin", {env: start})
                players[env] = _Player(number, self.make_policy(seed=self.seed + number), self._checked(obs))

        limit = math.inf if pool.call("has_time_limit", {0: None})[0] else LONGEST_EPISODE
        for env in range(pool.count):
            begin(env)
        while players:
            actions = {env: player.policy(player.obs, player.reward) for env, player in players.items()}
            for (env, action), outcome in zip(actions.items(), pool.call("advance", actions), strict=True):
                player = players[env]
                obs, (next_obs, player.reward, terminated, truncated, info) = player.obs, outcome
                player.obs, player.length = self._checked(next_obs), player.length + 1
                _require_finite(player.reward)
                truncated = truncated or (not terminated and _is_cut(player.length, limit))
                frame = pool.call("frame", {env: None})[0] if self._wants_frame(player.episode, player.length) else None
                seen = obs, action, player.reward, player.obs
                yield Step(player.episode, *seen, terminated, truncated, info or {}, player.policy.memory[0], frame)
                if terminated or truncated:
                    begin(env)

    def _together(self, envs: VectorEnvs, first: int, size: int) -> Iterator[Step]:
        """The first episode of `size` envs, as numbers `first` and up. Envs that finish early go on, unheeded."""
        if first:  # the first batch starts from the seed that its caller set
            seed_globals((self.seed + first) % 2**32)
        envs.follow_run(self.run.seed, self.run.episode_count)
        envs.start(self.seed + first, self.group.options_for(first))
        policy = self.make_policy(seed=self.seed + first)
        limit = max(LONGEST_EPISODE, self.group.recipe.max_episode_steps or envs.time_limit)
        policy.memory = Column(policy.memory.shape[1:]).allocate(envs.place, envs.count)
        reward = Column().allocate(envs.place, envs.count)
        playing = range(min(size, (self.plan.episodes or first + size) - first))
        is_seen = self.plan.wants_observations or isinstance(policy, RulePolicy)
        latest = self._each(envs.parts, playing, is_seen)
        for length in count(1):
            if isinstance(policy, RulePolicy):
                actions = policy.for_batch(latest, envs.count)
            else:
                _, actions = policy.step(envs.observed["vector"], envs.observed["pixels"], reward)
            taken, outcome = to_host(actions).copy(), envs.step(actions)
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
                terminated = terminations[env]
                truncated = truncations[env] or (not terminated and _is_cut(length, limit))
                seen = before[env], taken[env], rewards[env], latest[env]
                info = {}
                if terminated or truncated:
                    info = {key: values[env] for key, values in facts.items() if not math.isnan(values[env])}
                    del latest[env]
                frame = to_host(frames[env]) if env in filmed else None
                yield Step(first + env, *seen, terminated, truncated, info, memory[env], frame)
            if not latest:
                return
            if "end" in outcome:
                envs.reset(outcome["end"])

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


def _is_cut(length: int, limit: float) -> bool:
    if length >= limit:
        warnings.warn(f"An episode was cut at {limit:,} steps; max_episode_steps sets that limit.", stacklevel=2)
    return length >= limit
