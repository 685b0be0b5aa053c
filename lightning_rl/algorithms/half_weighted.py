"""Minibatches for an actor that should copy the best episodes, and critics that must also know the others."""

import numpy as np

from lightning_rl.data.batches import Rows
from lightning_rl.data.replay.return_weights import ReturnWeighted
from lightning_rl.data.replay.samplers import Source

WEIGHTED, UNIFORM = slice(0, None, 2), slice(1, None, 2)


class HalfWeighted(ReturnWeighted):
    """Rows drawn by return alternate with rows drawn uniformly, so every minibatch of even size has half of each."""

    def sample(self, source: Source, count: int, random: np.random.Generator) -> Rows:
        positions = self.choose(source, count, random)
        positions[UNIFORM] = random.integers(len(source), size=count // 2)
        return self.assemble(source, positions)
