"""Small parallel envs whose right answers are known."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

MIXED = spaces.Dict(machine=spaces.Discrete(3), speed=spaces.Box(1, 2, (1,)))


class Scripted(ParallelEnv):
    """Each agent has a life: the step in whose results it appears, the step that ends it, and how.

    It observes the time and earns 1 for each step. The state is ten times the time.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self, lives=None, render_mode=None):
        self.lives = lives or {"A": (0, 2, "terminated"), "B": (0, 3, "truncated")}
        self.possible_agents, self.render_mode = list(self.lives), render_mode

    def observation_space(self, agent):
        return spaces.Box(0, 100, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.time, self.random = 0, np.random.default_rng(seed)
        self.agents = self.living()
        return {name: self.observe(name) for name in self.agents}, {name: self.info(name) for name in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        assert all(self.action_space(name).contains(action) for name, action in actions.items())
        rewards = {name: self.reward(name, action) for name, action in actions.items()}
        self.time += 1
        self.agents = self.living()
        names = [name for name in self.lives if name in (*actions, *self.agents)]
        ends = {name: self.lives[name][1:] for name in names}
        return (
            {name: self.observe(name) for name in names},
            {name: rewards.get(name, 0.0) for name in names},
            {name: ends[name] == (self.time, "terminated") for name in names},
            {name: ends[name] == (self.time, "truncated") for name in names},
            {name: self.info(name) for name in names},
        )

    def living(self):
        return [name for name, (first, last, _) in self.lives.items() if first <= self.time < last]

    def observe(self, name):
        return np.array([self.time], np.float32)

    def info(self, name):
        return {"place": self.possible_agents.index(name)}

    def reward(self, name, action):
        return 1.0

    def state(self):
        return np.array([10.0 * self.time])

    def render(self):
        return np.full((8, 8, 3), 20 * self.time, np.uint8)


class Stateless(Scripted):
    state = ParallelEnv.state


class Crowd(Scripted):
    """Three agents come and go at random. Masks are in `obs` or in `info`, and are empty for those that have left."""

    def __init__(self, masks=None, mixed=False, shuffled=False, render_mode=None):
        super().__init__(dict.fromkeys("ABC"), render_mode)
        self.masks, self.mixed, self.shuffled, self.bonus = masks, mixed, shuffled, 0.0

    def observation_space(self, agent):
        own = spaces.Box(0, 1, (2,))
        return spaces.Dict(observation=own, action_mask=spaces.MultiBinary(3)) if self.masks == "obs" else own

    def action_space(self, agent):
        return MIXED if self.mixed else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        random = np.random.default_rng(seed)
        firsts = [0, *random.integers(3, size=2).tolist()]
        self.lives = {
            name: (first, first + int(random.integers(2, 7)), str(random.choice(["terminated", "truncated"])))
            for name, first in zip("ABC", firsts, strict=True)
        }
        self.sights = random.random((10, 3, 2), np.float32)
        return super().reset(seed, options)

    def step(self, actions):
        results = super().step(actions)
        return tuple(dict(reversed(each.items())) for each in results) if self.shuffled else results

    def living(self):
        return super().living()[:: -1 if self.shuffled else 1]

    def sight(self, name):
        return self.sights[self.time, "ABC".index(name)]

    def mask(self, name):
        return ((np.arange(3) != int(3 * self.sight(name)[0])) & (name in self.agents)).astype(np.int8)

    def observe(self, name):
        return (
            {"observation": self.sight(name), "action_mask": self.mask(name)}
            if self.masks == "obs"
            else self.sight(name)
        )

    def info(self, name):
        return {"action_mask": self.mask(name)} if self.masks == "info" else {}

    def reward(self, name, action):
        choice = action["machine"] if self.mixed else action
        assert not self.masks or self.mask(name)[choice]
        return float(choice * self.sight(name)[1] + self.bonus)

    def state(self):
        return self.sights[self.time].ravel()


class Roles(Scripted):
    """In one step, each agent earns 1 for naming its own place. All also get a prize that only the state shows."""

    def __init__(self, prize=0.0):
        super().__init__(dict.fromkeys("ABC", (0, 1, "terminated")))
        self.most = prize

    def reset(self, seed=None, options=None):
        self.prize = self.most * np.random.default_rng(seed).normal()
        return super().reset(seed, options)

    def reward(self, name, action):
        return float(action == "ABC".index(name)) + self.prize

    def state(self):
        return np.array([self.prize])


class Cues(Scripted):
    """Each agent sees a cue of its own when it appears, and earns 1 for repeating it in its second step."""

    def __init__(self):
        super().__init__({"A": (0, 2, "terminated"), "B": (1, 3, "terminated")})

    def observe(self, name):
        if self.time > self.lives[name][0]:
            return np.zeros(1, np.float32)
        self.cues = getattr(self, "cues", {}) | {name: int(self.random.integers(1, 3))}
        return np.array([self.cues[name]], np.float32)

    def reward(self, name, action):
        return float(self.time > self.lives[name][0] and action == self.cues[name])


class Twins(Scripted):
    """Two agents, each in a Gymnasium env of its own, which it leaves when that episode ends."""

    state = ParallelEnv.state

    def __init__(self, make):
        self.envs = {"A": make(), "B": make()}
        self.possible_agents = list(self.envs)

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.envs)
        return {name: env.reset(seed=seed + ord(name))[0] for name, env in self.envs.items()}, {}

    def step(self, actions):
        results = {name: self.envs[name].step(action) for name, action in actions.items()}
        self.agents = [name for name, result in results.items() if not any(result[2:4])]
        return tuple({name: result[part] for name, result in results.items()} for part in range(5))


def own_place(obs, agent):
    assert obs.shape == (1,)
    return "ABC".index(agent)


class Unlike(Scripted):
    """Two scouts choose, a pilot steers, and a clerk joins late. Each kind observes and acts in spaces of its own.

    The pilot never gets a mask. Every agent earns its place plus 1 in each step, and a little for its action.
    """

    SPACES: ClassVar = {
        "scout": (spaces.Box(0, 1, (2,)), spaces.Discrete(3, start=1)),
        "pilot": (spaces.Dict(gear=spaces.Discrete(2, start=5), view=spaces.Box(0, 1, (3,))), spaces.Box(2, 4, (2, 1))),
        "clerk": (spaces.Box(0, 1, (1,)), MIXED),
    }

    def __init__(self, masks=False, render_mode=None):
        lives = {"scout_0": (0, 3, "terminated"), "pilot": (0, 5, "truncated"), "scout_1": (0, 4, "truncated")}
        super().__init__(lives | {"clerk": (2, 5, "terminated")}, render_mode)
        self.masks = masks

    def observation_space(self, agent):
        return self.SPACES[agent[:5]][0]

    def action_space(self, agent):
        return self.SPACES[agent[:5]][1]

    def observe(self, name):
        view = self.random.random(3, np.float32)
        return {"scout": view[:2], "pilot": {"gear": 5 + self.time % 2, "view": view}, "clerk": view[:1]}[name[:5]]

    def info(self, name):
        if not self.masks or name == "pilot":
            return {}
        return {"action_mask": (np.arange(3) != self.time % 3).astype(np.int8)}

    def reward(self, name, action):
        assert not (self.masks and name.startswith("scout") and action - 1 == self.time % 3)
        return self.possible_agents.index(name) + 1 + 0.01 * float(spaces.flatten(self.action_space(name), action)[0])


class Rivals(Scripted):
    """Four agents see the same for two steps. A and C earn 1 for the highest action, B and D 10 for the lowest."""

    def __init__(self, box=False):
        super().__init__(dict.fromkeys("ABCD", (0, 2, "terminated")))
        self.box = box

    def action_space(self, agent):
        return spaces.Box(0, 2, (1,)) if self.box else spaces.Discrete(3)

    def reward(self, name, action):
        height = float(np.sum(action)) / 2
        return height if name in "AC" else 10 * (1 - height)
