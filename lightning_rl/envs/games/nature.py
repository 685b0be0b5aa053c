"""What kind of game an env is: by its `metadata`, or else by how a few random games pay."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_args

import numpy as np
import torch

from lightning_rl.envs.games.game import Game
from lightning_rl.envs.mask_reading import MaskReader
from lightning_rl.envs.masks import offered_mask, read_mask
from lightning_rl.envs.teams.team import Moment, Team
from lightning_rl.spaces.kinds import Nature, Utility
from lightning_rl.utils.errors import FAULTS, InputError

GAMES, MOST_MOVES, MOST_STEPS, MOST_TEAM_STEPS = 40, 2000, 300, 1000
OPEN_GAMES = ("tictactoe_v", "connect_four_v", "chess_v", "go_v")  # PettingZoo's, in which nothing is hidden


def nature_of(team: Team) -> Nature:
    metadata, takes_turns = getattr(team.env, "metadata", None) or {}, isinstance(team, Game)
    utility = metadata.get("utility")
    if utility not in (None, *get_args(Utility)):
        raise InputError(f"The env's metadata['utility'] is {utility!r}. Choose from {', '.join(get_args(Utility))}.")
    if len(team.agent_names) == 1:
        return Nature(takes_turns, "identical")
    utility = utility or (_of_turns(team) if takes_turns else _of_steps(team))
    is_open = metadata.get("perfect_information", str(metadata.get("name")).startswith(OPEN_GAMES) or None)
    # Where the env does not say, sampling is the safe side: it plays the very policy that was trained.
    may_hide = utility == "zero_sum" or (takes_turns and utility != "identical")
    return Nature(takes_turns, utility, hides=may_hide if is_open is None else not is_open)


def _of_steps(team: Team) -> Utility:
    """Rivals' rewards cancel in each step, or nearly so. With one team, most envs refute that within a few steps."""
    sides = team.lineup.sides
    steps: list[np.ndarray] = []
    for _, rewards in _random_play(team, MOST_TEAM_STEPS if sides[1:] else MOST_STEPS):
        steps.append(rewards)
        if not (sides[1:] or _cancel(np.array(steps))):
            return "general_sum"
    agents = np.reshape(steps, (-1, len(team.agent_names)))
    teams = np.stack([agents[:, side.slots].mean(axis=1) for side in sides], axis=1)  # which may differ in size
    for each in (agents, teams):
        if _conflict(each) and _cancel(each) and (np.ptp(each, axis=0).any() or np.allclose(each.sum(axis=1), 0)):
            return "zero_sum"
    return "opposed" if _conflict(teams) else "general_sum"


def _cancel(rewards: np.ndarray) -> bool:
    """Whether the sum of each row stays about the same, as it also does where every step costs a little."""
    changes = rewards - rewards[0]
    return bool(changes.sum(axis=1).var() <= changes.var(axis=0).sum() / 10)


def _conflict(rewards: np.ndarray) -> bool:
    """Whether some step pays one and charges another."""
    return bool(((rewards > 0).any(axis=1) & (rewards < 0).any(axis=1)).any())


def _of_turns(team: Team) -> Utility:
    """Nearly zero-sum counts as that, as where moves cost a little or a draw pays nobody."""
    returns, are_alike, is_paid = np.zeros((GAMES, len(team.agent_names))), True, False
    game = 0
    for game, rewards in _random_play(team, MOST_MOVES):
        returns[game] += rewards
        are_alike, is_paid = are_alike and not np.ptp(rewards), is_paid or bool(rewards.any())
    returns = returns[: game + 1]
    if is_paid and are_alike:
        return "identical"
    joint, apart = returns.sum(axis=1).var(), returns.var(axis=0).sum()
    if joint < apart / 2 or not returns.sum(axis=1).any():
        return "zero_sum"
    is_shared = joint > 0.75 * len(team.agent_names) * apart or not np.ptp(returns, axis=1).any()
    return "identical" if is_shared else "general_sum"


def _random_play(team: Team, most: int) -> Iterator[tuple[int, np.ndarray]]:
    """The game's number and each player's reward, for every step."""
    with suppress(*FAULTS):  # a fault shows again, with its step, when the env is played
        for game in range(GAMES):
            moment, info = team.reset(seed=game)
            while moment.present:
                if (most := most - 1) < 0:
                    return
                moment, *_, info = team.step({slot: _any_move(team, moment, info, slot) for slot in moment.present})
                rewards = np.zeros(len(team.agent_names))
                for slot, reward in (*moment.rewards.items(), *moment.late_rewards.items()):
                    rewards[slot] += reward
                yield game, rewards


def _any_move(team: Team, moment: Moment, info: dict[Any, Any], slot: int) -> Any:
    actions = team.lineup.side_of[slot].actions
    given = offered_mask(moment.observations[slot], info.get(team.agent_names[slot])) if actions.choices else None
    allowed = None if given is None else torch.as_tensor(read_mask(MaskReader(actions), given))[None]
    return actions.for_caller(actions.cast(actions(actions.uniform(1, allowed)).numpy()), batched=False)
