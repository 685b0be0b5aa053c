"""Small simulators that play many episodes at once, each with the behaviour that logs it and policies to judge."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

Array = np.ndarray
Random = np.random.Generator
Rule = Callable[[Array], Array]


@dataclass(frozen=True)
class Task:
    start: Callable[[int, Random], Array]
    step: Callable[[Array, Array, Random], tuple[Array, Array, Array | bool]]  # to state, reward and terminal
    behavior: Callable[[Array, Random], Array]
    policies: list[Rule]
    steps: int
    episodes: int
    choices: int = 0  # of actions; 0 for amounts in [-1, 1]
    states: int = 0  # if a state is one whole number
    hidden: int = 0  # last columns of the state, which only the behaviour sees

    def play(self, act: Callable[[Array, Random], Array], episodes: int, random: Random) -> dict[str, Array]:
        state, playing, rows = self.start(episodes, random), np.arange(episodes), []
        for time in range(self.steps):
            action = act(state, random)
            action = action.astype(int) if self.choices else action.reshape(len(state), -1).clip(-1, 1)
            after, reward, terminal = self.step(state, action, random)
            terminal = np.broadcast_to(terminal, len(state))
            timeout = ~terminal & (time == self.steps - 1)
            rows.append((playing, self.seen(state), action, reward, self.seen(after), terminal, timeout))
            state, playing = after[~terminal], playing[~terminal]
            if not len(playing):
                break
        names = ("episode", "observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
        columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
        order = columns[0].argsort(kind="stable")
        return {name: column[order] for name, column in zip(names, columns, strict=True)}

    def seen(self, state: Array) -> Array:
        return state[:, : state.shape[1] - self.hidden]


def uniform(*shape: int) -> Callable[[int, Random], Array]:
    return lambda count, random: random.uniform(-1, 1, (count, *shape))


def at_random(choices: int = 0, size: int = 1) -> Callable[[Array, Random], Array]:
    if choices:
        return lambda state, random: random.integers(choices, size=len(state))
    return lambda state, random: random.uniform(-1, 1, (len(state), size))


def noisy(rule: Rule, deviation: float) -> Callable[[Array, Random], Array]:
    return lambda state, random: random.normal(rule(state), deviation)


def partly_random(rule: Rule, share: float, choices: int) -> Callable[[Array, Random], Array]:
    other = at_random(choices)
    return lambda state, random: np.where(random.random(len(state)) < share, other(state, random), rule(state))


def constant(value: float) -> Rule:
    return lambda state: np.full(len(state), value)


def dosing(episodes: int = 2000) -> Task:
    """One step. The best dose depends on two of six readings."""

    def best(state: Array) -> Array:
        return 0.6 * np.sin(2 * state[:, 0]) + 0.3 * state[:, 1]

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, bool]:
        return state, random.normal(-((action[:, 0] - best(state)) ** 2), 0.3), True

    shifted = [lambda state, shift=shift: best(state) + shift for shift in (0, 0.4, 0.9)]
    return Task(
        uniform(6), step, at_random(), [*shifted, lambda state: -best(state), *map(constant, (0, 1))], 1, episodes
    )


def offers(episodes: int = 4000) -> Task:
    """One step. One of five offers is made, and is taken up or not."""
    tastes = np.random.default_rng(0).normal(size=(4, 5))

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, bool]:
        chance = 1 / (1 + np.exp(-(state @ tastes)[np.arange(len(state)), action]))
        return state, 1.0 * (random.random(len(state)) < chance), True

    ranked = [lambda state, rank=rank: (state @ tastes).argsort(axis=1)[:, rank] for rank in range(5)]
    return Task(uniform(4), step, partly_random(ranked[2], 0.6, 5), [*ranked, constant(0)], 1, episodes, choices=5)


def tank(episodes: int = 200, steps: int = 50, noise: float = 0.3) -> Task:
    """The level should stay at 0.2. The logged controller aims lower."""

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, bool]:
        after = (0.9 * state + 0.1 + 0.2 * action).clip(-1, 1)
        return after, -abs(after[:, 0] - 0.2), False

    def control(bias: float, gain: float) -> Rule:
        return lambda state: bias - gain * state

    settings = [(-0.3, 0.5), (-0.2, 1), (-0.45, 0.5), (-0.5, 0.5), (-0.65, 0.5), (0.0, 0.5), (-0.9, 0.1)]
    return Task(
        uniform(1), step, noisy(control(-0.5, 0.5), noise), [control(*each) for each in settings], steps, episodes
    )


def investing(episodes: int = 1000) -> Task:
    """Five steps. Spending pays at once, and saving pays more later. The time limit is marked as terminal."""

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, Array]:
        stock, time = state.T
        after = np.c_[random.normal(0.8 * stock - 0.5 * action[:, 0], 0.1), time + 1]
        return after, random.normal(0.3 * action[:, 0] + np.tanh(stock), 0.2), time == 4

    def start(count: int, random: Random) -> Array:
        return np.c_[random.uniform(-1, 1, count), np.zeros(count)]

    timed = [lambda state, sign=sign: sign * np.where(state[:, 1] < 3, -0.8, 0.8) for sign in (1, -1)]
    return Task(start, step, at_random(), [*map(constant, (-0.6, -0.2, 0.2, 0.6)), *timed], 5, episodes)


def corridor(episodes: int = 500) -> Task:
    """Ten slippery cells, with a small prize at the near end and a large one at the far end."""

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, Array]:
        after = state + (np.where(random.random(len(state)) < 0.15, 1 - action, action) * 2 - 1)[:, None]
        return after, 0.2 * (after[:, 0] == 0) + (after[:, 0] == 9) - 0.01, np.isin(after[:, 0], (0, 9))

    def start(count: int, random: Random) -> Array:
        return random.integers(2, 6, (count, 1))

    splits = [lambda state, cell=cell: state[:, 0] >= cell for cell in (0, 3, 5, 9)]
    return Task(start, step, at_random(2), [*splits, lambda state: state[:, 0] < 4], 20, episodes, 2, states=10)


def cart_pole(episodes: int = 150, share: float = 0.5) -> Task:
    """Gymnasium's equations. The log is of a good controller that often acts at random."""

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, Array]:
        _, speed, angle, spin = state.T
        push = (20 * action - 10 + 0.05 * spin**2 * np.sin(angle)) / 1.1
        turn = (9.8 * np.sin(angle) - np.cos(angle) * push) / (0.5 * (4 / 3 - np.cos(angle) ** 2 / 11))
        after = state + 0.02 * np.c_[speed, push - turn * np.cos(angle) / 22, spin, turn]
        return after, np.ones(len(state)), (abs(after[:, 0]) > 2.4) | (abs(after[:, 2]) > 0.2094)

    gains = [
        (0.1, 0.5, 10, 2),
        (0, 0, 1, 1),
        (0, 0, 0, 1),
        (0, 0, 1, 0),
        (0, -1, 1, 0.3),
        (0, 0, -1, -1),
        (-1, 0, 3, 1),
    ]
    rules = [lambda state, gain=gain: state @ np.array(gain) > 0 for gain in gains]
    behavior = partly_random(rules[0], share, 2)
    return Task(lambda count, random: 0.05 * uniform(4)(count, random), step, behavior, rules, 500, episodes, 2)


