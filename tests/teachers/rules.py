import numpy as np


def nearest(obs):
    """For `Target`."""
    return obs - 12 if isinstance(obs, int) else 20 + 4 * (obs - 1000)


class Summing:
    """Its action depends on the whole episode so far."""

    def reset(self):
        self.total = 0.0

    def __call__(self, obs):
        self.total += float(obs.sum())
        return np.array([np.sin(self.total)])
