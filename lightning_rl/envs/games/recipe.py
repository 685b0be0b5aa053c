"""From a PettingZoo env of either interface, or the name of a game of OpenSpiel, to a `Team` or a `Game`."""

import math
from contextlib import closing
from functools import partial
from typing import Any

from lightning_rl.envs.games.game import Game
from lightning_rl.envs.games.nature import nature_of
from lightning_rl.envs.games.open_spiel import OpenSpielEnv
from lightning_rl.envs.layers import layers_of
from lightning_rl.envs.making import OPEN_SPIEL
from lightning_rl.envs.teams.lineup import Lineup
from lightning_rl.envs.teams.recipe import TeamRecipe
from lightning_rl.envs.teams.team import Team
from lightning_rl.spaces.kinds import Nature

CHECKERS = ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper")


class GameRecipe(TeamRecipe):
    def nature(self) -> Nature:
        with closing(self.make()) as env:
            return nature_of(next(layer for layer in layers_of(env) if isinstance(layer, Team)))

    def _source(self) -> Any:
        if isinstance(self.env, str) and self.env.startswith(OPEN_SPIEL):
            return partial(OpenSpielEnv, self.env.removeprefix(OPEN_SPIEL))
        return super()._source()

    def _adapted(self, env: Any, lineup: Lineup, **options: bool) -> Team:
        if not hasattr(env, "last"):
            return super()._adapted(env, lineup, **options)
        # They take most of a board game's time, and find nothing in actions that come from the space and the mask.
        idle = CHECKERS if self.action_masks and len(lineup.sides) == 1 else CHECKERS[:-1]
        while type(env).__name__ in idle and type(env).__module__.startswith("pettingzoo."):
            env = env.env
        game = Game(env, lineup, **options)
        game.limit = self.max_episode_steps or math.inf
        return game
