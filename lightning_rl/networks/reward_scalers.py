"""From an env's rewards to those that critics learn from, and from their values back to the env's units."""

from collections.abc import Mapping

import torch
from torch import Tensor

from lightning_rl.networks.normalizers import FAR, RunningMoments, inverse
from lightning_rl.utils.arrays import library_of, quickest

ROUNDING = 1e-13  # of a mean square in float64


class RewardScaler(RunningMoments):
    """Divides rewards by the deviation of the discounted return, as most papers' code does."""

    columns: tuple[str, ...] = ("running_return",)  # those that `update` is given

    def __init__(self, clip: float | None = None, *, steady: bool = False) -> None:
        super().__init__(1, clip, steady=steady)

    def inputs(self, rows: Mapping[str, Tensor]) -> Tensor:
        return torch.stack([rows[name] for name in self.columns], dim=1)

    def update(self, rows: Tensor) -> None:
        """Returns that hardly vary count as varying by a tenth of their mean. Those that are all 0 tell no scale."""
        self._merge(rows)
        count, mean, squares = self.moments
        self.center.copy_(mean.float())
        scale = (squares / count + self.least_variance).rsqrt().float().minimum(10 / mean.float().abs())
        self.scale.copy_(torch.where(self.moments[1:].any(), scale, 0 if self.steady else 1))

    def forward(self, reward: Tensor, discount: Tensor | float = 0.0) -> Tensor:
        return self._clipped(reward * self.scale)

    def with_baseline(self, values: Tensor) -> Tensor:
        return values

    def in_env_units(self, values: Tensor) -> Tensor:
        return self.with_baseline(values) * inverse(self.scale)


class BoundedRewardScaler(RewardScaler):
    """Divides by more where that is needed to keep every discounted return so far within ±`limit`."""

    largest: Tensor

    def __init__(self, limit: float, clip: float | None = None, *, steady: bool = False) -> None:
        super().__init__(clip, steady=steady)
        self.limit = limit
        self.register_buffer("largest", torch.zeros(1))

    def update(self, rows: Tensor) -> None:
        super().update(rows)
        self.largest.copy_(self.largest.maximum(rows.abs().max().to(self.largest)))
        self.scale.copy_(self.scale.minimum(self.limit / self.largest))


class BaselineRewardScaler(RewardScaler):
    """Counts values from a baseline Φ, the constant that fits the Bellman equation best, and scales what is left.

    r + discount · Φ − Φ is shaping by a constant potential (Ng et al., 1999). Unlike subtracting the mean reward, it
    keeps the best policy also where episodes terminate. Its root mean square becomes that of 1 − discount, which
    gives values of about 1, but at least `size`.
    """

    columns = ("reward", "discount")

    def __init__(self, size: float, clip: float | None = None) -> None:
        super().__init__(clip, steady=True)
        self.size, self.moments = size, self.moments.repeat(1, 3)

    def update(self, rows: Tensor) -> None:
        reward, discount = quickest(self._widened(rows)).T
        ending, library = 1 - discount, library_of(reward)
        self._merge(torch.as_tensor(library.stack([reward * reward, reward * ending, ending * ending])).T)
        whole, product, endings = quickest(self.moments)[1, :, None]
        baseline = product * inverse(endings)
        left = whole - baseline * product
        # While every step pays the same, values that start at 0 are all that makes an agent explore.
        varies = left > ROUNDING * whole
        size = library.sqrt(endings).clip(min=self.size)
        self._set(baseline * varies, size * inverse(library.sqrt(library.where(varies, left, whole))))

    def forward(self, reward: Tensor, discount: Tensor | float = 0.0) -> Tensor:
        return super().forward(reward - self.center * (1 - discount))

    def with_baseline(self, values: Tensor) -> Tensor:
        return values + self.center * self.scale


def renew_reward_scale(scaler: RewardScaler, mean_square: Tensor) -> None:
    scale = mean_square.rsqrt()
    scaler.scale.copy_(torch.where(scaler.scale > FAR * scale, scale, scaler.scale))
