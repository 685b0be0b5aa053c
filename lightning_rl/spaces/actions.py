"""The one place that maps between an env's actions and the algorithms', which lie in [-1, 1] or count from 0."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.spaces.kinds import Choices
from lightning_rl.spaces.observations import NARROW, leaves_of, nested
from lightning_rl.utils.arrays import Array, constant, library_of, place_of, to_place
from lightning_rl.utils.errors import InputError

UNBOUNDED = 1e30  # some envs write the largest float for "no bound"
KINDS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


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
            self.unscaled, self._first_values = not center.any(), tuple(center.tolist())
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
        return to_place(actions, place, "int64").reshape(-1, self.size) - constant(self._first_values, place)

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


def within_limit(space: Space[Any], limit: float) -> spaces.Box:
    if not isinstance(space, spaces.Box) or (space.low >= limit).any() or (space.high <= -limit).any():
        raise InputError(
            f"action_limit needs a Box of actions that reaches inside ±{limit:g}, but the env has {space}."
        )
    return spaces.Box(space.low.clip(min=-limit), space.high.clip(max=limit), dtype=space.dtype.type)


def actions_of(space: Space[Any]) -> Actions:
    return NestedActions(space) if isinstance(space, spaces.Dict | spaces.Tuple) else Actions(space)


class NestedActions(Actions):
    """Dict and Tuple actions. Inside they are one row: all the choices, and then all the continuous values.

    A mapped action is still such a row, in the env's units. `nest` gives it the env's form.
    """

    def __init__(self, space: Space[Any]) -> None:
        nn.Module.__init__(self)
        self.space, self.leaves = space, list(leaves_of(space, of="action"))
        if not self.leaves:
            raise InputError(f"The action space {space} is empty.")
        own = [Actions(leaf.space) for leaf in self.leaves]
        self.order = sorted(range(len(own)), key=lambda index: not own[index].choices)
        self.parts = [own[index] for index in self.order]
        self._with_buffers = nn.ModuleList(self.parts)
        stops = list(accumulate(part.size for part in self.parts))
        self.spans = list(map(slice, [0, *stops[:-1]], stops))
        self.choices = tuple(count for part in self.parts for count in part.choices)
        self.kind = "Dict" if isinstance(space, spaces.Dict) else "Tuple"
        self.size, self.labels, self.is_widened = stops[-1], (), False
        self.shape, self.bounded = (self.size,), all(part.bounded for part in own)
        self.dtype = torch.long if self.size == len(self.choices) else torch.float32
        self.register_buffer("center", torch.cat([part.center.float() for part in self.parts]), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        mapped = (
            part(action[:, span].reshape(-1, *part.shape)).reshape(-1, part.size)
            for part, span in zip(self.parts, self.spans, strict=True)
        )
        is_wide = any(part.center.dtype is torch.float64 for part in self.parts)
        return torch.cat([each.to(torch.float64 if is_wide else self.dtype) for each in mapped], dim=-1)

    def from_env(self, action: Tensor) -> Tensor:
        pairs = zip(self.parts, self.spans, strict=True)
        own = (part.from_env(action[:, span]).reshape(-1, part.size).to(self.dtype) for part, span in pairs)
        return torch.cat(list(own), dim=-1)

    def cast(self, mapped: np.ndarray) -> np.ndarray:
        return mapped

    def leaf_values(self, mapped: Array) -> list[Array]:
        found = {}
        for index, part, span in zip(self.order, self.parts, self.spans, strict=True):
            values = mapped[:, span].reshape(-1, *part.space.shape)
            is_numpy = isinstance(values, np.ndarray)
            found[index] = part.cast(values.copy()) if is_numpy else values.to(getattr(torch, str(part.space.dtype)))
        return [found[index] for index in range(len(found))]

    def nest(self, mapped: Array) -> Any:
        return nested(self.space, self.leaf_values(mapped))

    def for_caller(self, actions: np.ndarray, *, batched: bool) -> Any:
        if batched:
            return self.nest(actions)
        pairs = zip(self.leaves, self.leaf_values(actions), strict=True)
        own = [each.item() if isinstance(leaf.space, spaces.Discrete) else each[0, ...] for leaf, each in pairs]
        return nested(self.space, own)

    def flat(self, action: Any) -> np.ndarray:
        """The row of one action in the env's form."""
        return np.concatenate([np.ravel(self.leaves[index].take(action)) for index in self.order], dtype=float)

    def chosen(self, actions: Any) -> Array:
        pairs = zip(self.order, self.parts, strict=True)
        found = [part.chosen(self.leaves[index].take(actions)) for index, part in pairs if part.choices]
        return library_of(found[0]).concatenate([to_place(each, place_of(found[0])) for each in found], axis=1)

    def spread(self, deviations: Tensor) -> Tensor:
        return deviations * torch.cat([part.radius for part in self.parts if not part.choices])

    def continuous_in_env_units(self, values: Tensor) -> Tensor:
        choices = values.new_zeros(values.shape[0], len(self.choices))
        return self(torch.cat([choices, values], dim=-1))[:, len(self.choices) :]
