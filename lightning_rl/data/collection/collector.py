"""Steps the training envs with a policy, and remembers enough of each open episode to replay it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch

from lightning_rl.data.batches import Experience, Rows
from lightning_rl.envs.batched.pool import EnvFailure, EnvPool
from lightning_rl.envs.batched.simulator import Start
from lightning_rl.envs.spaces.actions import Actions
from lightning_rl.envs.spaces.observations import Observations
from lightning_rl.runs.progress import Episode, Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.utils.errors import RunError


class Actor(Protocol):
    """The part of `Policy` that collection uses."""

    observations: Observations
    actions: Actions
    memory: np.ndarray
    random: np.random.Generator
    warming_up: bool

    def step(self, vector: np.ndarray, pixels: np.ndarray, reward: np.ndarray) -> tuple[np.ndarray, list[Any]]: ...


@dataclass(slots=True)
class OpenEpisode:
    start: Start
    actions: list[Any] = field(default_factory=list)
    total_reward: float = 0.0
    running_return: float = 0.0


class Collector:
    def __init__(self, open_pool: Callable[[], EnvPool], name: str, count: int, gamma: float) -> None:
        self.open_pool, self.name, self.count, self.gamma = open_pool, name, count, gamma
        self.pool: EnvPool | None = None
        self.episodes: list[OpenEpisode] = []
        self.vector: np.ndarray = np.zeros((count, 0))  # the latest observations, once there are any
        self.pixels: np.ndarray = np.zeros((count, 0))
        self.reward = np.zeros(count, np.float32)

    def open(self, policy: Actor, progress: Progress, ranks: Ranks) -> bool:
        """Make the envs and bring them to where the run stopped. False if an open episode had to be given up."""
        self.policy, self.progress, self.ranks = policy, progress, ranks
        self.pool = self.open_pool()
        saved = self.episodes
        expected = (self.vector, self.pixels) if saved else None
        self.vector = np.zeros((self.count, policy.observations.vector_size), np.float32)
        self.pixels = np.zeros((self.count, policy.observations.pixel_size), np.uint8)
        self.episodes = [OpenEpisode(Start(None, None, 0, 0))] * self.count
        seed = progress.seed_for("envs", ranks.rank) + progress.steps
        try:
            for index in range(self.count):
                self._begin(index, self._start(seed + index))
            return expected is None or self._replay(saved, *expected)
        except EnvFailure as failure:
            raise RunError(f"The env {self.name} {failure} at step {progress.steps}.") from failure

    def close(self) -> None:
        if self.pool is not None:
            self.pool.close()
            self.pool = None

    def collect(self, length: int) -> Experience:
        """Take `length` steps in each env. Episodes go on from one call to the next."""
        assert self.pool is not None
        policy, count, call, gamma = self.policy, self.count, self.pool.call, self.gamma
        vector, next_vector = np.zeros((2, length, *self.vector.shape), np.float32)
        pixels, next_pixels = np.empty((2, length, *self.pixels.shape), np.uint8)
        memory, next_memory = np.empty((2, length, *policy.memory.shape), np.float32)
        reward, running_return = np.zeros((2, length, count), np.float32)
        action = np.zeros((length, count, *policy.actions.shape), np.int64 if policy.actions.choices else np.float32)
        discount, end = np.full((length, count), gamma, np.float32), np.zeros((length, count), bool)
        has_pixels, has_memory = bool(self.pixels.size), bool(policy.memory.size)
        finished: list[Episode] = []
        time = 0
        try:
            for time in range(length):
                vector[time] = self.vector
                if has_pixels:
                    pixels[time] = self.pixels
                if has_memory:
                    memory[time] = policy.memory
                action[time], env_actions = policy.step(self.vector, self.pixels, self.reward)
                env_actions = list(env_actions) if policy.actions.shape else env_actions.tolist()
                if has_memory:
                    next_memory[time] = policy.memory
                ended = []
                for index, outcome in enumerate(call("advance", dict(enumerate(env_actions)))):
                    obs, gained, terminated, _, facts = outcome
                    episode = self.episodes[index]
                    episode.actions.append(env_actions[index])
                    episode.total_reward += gained
                    reward[time, index] = gained
                    running_return[time, index] = episode.running_return = gamma * episode.running_return + gained
                    self._observe(index, obs)
                    if facts is not None:
                        end[time, index] = True
                        discount[time, index] *= not terminated
                        finished.append(
                            Episode(self._step_of(time, index), episode.total_reward, len(episode.actions), facts)
                        )
                        ended.append(index)
                next_vector[time], self.reward = self.vector, reward[time]
                if has_pixels:
                    next_pixels[time] = self.pixels
                for index in ended:
                    self._begin(index, self._start(None, len(finished)))
                    policy.memory[index] = 0
        except EnvFailure as failure:
            # An env often raises only because of a NaN that came earlier.
            self._require_finite(vector, action, reward, next_vector)
            raise RunError(f"The env {self.name} {failure} at step {self._step_of(time, 0)}.") from failure
        self._require_finite(vector, action, reward, next_vector)
        self.progress.episodes += sorted(episode for part in self.ranks.gather(finished) for episode in part)
        self.progress.episode_count = len(self.progress.episodes)
        self.progress.steps += length * count * self.ranks.count
        rows = Rows(*map(torch.from_numpy, (vector, pixels, action, reward, discount, next_vector, next_pixels)))
        return Experience(rows, *map(torch.from_numpy, (end, memory, next_memory, running_return)))

    def state(self) -> dict[str, Any]:
        episodes = [
            (
                _plain(tuple(each.start)),
                torch.from_numpy(np.array(each.actions)),
                each.total_reward,
                each.running_return,
            )
            for each in self.episodes
        ]
        arrays = {name: torch.tensor(getattr(self, name)) for name in ("vector", "pixels", "reward") if episodes}
        return {"episodes": episodes, **arrays}

    def restore(self, state: dict[str, Any]) -> None:
        self.episodes = [
            OpenEpisode(Start(*start), actions.tolist() if actions.ndim == 1 else list(actions.numpy()), total, running)
            for start, actions, total, running in state["episodes"]
        ]
        if self.episodes:
            self.vector, self.pixels, self.reward = (state[name].numpy() for name in ("vector", "pixels", "reward"))

    def _step_of(self, time: int, index: int) -> int:
        """Each transition of each env and rank has a step number of its own, from 1."""
        return self.progress.steps + (time * self.ranks.count + self.ranks.rank) * self.count + index + 1

    def _start(self, seed: int | None, just_finished: int = 0) -> Start:
        return Start(seed, None, self.progress.seed, self.progress.episode_count + just_finished)

    def _begin(self, index: int, start: Start) -> None:
        assert self.pool is not None
        [(obs, start)] = self.pool.call("begin", {index: start})
        self.episodes[index] = OpenEpisode(start)
        self._observe(index, obs, check=start.seed is not None)

    def _observe(self, index: int, obs: Any, *, check: bool = False) -> None:
        observations = self.policy.observations
        try:
            if observations.is_flat and not check:
                self.vector[index] = obs
            else:
                self.vector[index : index + 1], self.pixels[index : index + 1], _ = observations.pack(obs)
        except (ValueError, TypeError) as error:
            raise EnvFailure(f"left its observation space ({str(error).rstrip('.')})") from error

    def _replay(self, saved: list[OpenEpisode], vector: np.ndarray, pixels: np.ndarray) -> bool:
        """Envs cannot be pickled reliably, but the same start and the same actions lead to the same state."""
        assert self.pool is not None
        for index, episode in enumerate(saved):
            self._begin(index, episode.start)
        lost: set[int] = set()
        for time in range(max(len(episode.actions) for episode in saved)):
            actions = {
                i: each.actions[time] for i, each in enumerate(saved) if time < len(each.actions) and i not in lost
            }
            for index, (obs, *_, facts) in zip(actions, self.pool.call("advance", actions), strict=True):
                self._observe(index, obs)
                if facts is not None:
                    lost.add(index)
        lost.update(np.flatnonzero((self.vector != vector).any(axis=1) | (self.pixels != pixels).any(axis=1)).tolist())
        self.episodes = saved
        for index in sorted(lost):
            self._begin(index, self._start(None))
            self.policy.memory[index] = 0
        if lost:
            warnings.warn(
                f"{self.name} did not repeat its open episode from the same random state and actions, so a new episode "
                "starts. The run goes on, but differs from an unbroken one.",
                stacklevel=2,
            )
        return not lost

    def _require_finite(
        self, vector: np.ndarray, action: np.ndarray, reward: np.ndarray, successor: np.ndarray
    ) -> None:
        columns = (vector, action, reward, successor)
        if all(np.isfinite(column).all() for column in columns):
            return
        faults = np.stack([~np.isfinite(column.reshape(*reward.shape, -1)).all(axis=-1) for column in columns], axis=-1)
        time, index, column = np.argwhere(faults)[0].tolist()
        observation = f"The env {self.name} returned an observation"
        source = (observation, "The policy chose an action", f"The env {self.name} returned a reward", observation)[
            column
        ]
        raise RunError(f"{source} that is NaN or infinite at step {self._step_of(time, index)}.")


def _plain(state: Any) -> Any:
    """Some of NumPy's generators keep arrays in their state, which a weights-only load refuses."""
    if isinstance(state, dict):
        return {key: _plain(value) for key, value in state.items()}
    if isinstance(state, tuple):
        return tuple(map(_plain, state))
    return state.tolist() if isinstance(state, np.ndarray) else state
