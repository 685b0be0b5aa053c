"""Drawing positions in proportion to weights that keep changing."""

import numpy as np


class SumTree:
    """Node 1 is the total, node n the sum of nodes 2n and 2n + 1, and the last half of the nodes are the weights."""

    def __init__(self, size: int) -> None:
        self.depth = (size - 1).bit_length()
        self.nodes = np.zeros(2 << self.depth)

    @property
    def weights(self) -> np.ndarray:
        return self.nodes[1 << self.depth :]

    @property
    def total(self) -> float:
        return float(self.nodes[1])

    def write(self, positions: np.ndarray, weights: np.ndarray | float) -> None:
        """Sums are worked out anew, since adding differences would pile up rounding errors."""
        nodes = positions + (1 << self.depth)
        self.nodes[nodes] = weights
        nodes = np.unique(nodes)
        for _ in range(self.depth):
            nodes = nodes >> 1
            self.nodes[nodes] = self.nodes[2 * nodes] + self.nodes[2 * nodes + 1]

    def find(self, points: np.ndarray) -> np.ndarray:
        """With the weights laid end to end, the position under each point. Never one whose weight is 0."""
        nodes = np.ones(points.shape, np.int64)
        for _ in range(self.depth):
            nodes = 2 * nodes
            left = self.nodes[nodes]
            goes_right = (points >= left) & (self.nodes[nodes + 1] > 0)
            points, nodes = points - left * goes_right, nodes + goes_right
        return nodes - (1 << self.depth)