def cliff(episodes: int = 200) -> Task:
    """Further is better, until a drop that the log's random walk never reaches."""

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, bool]:
        after = state + action
        return after, np.where(after[:, 0] > 14, -100, after[:, 0]), False

    bounded = [lambda state, goal=goal: (goal - state) / 2 for goal in (-2, 2)]
    return Task(uniform(1), step, at_random(), [*map(constant, (0.6, 0.9, 0.1)), *bounded], 40, episodes)


def blending(episodes: int = 600) -> Task:
    """Eight steps, three valves and eight coupled readings, in large units."""
    coupling, valves = np.split(np.random.default_rng(1).normal(size=(11, 8)) / 8**0.5, [8])

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, bool]:
        after = random.normal(np.tanh(state @ coupling + action @ valves), 0.05)
        return after, 5000 - 1000 * (after**2).sum(axis=1) - 100 * (action**2).sum(axis=1), False

    gain = -coupling @ np.linalg.pinv(valves)
    rules = [lambda state, share=share: share * state @ gain for share in (-0.6, -0.3, 0, 0.3, 0.6, 1)]
    return Task(uniform(8), step, noisy(rules[2], 0.5), rules, 8, episodes)


def wear(episodes: int = 120) -> Task:
    """Running harder pays at each step, but wears a machine until it breaks down. 0 repairs, 1 runs and 2 races."""

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, Array]:
        added = np.array([0, 0.02, 0.08])[action, None] * random.uniform(0, 2, state.shape)
        after = np.where(action[:, None] == 0, 0.5 * state, state + added)
        return after, np.array([-1, 1, 1.5])[action], random.random(len(state)) < 0.2 * after[:, 0] ** 4

    def repairing(limit: float, pace: int) -> Rule:
        return lambda state: np.where(state[:, 0] > limit, 0, pace)

    rules = [repairing(*each) for each in [(0.3, 1), (0.3, 2), (0.1, 2), (0.6, 2), (0.9, 2), (9, 1), (9, 2)]]
    behavior = partly_random(rules[0], 0.3, 3)
    return Task(lambda count, random: random.uniform(0, 0.5, (count, 1)), step, behavior, rules, 100, episodes, 3)


