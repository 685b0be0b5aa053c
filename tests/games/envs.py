"""Small games whose right results are known."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

T1 = [("A", (0, 0)), ("B", (-1, 1)), ("A", (3, -3))]


class Scripted(AECEnv):
    """Each entry is a move: who makes it, what it pays each player, and perhaps who is then out. All see the time."""

    metadata: ClassVar = {}

    def __init__(self, script=T1, *, cut=False, ante=0):
        self.script, self.cut, self.ante = script, cut, ante
        self.possible_agents = list("ABC"[: len(script[0][1])])

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.float32([self.time])

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.agent_selection = list(self.possible_agents), 0, self.script[0][0]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, -self.ante) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {name: {} for name in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        _, paid, *out = self.script[self.time]
        self.time, self._cumulative_rewards[mover] = self.time + 1, 0
        self.rewards = {name: paid["ABC".index(name)] for name in self.agents}
        self._accumulate_rewards()
        is_over = self.time == len(self.script)
        (self.truncations if self.cut else self.terminations).update(
            dict.fromkeys(self.agents if is_over else out, True)
        )
        self.agent_selection = mover if is_over else self.script[self.time][0]
        self._deads_step_first()


class Pennies(ParallelEnv):
    """Three rounds, in each of which A wins 1 from B if they choose alike."""

    metadata: ClassVar = {}
    possible_agents = ("A", "B")

    def observation_space(self, agent):
        return spaces.Box(0, 3, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["A", "B"], 0
        return dict.fromkeys("AB", np.float32([0])), {}

    def step(self, actions):
        self.time, won = self.time + 1, 1 if actions["A"] == actions["B"] else -1
        self.agents = [] if self.time == 3 else self.agents
        ended = dict.fromkeys("AB", not self.agents)
        return dict.fromkeys("AB", np.float32([self.time])), {"A": won, "B": -won}, ended, {}, {}


def first_legal(obs, action_mask):
    return int(action_mask.argmax())


def always_one(obs):
    return 1
