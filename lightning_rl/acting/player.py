"""Playing whole episodes with a policy, for evaluation, `test`, `record` and diagnostics.

Which episodes are played is fixed beforehand: taking the first ones to end would favour short ones.
"""

import copy
import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from types import MethodType
from typing import Any

import numpy as np
import torch

from lightning_rl.acting.familiarity import Tally
from lightning_rl.acting.policy import Policy
from lightning_rl.acting.rules import RulePolicy
from lightning_rl.acting.shared_policy import TeamPolicy, with_agents
from lightning_rl.envs.batched.base import INFO
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.batched.journaled_env import Outcome, Start
from lightning_rl.envs.batched.pool import SimulatorPool
from lightning_rl.envs.batched.vector_envs import VectorEnvs
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.failures import EnvFailure, as_failure, env_code, require_five_values
from lightning_rl.envs.games.group import GameGroup
from lightning_rl.envs.masks import share_of
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.envs.teams.team import Moment
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.steps import EndlessEpisode, Step
from lightning_rl.utils.arrays import Column, to_host, to_place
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
    spare_steps: int = 0  # for further episodes, while these cannot tell whether the data's cost limits are kept
    tally: Tally | None = None  # it counts the steps that are unfamiliar to the policy

    @property
    def is_watched(self) -> bool:
        return self.watch is not iter or self.wants_frame is not None or self.wants_observations

    @property
    def envs_wanted(self) -> int:
        """Episodes wait in memory for those before them, so few are played at once where that could be many."""
        return min(self.episodes or FEW_ENVS, FEW_ENVS) if self.wants_observations else self.episodes or FEW_ENVS


@dataclass
class _Episode:
    """One that is being played."""

    number: int
    policy: Any
    obs: Any
    rewards: list[float] = field(default_factory=list)


@dataclass
class EpisodePlayer:
    make_policy: Callable[..., Policy | RulePolicy]  # from its `seed`
    group: EnvGroup
    check: ObservationCheck
    run: Progress
    plan: PlayPlan
    seed: int

    def play(self) -> Generator[Step]:
        """It opens and closes the envs, as often as the plan needs."""
        group, only = self.group, self.plan.only
        first, end = 0, sys.maxsize if self.plan.episodes is None else self.plan.episodes
        try:
            while first < end:
                envs: Any = VectorEnvs(group.make(), self.check, group.info_keys) if group.is_batched else group.pool()
                with closing(envs):
                    seats = _Together(self, envs) if group.is_batched else _Apart(self, envs)
                    if only is not None:
                        first = only - only % seats.capacity
                        end = min(end, first + seats.capacity)
                    steps = self._steps(seats, range(first, min(end, first + seats.capacity)))
                    if only is not None:
                        steps = (step for step in steps if step.episode == only)
                    elif self.plan.is_watched and seats.count > 1:
                        steps = _one_by_one(steps, first)
                    yield from steps
                first += seats.capacity
        except EnvFailure as failure:
            when = f"while the policy of step {self.run.steps} was being evaluated"
            raise RunError(failure.describe(group.recipe.name, when)) from failure

    def new_policy(self, seed: int) -> Policy | RulePolicy:
        policy = self.make_policy(seed=seed)
        if self.plan.tally is not None:
            self.plan.tally.watch(policy)
        return policy

    def _steps(self, seats: "_Apart | _Together", numbers: range) -> Iterator[Step]:
        """The envs take these episodes in turn."""
        playing = {env: seats.begin(env, number) for env, number in enumerate(numbers[: seats.count])}
        # A caller that counts steps, and not episodes, stops by itself.
        limit = math.inf if self.plan.episodes is None else max(LONGEST_EPISODE, seats.time_limit)
        while playing:
            for env, outcome in seats.step(playing, limit):
                episode, (obs, reward, _, _, info) = playing[env], outcome
                if not math.isfinite(reward):
                    raise EnvFailure("returned a reward that is NaN or infinite")
                episode.rewards.append(reward)
                if info is None and len(episode.rewards) >= limit:
                    raise self._endless(episode.rewards)
                if self.plan.wants_steps or info is not None:
                    yield self._step(seats, env, episode, outcome)
                episode.obs = obs
                if info is not None:
                    del playing[env]
                    if (number := episode.number + seats.count) in numbers:
                        playing[env] = seats.begin(env, number)

    def _step(self, seats: "_Apart | _Together", env: int, episode: _Episode, outcome: Outcome) -> Step:
        plan, (obs, reward, terminated, truncated, info) = self.plan, outcome
        action, memory = seats.choice(env, episode)
        is_filmed = plan.wants_frame is not None and plan.wants_frame(episode.number, len(episode.rewards) - 1)
        frame = seats.frame(env) if is_filmed else None
        details = seats.details(env, episode, is_over=info is not None) if plan.wants_details else (None, None)
        seen = episode.obs, action, reward, obs, terminated, truncated, info or {}
        (whole_info, thoughts), rewards = details, None if info is None else episode.rewards
        step = Step(episode.number, *seen, memory, frame, whole_info, thoughts, rewards)
        return with_agents(step, self.group) if plan.wants_steps and isinstance(self.group, TeamGroup) else step

    def _endless(self, rewards: list[float]) -> EndlessEpisode:
        error = EndlessEpisode(
            f"An episode of {self.group.recipe.name} had not ended after {len(rewards):,} steps, so it has no return. "
            "Say how long an episode may last, with max_episode_steps (--data.max_episode_steps)."
        )
        error.earned = sum(rewards)
        return error


