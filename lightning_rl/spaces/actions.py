"""The one place that maps between an env's actions and the algorithms', which lie in [-1, 1] or count from 0."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.spaces.precision import NARROW
from lightning_rl.utils.arrays import Array, place_of, to_place
from lightning_rl.utils.errors import InputError

UNBOUNDED = 1e30  # some envs write the largest float for "no bound"
KINDS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Choices(spaces.Discrete):
    """A Discrete space whose actions 0, 1, ... stand for labels, which are all text or all numbers."""

    def __init__(self, labels: Sequence[str | float]) -> None:
        super().__init__(len(labels))
        self.labels = tuple(labels)

    def __repr__(self) -> str:
        return f"Choices({list(self.labels)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choices) and self.labels == other.labels


class Actions(nn.Module):
    """Inside, an action has `shape`: () for Discrete, else (n,). `choices` counts the values of each discrete part."""

    center: Tensor
    radius: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, space: Space[Any]) -> None:
        super().__init__()
        self.space: Any = space
        self.choices: tuple[int, ...] = ()
        self.bounded, self.is_widened = True, False
        if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
            low, high = (
                np.clip(bound.ravel().astype(float), -UNBOUNDED, UNBOUNDED) for bound in (space.low, space.high)
            )
            finite = (low > -UNBOUNDED) & (high < UNBOUNDED)
            self.bounded = bool(finite.all())
            center, radius = (
                np.where(finite, (low + high) / 2, np.clip(0, low, high)),
                np.where(finite, (high - low) / 2, 1),
            )
            is_narrow = space.dtype == np.float64 and ((radius > 0) & (radius < NARROW * np.abs(center))).any()
            dtype = torch.float64 if is_narrow else torch.float32
            for name, values in {"center": center, "radius": radius, "low": low, "high": high}.items():
                self.register_buffer(name, torch.tensor(values, dtype=dtype), persistent=False)
            self.unscaled = bool((center == 0).all() and (radius == 1).all())
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            counts = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", np.full(space.shape, 2))
            self.choices = tuple(np.ravel(counts).tolist())
            center = np.ravel(getattr(space, "start", np.zeros_like(counts))).astype(np.int64)
            self.register_buffer("center", torch.tensor(center), persistent=False)
            self.unscaled, self._first_values = not center.any(), center
        else:
            raise InputError(
                f"The action space {space} is not supported. "
                "Supported: a Box of floats, Discrete, MultiDiscrete and MultiBinary; online, a Dict or Tuple of those."
            )
        self.labels = space.labels if isinstance(space, Choices) else ()
        self.kind = next(kind.__name__ for kind in KINDS if isinstance(space, kind))
        self.size = len(center)
        self.shape = () if isinstance(space, spaces.Discrete) else (self.size,)
        self.dtype = torch.long if self.choices else torch.float32

    def forward(self, action: Tensor) -> Tensor:
        """A batch of actions in the env's units and shape."""
        if self.choices:
            mapped = action if self.unscaled else action + self.center
        else:
            mapped = (action if self.unscaled else self.center + self.radius * action).clamp(self.low, self.high)
        return mapped if self.space.shape == self.shape else mapped.reshape(-1, *self.space.shape)

    def keep_range(self, trained: Space[Any]) -> None:
        """Let [-1, 1] stand for another Box's range. Actions stay within both."""
        other = Actions(trained)
        self.center, self.radius, self.unscaled = other.center, other.radius, other.unscaled
        self.low, self.high = self.low.maximum(other.low), self.high.minimum(other.high)

    def widen(self) -> Tensor:
        """Allow all of the env's range again. Returns how far that reaches below -1 and above 1, [2, n]."""
        own = Actions(self.space)
        self.low, self.high, self.is_widened = own.low, own.high, True
        return torch.stack([-1 - self.from_env(self.low)[0], self.from_env(self.high)[0] - 1]).clamp(min=0)

    def clip(self, action: Tensor) -> Tensor:
        """An algorithm's noisy action, back within its range."""
        if not self.is_widened:
            return action.clamp(-1, 1)
        return action.clamp(self.from_env(self.low), self.from_env(self.high))

    def from_env(self, action: Tensor) -> Tensor:
        """The inverse, for logged actions."""
        shifted = action.reshape(-1, *self.shape).to(self.center.dtype) - self.center
        return shifted if self.choices else (shifted / self.radius.clamp(min=1e-30)).float()

    def cast(self, mapped: np.ndarray) -> np.ndarray:
        """Give mapped actions the space's own number type."""
        if mapped.dtype == self.space.dtype:
            return mapped
        mapped = mapped.astype(self.space.dtype)
        # A bound that was rounded to float32 can lie just outside the space.
        return mapped if self.choices else mapped.clip(self.space.low, self.space.high)

    def for_caller(self, actions: np.ndarray, *, batched: bool) -> Any:
        """What a policy returns for a batch of cast actions: a copy of all of them, or the only one."""
        if self.labels:
            return np.array(self.labels)[actions] if batched else self.labels[actions.item()]
        if batched:
            return actions.copy()
        return actions[0] if self.shape else actions.item()

    def leaf_values(self, mapped: Array) -> list[Array]:
        """A batch of mapped actions, as one array for each part of the space."""
        return [mapped]

    def nest(self, mapped: Array) -> Any:
        """A batch of mapped actions as a batched env takes it."""
        return mapped

    def chosen(self, actions: Any) -> Array:
        """The choices in one of the env's actions or a batch, counting from 0: [batch, len(choices)]."""
        place = place_of(actions)
        return to_place(actions, place, "int64").reshape(-1, self.size) - to_place(self._first_values, place)

    def continuous_in_env_units(self, values: Tensor) -> Tensor:
        return self(values)

    def spread(self, deviations: Tensor) -> Tensor:
        """Deviations of the continuous values, in the env's units."""
        return (deviations * self.radius).reshape(-1, *self.space.shape)

    @property
    def continuous(self) -> int:
        """How many of an action's numbers are not choices."""
        return self.size - len(self.choices)

    def uniform(self, batch: int, allowed: Tensor | None = None) -> Tensor:
        draws = torch.rand(batch, *self.shape, device=self.center.device)
        if not self.choices:
            return 2 * draws - 1
        if allowed is not None:
            return self._with_choices(allowed.float() * (1 + torch.rand_like(allowed.float())), 2 * draws - 1)
        if self.continuous:
            return self._with_choices(torch.rand(batch, sum(self.choices), device=draws.device), 2 * draws - 1)
        counts = torch.tensor(self.choices, device=draws.device)
        return (draws * counts.float()).long().clamp(max=counts - 1)

    def first_allowed(self, allowed: Tensor) -> Tensor:
        """Continuous values are in the middle of their range."""
        return self._with_choices(allowed.float(), allowed.float().new_zeros(allowed.shape[0], self.size))

    def _with_choices(self, scores: Tensor, rest: Tensor) -> Tensor:
        """Each choice takes its value with the highest score, and the continuous values come from `rest`."""
        best = torch.stack([part.argmax(dim=-1) for part in scores.split(list(self.choices), dim=-1)], dim=-1)
        if self.continuous:
            return torch.cat([best.float(), rest[:, len(self.choices) :]], dim=-1)
        return best.reshape(-1, *self.shape)
