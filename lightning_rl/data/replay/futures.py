"""Drawing a later row of the same episode in constant time, however long episodes are."""

import numpy as np
import torch

from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.utils.arrays import to_host


class Futures:
    """An index of a buffer's columns `env` and `successor`. Its draws depend only on those, so it is never saved.

    Each env's rows are counted along a lane of their own, in which an episode is an unbroken stretch.
    """

    def __init__(self, buffer: ReplayBuffer) -> None:
        self.buffer, self.reserved, self.seen, envs = buffer, buffer.reserved, 0, len(buffer.newest)
        # An env that spends steps on resetting takes at least every other one, so no env has over twice its share.
        self.width = 2 * buffer.reserved // envs + 4
        self.rows = np.empty((buffer.reserved, 3), np.int64)  # by position: the env, the count and the episode
        self.positions = np.zeros((envs, self.width), np.int64)  # by env and count, as a ring
        self.lasts = np.zeros((envs, self.width), np.int64)  # by env and episode, as a ring: its last row's count
        self.counts, self.episodes = np.zeros((2, envs), np.int64)  # of each env so far

    def draw(self, positions: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """For each row, one from itself to the last that its episode has so far, all equally likely."""
        if self.seen < self.buffer.written:
            self._catch_up()
        env, count, episode = self.rows.take(positions, axis=0).T
        ahead = random.integers(self.lasts[env, episode % self.width] - count + 1)
        return self.positions[env, (count + ahead) % self.width]

    def _catch_up(self) -> None:
        buffer = self.buffer
        positions = np.arange(max(self.seen, buffer.written - len(buffer)), buffer.written) % buffer.capacity
        env = self._read("env", positions)
        order = env.argsort(kind="stable")
        env, positions = env[order], positions[order]
        first = env.searchsorted(env)  # of the same env's new rows
        count = self.counts[env] + np.arange(len(env)) - first
        self.positions[env, count % self.width] = positions
        # Where the row before is gone this reads another, which does no harm: so is the rest of its episode.
        begins = self._read("successor", self.positions[env, (count - 1) % self.width]) == 0
        begun = begins.cumsum()
        episode = self.episodes[env] + begun - (begun - begins)[first]
        self.rows[positions] = np.stack([env, count, episode], axis=1)
        np.maximum.at(self.lasts, (env, episode % self.width), count)
        np.maximum.at(self.counts, env, count + 1)
        np.maximum.at(self.episodes, env, episode)
        self.seen = buffer.written

    def _read(self, name: str, positions: np.ndarray) -> np.ndarray:
        return to_host(self.buffer.take(name, torch.from_numpy(positions).to(self.buffer.device)))
