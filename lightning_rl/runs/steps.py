"""A step of an episode that is played to be judged, watched or recorded."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lightning_rl.runs.episodes import Episode
from lightning_rl.utils.errors import InputError


class EndlessEpisode(InputError):
    """An episode was given up. What it had `earned` by then is not its return."""

    earned = 0.0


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
    frame: np.ndarray | None = None  # after the action
    # Only for a plan that `wants_details`.
    whole_info: Mapping[str, Any] | None = None
    appraisal: Mapping[str, np.ndarray] | None = None  # what `Policy.inspect` made of `obs`
    rewards: list[float] | None = None  # the whole episode's, in its last step
    agents: Mapping[str, "Step"] | None = None  # in a multi-agent env, the own step of each that acted
    late_rewards: Mapping[str, float] = {}  # and what the others were paid
    late_endings: Mapping[str, Any] = {}  # the last observation of each other that ended; None if it terminated
    team: str = ""  # whose observations and action these are, where there are several


def lives(episode: Iterable[Step]) -> list[list[Step]]:
    """An episode's steps as one list for each agent that took part, in the order in which they first acted."""
    found: list[list[Step]] = []
    latest: dict[str, list[Step]] = {}
    for step in episode:
        for name, own in (step.agents or {"": step}).items():
            if name not in latest or latest[name][-1].terminated or latest[name][-1].truncated:
                latest[name] = []
                found.append(latest[name])
            else:  # in a game, others have moved meanwhile
                latest[name][-1] = latest[name][-1]._replace(next_obs=own.obs)
            latest[name].append(own)
        for name in step.late_rewards.keys() & latest.keys():
            last = latest[name][-1]
            latest[name][-1] = last._replace(reward=last.reward + step.late_rewards[name])
        for name in step.late_endings.keys() & latest.keys():
            last, obs = latest[name][-1], step.late_endings[name]
            if not (last.terminated or last.truncated):
                ending = {"terminated": True} if obs is None else {"truncated": True, "next_obs": obs}
                latest[name][-1] = last._replace(**ending)
    return found


def finished_episodes(steps: Iterable[Step]) -> list[Episode]:
    """In the order in which they began. Each one's `step` is its number."""
    return sorted(
        Episode(step.episode, sum(step.rewards), len(step.rewards), step.info) for step in steps if step.rewards
    )
