"""Hindsight experience replay (Andrychowicz et al., 2017), with the strategy "future"."""

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows, rows_at
from lightning_rl.data.replay.pipeline import Draw, Source, Stage, spread
from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.envs.goals import GoalRules
from lightning_rl.utils.arrays import Array, quickest, to_host


class Futures:
    """Draws a later row of the same episode in constant time, however long episodes are.

    It is an index of a buffer's columns `env` and `successor`. Its draws depend only on those, so it is never saved.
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


class Relabelled:
    """Replay as one batch sees it, whose `chosen` rows aim at what the rows at `later` achieved.

    Whatever positions it is asked for are that batch's, in order, or their successors.
    """

    def __init__(self, buffer: ReplayBuffer, rules: GoalRules, chosen: np.ndarray, later: np.ndarray) -> None:
        self.buffer, self.rules, self.device, self.successors = buffer, rules, buffer.device, buffer.successors
        self.chosen = torch.from_numpy(chosen).to(self.device)
        self.goals = self._achieved(torch.from_numpy(later).to(self.device))
        self._judged: tuple[Tensor, Rows] | None = None

    def __len__(self) -> int:
        return len(self.buffer)

    def take(self, name: str, positions: Tensor) -> Tensor:
        if name in ("reward", "discount"):
            return self._outcome(positions)[name]
        return self._aimed(name, self.buffer.take(name, positions))

    def gather(self, positions: Array, last: Tensor | None = None) -> Rows:
        """With `last`, the caller has summed the rewards of several steps, and puts them in."""
        rows = Rows({name: self._aimed(name, column) for name, column in self.buffer.gather(positions, last).items()})
        if last is None:
            rows |= self._outcome(torch.as_tensor(positions).to(self.device))
        return rows

    def _aimed(self, name: str, column: Tensor) -> Tensor:
        goals = self.rules.columns
        if name.removeprefix("next_") == goals.column:
            quickest(column)[quickest(self.chosen.to(column.device)), goals.desired] = quickest(self.goals)
        return column

    def _outcome(self, positions: Tensor) -> Rows:
        if self._judged is None or self._judged[0] is not positions:
            take, at = self.buffer.take, rows_at(positions, self.chosen)
            judged = self.rules.judge(to_host(self._achieved(at)), to_host(self.goals))
            reward, ends = (torch.from_numpy(each.astype(np.float32)).to(self.device) for each in judged)
            changed = {"reward": reward + take("other_reward", at), "discount": (1 - ends) * take("other_discount", at)}
            outcome = Rows({name: take(name, positions).index_copy_(0, self.chosen, changed[name]) for name in changed})
            self._judged = positions, outcome
        return self._judged[1]

    def _achieved(self, positions: Tensor) -> Tensor:
        goals = self.rules.columns
        return self.buffer.take(f"next_{goals.column}", positions)[:, goals.achieved]


class Relabel(Stage):
    """Gives `ratio` groups a goal that was achieved at or after their chosen row, for each one that keeps its own.

    It only changes the view, so a window and an n-step return follow one goal through all their steps.
    """

    order, follows_episodes = 1, True

    def __init__(self, rules: GoalRules, ratio: float) -> None:
        self.rules, self.share = rules, ratio / (ratio + 1)
        self._futures: Futures | None = None

    def plan(self, draw: Draw, random: np.random.Generator) -> None:
        buffer = draw.source
        assert isinstance(buffer, ReplayBuffer)
        if self._futures is None or self._futures.reserved != buffer.reserved:
            self._futures = Futures(buffer)
        changes, later = random.random(len(draw.chosen)) < self.share, draw.chosen.copy()
        later[changes] = self._futures.draw(draw.chosen[changes], random)

        def view(groups: Tensor | None) -> Source:
            chosen = np.flatnonzero(spread(changes, groups))
            return Relabelled(buffer, self.rules, chosen, spread(later, groups)[chosen]) if len(chosen) else buffer

        draw.source, draw.view = view(draw.groups), view