class _Apart:
    """Ordinary envs, or teams. Episode i has a new env, its own policy and the seed `seed + i`, in whichever env."""

    def __init__(self, player: EpisodePlayer, pool: SimulatorPool) -> None:
        self.player, self.pool, self.count, plan = player, pool, pool.count, player.plan
        self.capacity = sys.maxsize if plan.only is None else 1  # episodes, before the envs must be opened again
        self.time_limit = math.inf if pool.call("has_time_limit", {0: None})[0] else 0
        self._renews = plan.renews_envs and player.group.recipe.may_keep_traces
        self._is_hurried = not (plan.wants_steps or player.group.subprocesses)
        self._actions: dict[int, Any] = {}  # each env's latest
        self._plain_type: Any = None
        self._checks = {  # by an agent's slot
            slot: ObservationCheck(player.check.observations.of_team(team), player.check.env_name) if team else None
            for team, slots in getattr(player.group, "teams", {}).items()
            for slot in slots
        }
        if plan.wants_details:
            pool.call("take_infos", {0: None})  # from now on it keeps them

    def begin(self, env: int, number: int) -> _Episode:
        run, group, seed = self.player.run, self.player.group, self.player.seed + number
        _seed_globals(seed)
        if self._renews and env in self._actions:
            self.pool.call("renew", {env: None})
        start = Start(seed, None, run.seed, run.episode_count, options=group.options_for(number))
        [obs] = self.pool.call("begin", {env: start})
        policy: Any = self.player.new_policy(seed)
        if isinstance(group, TeamGroup) and not isinstance(group, GameGroup):  # whose policy seats its players
            policy = TeamPolicy(policy, group)
        return _Episode(number, policy, self._checked(obs))

    def step(self, playing: dict[int, _Episode], limit: float) -> Iterable[tuple[int, Outcome]]:
        if self._is_hurried:
            outcomes = [self._whole_episode(playing[0], limit)]
        else:
            actions = {env: _act(each.policy, each.obs, *each.rewards[-1:]) for env, each in playing.items()}
            self._actions |= actions
            outcomes = self.pool.call("advance", actions)
        return [(env, (self._checked(each[0]), *each[1:])) for env, each in zip(playing, outcomes, strict=True)]

    def choice(self, env: int, episode: _Episode) -> tuple[Any, np.ndarray]:
        """The latest action, and the memory after it."""
        return self._actions[env], episode.policy.memory[0]

    def frame(self, env: int) -> Any:
        return self.pool.call("frame", {env: None})[0]

    def details(self, env: int, episode: _Episode, *, is_over: bool) -> tuple[Any, Any]:
        """All of the latest `info`, and what the policy made of the observation that it acted on."""
        [[info]] = self.pool.call("take_infos", {env: None})
        return info, episode.policy.inspect(episode.obs)

    def _whole_episode(self, episode: _Episode, limit: float) -> Outcome:
        """Only its last step, with the earlier rewards noted. Handing on each step would slow a small env down."""
        policy, obs, rewards, simulator = episode.policy, episode.obs, episode.rewards, self.pool.simulators[0]
        step, is_plain = simulator.env.step, self._is_plain
        act = policy.__call__ if isinstance(policy, RulePolicy) else MethodType(_act, policy)
        reward, terminated, truncated, info = 0.0, False, False, None
        for length in count(1):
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
            if info is not None or length >= limit or not math.isfinite(reward):
                break
            obs = obs if is_plain(obs) else self._checked(obs)
            rewards.append(reward)
        self._actions[0] = action
        return obs, reward, terminated, truncated, info

    def _is_plain(self, obs: Any) -> bool:
        """A finite vector, of a type and shape that have passed before."""
        is_known = type(obs) is np.ndarray and obs.dtype is self._plain_type
        return is_known and obs.shape == self.player.check.plain_shape and math.isfinite(sum(obs.tolist()))

    def _checked(self, obs: Any, check: ObservationCheck | None = None) -> Any:
        """In the shapes of its space, and a copy: some envs write each observation over the last."""
        if self._is_plain(obs):
            return obs.copy()
        if isinstance(obs, Moment):
            shown = obs.observations.items()
            return obs._replace(observations={slot: self._checked(each, self._checks[slot]) for slot, each in shown})
        check = check or self.player.check
        observations, parts = check.observations, [part.copy() for part in check.single(obs)]
        if observations.is_flat:
            if parts[0].ndim == 1 and parts[0].dtype.kind == observations.leaves[0].space.dtype.kind == "f":
                self._plain_type = parts[0].dtype
            check.require_usable(parts[0].reshape(1, -1))
        elif observations.vector_size:
            check.require_usable(observations.join([part[None] for part in parts], np)[0])
        return observations.nest(parts)


