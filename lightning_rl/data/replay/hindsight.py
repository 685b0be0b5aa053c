"""Hindsight experience replay (Andrychowicz et al., 2017), with the strategy "future"."""

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.batches import Rows, rows_at
from lightning_rl.data.replay.futures import Futures
from lightning_rl.data.replay.samplers import Around, Sampler, Source
from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.envs.goals import GoalRules
from lightning_rl.utils.arrays import quickest, to_host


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
        return self._outcome(positions)[name] if name in ("reward", "discount") else self.buffer.take(name, positions)

    def gather(self, positions: np.ndarray, last: Tensor | None = None) -> Rows:
        """With `last`, the caller has summed the rewards of several steps, and puts them in."""
        rows, goals = self.buffer.gather(positions, last), self.rules.columns
        for column in (rows[goals.column], rows[f"next_{goals.column}"]):
            quickest(column)[quickest(self.chosen.to(column.device)), goals.desired] = quickest(self.goals)
        if last is None:
            rows |= self._outcome(torch.from_numpy(positions).to(self.device))
        return rows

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


class Hindsight(Around):
    """Gives `ratio` rows a goal that their episode achieved later, for each one that keeps its own.

    `sampler` still chooses and assembles the rows, so an n-step return follows one goal through all its steps.
    """

    def __init__(self, sampler: Sampler, rules: GoalRules, ratio: float) -> None:
        super().__init__(sampler)
        self.follows_episodes, self.rules, self.share = True, rules, ratio / (ratio + 1)
        self.stored_columns = (*sampler.stored_columns, "env", "other_reward", "other_discount")
        self._futures: Futures | None = None

    def sample(self, source: Source, count: int, random: np.random.Generator) -> Rows:
        assert isinstance(source, ReplayBuffer)
        if self._futures is None or self._futures.reserved != source.reserved:
            self._futures = Futures(source)
        positions = self.sampler.choose(source, count, random)
        chosen = np.flatnonzero(random.random(count) < self.share)
        later = self._futures.draw(positions[chosen], random)
        seen: Source = Relabelled(source, self.rules, chosen, later) if len(chosen) else source
        return self.sampler.assemble(seen, positions)