def lottery(episodes: int = 4000) -> Task:
    """One step, in which no choice matters. The benchmark adds the policy that fits the log's noise best."""

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, bool]:
        return state, random.normal(size=len(state)), True

    def start(count: int, random: Random) -> Array:
        return random.integers(50, size=(count, 1))

    return Task(start, step, at_random(4), [constant(0), constant(3)], 1, episodes, choices=4, states=50)


def unrecorded(episodes: int = 2000) -> Task:
    """One step. The operator gives more when a demand that was not logged is high, and demand raises the reward."""

    def step(state: Array, action: Array, random: Random) -> tuple[Array, Array, bool]:
        return state, random.normal(state[:, 1] - 0.3 * action[:, 0], 0.2), True

    behavior = noisy(lambda state: 0.5 * state[:, 1], 0.3)
    return Task(uniform(2), step, behavior, [constant(0.4), constant(-0.4)], 1, episodes, hidden=1)


GOOD, THIN, LONG, CONFUSING = "Short episodes", "Short, and few", "Long episodes", "Made to mislead"
TASKS = {
    "dosing": (GOOD, dosing()),
    "offers": (GOOD, offers()),
    "investing": (GOOD, investing()),
    "corridor": (GOOD, corridor()),
    "blending": (GOOD, blending()),
    "dosing, 60 episodes": (THIN, dosing(60)),
    "investing, 30 episodes": (THIN, investing(30)),
    "blending, 25 episodes": (THIN, blending(25)),
    "tank": (LONG, tank()),
    "cart-pole": (LONG, cart_pole()),
    "cart-pole, 30 episodes": (LONG, cart_pole(30, 0.3)),
    "wear": (LONG, wear()),
    "cliff": (CONFUSING, cliff()),
    "tank without noise": (CONFUSING, tank(noise=0)),
    "dosing, only low doses": (CONFUSING, replace(dosing(), behavior=noisy(constant(-0.6), 0.15))),
    "lottery": (CONFUSING, lottery()),
    "unrecorded cause": (CONFUSING, unrecorded()),
}
