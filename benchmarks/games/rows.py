"""The shipped configs for games, each by the measure that suits it. Other options go to `fit`.

python -m benchmarks games ppo/kuhn_poker
"""

import statistics
from collections.abc import Callable
from typing import Any

from benchmarks.shared.trained import Settings, trained
from examples.connect_four import depth_2, depth_4
from lightning_rl import Agent, MultiAgentData
from lightning_rl.acting.exploitability import exploitability
from lightning_rl.acting.matches import SCORE
from lightning_rl.envs.games.open_spiel import OpenSpielEnv
from lightning_rl.experiments.policies import play_episodes

DEALS, FIRST_SEED = 200, 10**6


def count_losses(policy: Callable[..., Any], seat: str, moves: tuple[int, ...] = ()) -> int:
    """The games of tic-tac-toe that go on from these moves and that the seat loses, over every reply to it."""
    from pettingzoo.classic import tictactoe_v3

    env = tictactoe_v3.raw_env()
    env.reset()
    for move in moves:
        env.step(move)
    if any(env.terminations.values()):
        return int(env.rewards[seat] < 0)
    obs = env.observe(env.agent_selection)
    replies = [policy(obs, agent=seat)] if env.agent_selection == seat else obs["action_mask"].nonzero()[0].tolist()
    return sum(count_losses(policy, seat, (*moves, reply)) for reply in replies)


def lost_lines(agent: Agent, settings: Settings) -> dict[str, float]:
    return {"Lost lines": sum(count_losses(agent.policy(), seat) for seat in ("player_1", "player_2"))}


def exploitable(agent: Agent, settings: Settings) -> dict[str, float]:
    game = OpenSpielEnv(settings["env"].removeprefix("openspiel:"))
    return {"Exploitability": exploitability(game, agent.policy(), samples=True)}


def against_searches(agent: Agent, settings: Settings) -> dict[str, float]:
    found = {}
    for name, search in {"Depth 2": depth_2, "Depth 4": depth_4}.items():
        games = play_episodes(agent, MultiAgentData(settings["env"], eval_opponents=search), DEALS, FIRST_SEED)
        found[name] = statistics.fmean(each.info[SCORE] for each in games)
    return found


ROWS = {
    "ppo/tic_tac_toe": trained("games", 120, ["ppo/tic_tac_toe"], lost_lines),
    "ppo/kuhn_poker": trained("games", 25, ["ppo/kuhn_poker"], exploitable),
    "ppo/leduc_poker": trained("games", 100, ["ppo/leduc_poker"], exploitable),
    "ppo/connect_four": trained("games", 1200, ["ppo/connect_four"], against_searches, seeds=1),
}
