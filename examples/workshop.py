"""A workshop that gives each job to a free machine, at a speed of its choice, and two rules for doing so.

lightning-rl fit --config workshop.yaml --out runs/workshop
lightning-rl compare runs/workshop workshop:first_free workshop:FastestKnown
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

PACES = (0.4, 0.7, 1.0, 1.6)  # shuffled for each shift, and never shown
JOBS, HOURS_BETWEEN_JOBS = 30, 0.6


class Workshop(gym.Env):
    """Observes the job's size, its cost for each hour until it is done, and the pace of the machine used last."""

    observation_space = spaces.Box(0, 3, (3,))
    action_space = spaces.Dict(machine=spaces.Discrete(len(PACES)), speed=spaces.Box(0.5, 3, ()))

    def action_masks(self) -> np.ndarray:
        return self.busy_for == 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.paces, self.busy_for, self.done = self.np_random.permutation(PACES), np.zeros(len(PACES)), 0
        return self.next_job(last_pace=0), {}

    def next_job(self, last_pace: float) -> np.ndarray:
        self.size, self.urgency = self.np_random.uniform(0.5, 1.5), self.np_random.uniform(0.5, 3)
        return np.array([self.size, self.urgency, last_pace], np.float32)

    def step(self, action: dict) -> tuple:
        machine, speed = action["machine"], float(action["speed"])
        self.busy_for[machine] = hours = self.size / (self.paces[machine] * speed)
        waiting = max(0, self.busy_for.min() - HOURS_BETWEEN_JOBS)  # of the next job, if no machine is free
        costs = {"lateness": self.urgency * (hours + waiting), "energy": self.size * speed}
        self.busy_for = np.maximum(self.busy_for - HOURS_BETWEEN_JOBS - waiting - 1e-9, 0)
        self.done += 1
        return self.next_job(self.paces[machine]), -sum(costs.values()), self.done == JOBS, False, costs


def first_free(obs: np.ndarray, action_mask: np.ndarray) -> dict:
    """The speed is the one that costs least for this job on an average machine."""
    return {"machine": action_mask.argmax(), "speed": np.clip(obs[1] ** 0.5, 0.5, 3)}


class FastestKnown:
    """Notes each machine's pace, and hopes the best of one that it has not tried."""

    def reset(self) -> None:
        self.paces, self.last = np.full(len(PACES), 1.2), None

    def __call__(self, obs: np.ndarray, action_mask: np.ndarray) -> dict:
        if self.last is not None:
            self.paces[self.last] = obs[2]
        self.last = (self.paces * action_mask).argmax()
        return {"machine": self.last, "speed": np.clip((obs[1] / self.paces[self.last]) ** 0.5, 0.5, 3)}
