"""Playing whole episodes with a policy, for evaluation, `test`, `record` and diagnostics."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from lightning_rl.core.policy import Policy
from lightning_rl.envs.batched.pool import EnvFailure, EnvPool
from lightning_rl.envs.batched.simulator import Start
from lightning_rl.runs.progress import Episode, Progress
from lightning_rl.utils.errors import RunError

LONGEST_EPISODE = 10_000  # in an env with no time limit, where a deterministic policy can loop for ever


class Step(NamedTuple):
    episode: int
    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    truncated: bool
    info: dict[str, float]
    memory: np.ndarray  # the policy's, after it chose the action
    frame: np.ndarray | None  # after the action


@dataclass
class _Player:
    episode: int
    policy: Policy
    obs: Any
    reward: float = 0.0
    length: int = 0


def play(
    make_policy: Callable[[int], Policy],
    pool: EnvPool,
    run: Progress,
    *,
    episodes: int | None,
    seed: int,
    wants_frame: Callable[[int, int], bool] | None = None,
) -> Iterator[Step]:
    """Episode i seeds its env and its policy with `seed + i`, so the number of envs changes nothing.

    Each env plays a fixed share: taking the first episodes to end would favour short ones.
    """
    numbers = [islice(count(), env, episodes, pool.count) for env in range(pool.count)]
    players: dict[int, _Player] = {}

    def begin(env: int) -> None:
        players.pop(env, None)
        if (number := next(numbers[env], None)) is not None:
            [(obs, _)] = pool.call("begin", {env: Start(seed + number, None, run.seed, run.episode_count)})
            players[env] = _Player(number, make_policy(seed + number), obs)

    try:
        limit = math.inf if pool.call("has_time_limit", {0: None})[0] else LONGEST_EPISODE
        for env in range(pool.count):
            begin(env)
        while players:
            actions = {env: player.policy(player.obs, player.reward) for env, player in players.items()}
            for (env, action), outcome in zip(actions.items(), pool.call("advance", actions), strict=True):
                player = players[env]
                next_obs, player.reward, terminated, truncated, info = outcome
                player.length += 1
                if not math.isfinite(player.reward):
                    raise EnvFailure("returned a reward that is NaN or infinite")
                if player.length >= limit and info is None:
                    truncated = True
                    warnings.warn(
                        f"An episode was cut at {limit:,} steps; max_episode_steps sets that limit.", stacklevel=2
                    )
                wanted = wants_frame is not None and wants_frame(player.episode, player.length - 1)
                frame = pool.call("frame", {env: None})[0] if wanted else None
                memory = player.policy.memory[0]
                yield Step(
                    player.episode,
                    player.obs,
                    action,
                    player.reward,
                    next_obs,
                    terminated,
                    truncated,
                    info or {},
                    memory,
                    frame,
                )
                player.obs = next_obs
                if terminated or truncated:
                    begin(env)
    except EnvFailure as failure:
        raise RunError(f"The env {failure} while the policy of step {run.steps} was being evaluated.") from failure
    finally:
        pool.close()


def finished_episodes(steps: Iterable[Step]) -> list[Episode]:
    """In the order in which they began. Each one's `step` is its number."""
    rewards: dict[int, list[float]] = {}
    finished = []
    for step in steps:
        rewards.setdefault(step.episode, []).append(step.reward)
        if step.terminated or step.truncated:
            gained = rewards.pop(step.episode)
            finished.append(Episode(step.episode, sum(gained), len(gained), step.info))
    return sorted(finished)


def episode_means(episodes: list[Episode], prefix: str) -> dict[str, float]:
    """Mean return, length and `info` values, as TensorBoard tags."""
    columns: dict[str, list[float]] = {}
    for episode in episodes:
        for name, value in {**episode.info, "return": episode.total_reward, "length": episode.length}.items():
            columns.setdefault(f"{prefix}/{name}", []).append(value)
    return {tag: sum(values) / len(values) for tag, values in columns.items()}