class _Together:
    """A batched env, with one seed and one policy. Each env plays its first episode, and then goes on unheeded."""

    def __init__(self, player: EpisodePlayer, envs: VectorEnvs) -> None:
        self.player, self.envs, self.count = player, envs, envs.count
        self.capacity = 1 if player.group.scenarios else envs.count
        self.time_limit = player.group.recipe.max_episode_steps or envs.time_limit
        self._columns: dict[str, Any] = {}  # of the latest step
        self._reward: Any = None  # where the policy acts
        self._frames: Any = None  # drawn only if someone asks

    def begin(self, env: int, number: int) -> _Episode:
        if env == 0:
            self._start(number)
        return _Episode(number, self.policy, self._observation(self._first_parts, env))

    def step(self, playing: dict[int, _Episode], limit: float) -> Iterator[tuple[int, Outcome]]:
        envs, policy, check = self.envs, self.policy, self.player.check
        if "end" in self._columns:
            envs.reset(self._columns["end"])
        if (tally := self.player.plan.tally) is not None:
            tally.heeded = list(playing)
        if isinstance(policy, RulePolicy):
            actions = policy.for_batch({env: each.obs for env, each in playing.items()}, envs.observed["vector"])
        else:
            _, actions = policy.step(envs.observed["vector"], envs.observed["pixels"], self._reward)
        if self.player.plan.wants_details:
            on_host = copy.copy(policy)
            on_host.memory = to_host(policy.memory)
            self._appraisals = on_host.inspect(check.observations.nest([to_host(part) for part in envs.parts]))
        self._actions, self._frames = to_host(actions).copy(), None
        columns = self._columns = envs.step(actions)
        [self._infos] = envs.take_infos() if self.player.plan.wants_details else [{}]
        envs.check()
        check.require_usable(columns["next_vector"])
        self._reward, self._memory = to_place(columns["reward"], envs.place, "float32"), to_host(policy.memory)
        rewards, truncations = columns["reward"].tolist(), envs.truncated.tolist()
        terminations = columns["terminated"].tolist() if "end" in columns else [False] * self.count
        facts = {name.removeprefix(INFO): values.tolist() for name, values in columns.items() if name.startswith(INFO)}
        parts = self._on_host(envs.successor_parts)
        for env in list(playing):
            terminated, truncated, info = terminations[env], truncations[env], None
            if terminated or truncated:
                info = {key: values[env] for key, values in facts.items() if not math.isnan(values[env])}
            yield env, (self._observation(parts, env), rewards[env], terminated, truncated, info)

    def choice(self, env: int, episode: _Episode) -> tuple[Any, np.ndarray]:
        action, actions = self._actions[env], self.policy.actions
        is_nested = actions.space.shape is None
        return actions.for_caller(action[None], batched=False) if is_nested else action, self._memory[env]

    def frame(self, env: int) -> Any:
        if self._frames is None:
            with env_code():
                self._frames = self.envs.env.render()
        return to_host(self._frames[env])

    def details(self, env: int, episode: _Episode, *, is_over: bool) -> tuple[Any, Any]:
        infos = self._infos.get("final_info", self._infos) if is_over else self._infos
        return share_of(infos, env, without=("_", "final_obs", "final_info")), share_of(self._appraisals, env)

    def _start(self, first: int) -> None:
        player, envs, seed = self.player, self.envs, self.player.seed + first
        if first:  # the first batch starts from the seed that its caller set
            _seed_globals(seed)
        envs.follow_run(player.run.seed, player.run.episode_count)
        envs.start(seed, player.group.options_for(first))
        if player.plan.wants_details:
            envs.take_infos()  # from now on it keeps them
        self.policy: Any = player.new_policy(seed)
        self.policy.memory = Column(self.policy.memory.shape[1:]).allocate(envs.place, self.count)
        self._reward = Column().allocate(envs.place, self.count)
        self._first_parts = self._on_host(envs.parts)

    def _on_host(self, parts: list[Any]) -> list[np.ndarray]:
        """None of them, where no one looks at the observations."""
        plan = self.player.plan
        is_seen = plan.wants_observations or plan.wants_details or isinstance(self.policy, RulePolicy)
        return [to_host(part) for part in parts] if is_seen else []

    def _observation(self, parts: list[np.ndarray], env: int) -> Any:
        return self.player.check.observations.nest([part[env].copy() for part in parts]) if parts else None


def _act(policy: Any, obs: Any, reward: float = 0.0) -> Any:
    if type(policy) is Policy and policy.observations.is_flat and obs.dtype is FLOAT32:
        # It is checked already, and packing it again would cost as much as the network.
        _, actions = policy.step(obs.reshape(1, -1), NO_PIXELS, np.array([reward], np.float32))
        return policy.actions.for_caller(actions, batched=False)
    return policy(obs, reward)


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
