"""Running statistics for observations, and the one tensor that they become."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Self

import torch
from gymnasium.spaces import MultiBinary
from torch import Tensor, nn

from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.arrays import Array, library_of, quickest
from lightning_rl.utils.devices import widest_float

LIMIT = 100.0  # deviations. Only a value that comes less than once in 10,000 rows can lie further out.
MOST_EXPANDED = 1024
FAR = 10  # times the expected size. Statistics that came with trained weights are renewed only beyond this.
SETTLING = 10_000  # rows
ROOM = 1.5  # a factor, either way


def inverse(deviation: Array) -> Array:
    """0 for a feature that has never varied, as nothing can be learned about it."""
    return (deviation > 1e-30) / deviation.clip(min=1e-30)


class RunningMoments(nn.Module):
    """Mean and variance of each feature, merged batch by batch (Chan et al., 1979), and the scaling that they give.

    Plain scaling follows them for ever, and adds 1e-8 to the variance. `steady` scaling has no constant in the units
    of the data. After `SETTLING` rows it holds still, unless the data's spread changes by more than `ROOM`.
    """

    moments: Tensor
    center: Tensor
    scale: Tensor
    least_deviation: Tensor

    def __init__(self, size: int, clip: float | None = LIMIT, *, steady: bool = False) -> None:
        super().__init__()
        self.clip, self.steady, self.least_variance = clip, steady, 0.0 if steady else 1e-8
        # Rows: count, mean, sum of squared deviations. In float64, because counts pass 2^24.
        self.register_buffer("moments", torch.zeros(3, size, dtype=torch.float64))
        self.register_buffer("center", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))
        self.register_buffer("least_deviation", torch.zeros(size), persistent=steady)

    def update(self, rows: Tensor) -> None:
        if not self.steady:
            self.fit_to([rows])
            return
        count, mean, squares = quickest(self.moments)
        rows, library = self._widened(rows), library_of(mean)
        values, center, scale, least = (
            quickest(self._widened(each)) for each in (rows, self.center, self.scale, self.least_deviation)
        )
        # A feature that hardly varied is measured by its first real move, or it would stay magnified. A glitch is none.
        distance = abs(values - center)
        has_woken = (scale == 0) | ((distance * scale > LIMIT).sum(0) > max(4, len(rows) // 4))
        move = (distance * distance).sum(0) * inverse(distance.sum(0))  # rows that stayed put do not dilute it
        least = library.where((count > 0) & has_woken, move, least)
        self.least_deviation.copy_(torch.as_tensor(least).float())
        is_settled = count >= SETTLING
        self._merge(rows)
        room, variance = 1 + (ROOM - 1) * is_settled, squares / count
        # Narrowing keeps the mean where it is among the standardised values, and widening keeps the centre.
        narrowed = library.maximum(library.minimum(inverse(scale), room * library.sqrt(variance)), least)
        center = mean - (mean - center) * (narrowed * scale).clip(max=1) * is_settled
        self._set(center, inverse(library.maximum(narrowed, library.sqrt(variance + (mean - center) ** 2) / room)))

    def fit_to(self, blocks: Iterable[Tensor]) -> None:
        """Standardise by these rows and all earlier ones, as suits a dataset."""
        for rows in blocks:
            self._merge(rows)
        count, mean, squares = self.moments
        self._set(mean, self.scale_for(squares / count))

    def scale_for(self, variance: Tensor) -> Tensor:
        return inverse(variance.sqrt()) if self.steady else (variance + self.least_variance).rsqrt()

    def _merge(self, rows: Tensor) -> None:
        count, mean, squares = quickest(self.moments)
        added_variance, added_mean = map(quickest, torch.var_mean(self._widened(rows), dim=0, correction=0))
        shift, added = added_mean - mean, len(rows)
        total = count + added
        squares += added * (added_variance + shift * shift * count / total)
        mean += shift * added / total
        count += added

    def _widened(self, values: Tensor) -> Tensor:
        return values.to(self.moments.device).to(self.moments.dtype)

    def _set(self, center: Array, scale: Array) -> None:
        self.center.copy_(torch.as_tensor(center).float())
        self.scale.copy_(torch.as_tensor(scale).float())

    def forward(self, values: Tensor) -> Tensor:
        return self._clipped((values - self.center) * self.scale)

    def _clipped(self, values: Tensor) -> Tensor:
        return values if self.clip is None else values.clamp(-self.clip, self.clip)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """In a move to a device without float64, the moments stay on the host."""
        if widest_float(fn(self.center).device) is torch.float64:
            return super()._apply(fn, recurse)
        return super()._apply(lambda tensor: tensor.cpu() if tensor is self.moments else fn(tensor), recurse)


class Preprocessor(nn.Module):
    """Turns a packed observation into the one tensor that algorithms see.

    Its `own` span is [continuous features, one-hot choices, pixel values]. Pixels alone stay uint8 until they reach an
    encoder. Before the pixels, `width` numbers come out and stand for `size` features. The two differ after
    `keep_indexes`. `spares_binary` leaves MultiBinary parts at 0 and 1, as an extractor may use them as masks.
    """

    columns: Tensor
    values: Tensor
    is_index: Tensor
    is_binary: Tensor | None

    def __init__(
        self,
        observations: Observations,
        *,
        normalize: bool,
        clip: float | None = LIMIT,
        steady: bool = False,
        spares_binary: bool = False,
    ) -> None:
        super().__init__()
        origin = observations.origin[: len(observations.low)]
        low, high = (torch.tensor(bound - origin).float() for bound in (observations.low, observations.high))
        self.continuous, self.choices, self.pixel_size = len(low), observations.choices, observations.pixel_size
        self.size = self.continuous + sum(map(len, self.choices))
        self.normalizer = (
            RunningMoments(self.continuous, clip, steady=steady) if normalize and self.continuous else None
        )
        if self.normalizer is not None:
            # Until there are statistics, finite bounds are the best guess at offset and scale.
            bounded = (high > low) & (high - low < 1e6)
            self.normalizer.center.copy_(torch.where(bounded, (high + low) / 2, 0))
            self.normalizer.scale.copy_(torch.where(bounded, 2 / (high - low), 1))
        kinds = [isinstance(leaf.space, MultiBinary) for leaf in observations.vector_leaves for _ in range(leaf.size)]
        is_binary = torch.tensor(kinds[: self.continuous])
        self.register_buffer("is_binary", is_binary if spares_binary and is_binary.any() else None, persistent=False)
        self.privileged_normalizer: RunningMoments | None = None
        self.layout = observations.layout
        self._lay_out([False] * len(self.choices))

    def add_privileged(self, size: int, normalizer: RunningMoments | None) -> None:
        self.layout, self.privileged_normalizer = replace(self.layout, privileged=size), normalizer

    def keep_indexes(self) -> dict[int, int]:
        """Leave each large choice as one index, for an encoder that reads those. Returns their columns and counts."""
        self._lay_out([len(choice) > MOST_EXPANDED for choice in self.choices])
        return self.indexes

    def _lay_out(self, kept: list[bool]) -> None:
        """Each output reads a column, and compares it with a value or counts an index from that value."""
        columns: list[int] = []
        values: list[int] = []
        self.indexes: dict[int, int] = {}
        for column, (choice, is_kept) in enumerate(zip(self.choices, kept, strict=True), self.continuous):
            if is_kept:
                self.indexes[self.continuous + len(values)] = len(choice)
            values += choice[:1] if is_kept else choice
            columns += [column] * (len(values) - len(columns))
        self.width = self.continuous + len(values)
        self.layout = replace(self.layout, own=self.width + self.pixel_size)
        is_index = [place in self.indexes for place in range(self.continuous, self.width)]
        self.register_buffer("columns", torch.tensor(columns, dtype=torch.long), persistent=False)
        self.register_buffer("values", torch.tensor(values, dtype=torch.float32), persistent=False)
        self.register_buffer("is_index", torch.tensor(is_index, dtype=torch.bool), persistent=False)

    def observe(self, vectors: Tensor) -> None:
        if self.normalizer is not None:
            self.normalizer.update(vectors[:, : self.continuous])

    def forward(self, vector: Tensor, pixels: Tensor, privileged: Tensor | None = None) -> Tensor:
        layout = self.layout
        if layout.width == self.pixel_size:
            return pixels
        parts = self.features(vector, pixels)
        if privileged is not None and self.privileged_normalizer is not None:
            privileged = self.privileged_normalizer(privileged)
        return layout.join(parts, privileged=privileged, mask=layout.take(vector, "mask") if layout.mask else None)

    def for_acting(self, vector: Tensor, pixels: Tensor) -> Tensor:
        """With zeros as the privileged span."""
        return self(vector, pixels)

    def features(self, vector: Tensor, pixels: Tensor) -> list[Tensor]:
        parts = []
        if self.continuous:
            raw = vector[..., : self.continuous] if self.choices or self.layout.mask else vector
            scaled = raw if self.normalizer is None else self.normalizer(raw)
            parts.append(scaled if self.is_binary is None else torch.where(self.is_binary, raw, scaled))
        if self.choices:
            chosen = vector.index_select(-1, self.columns)
            one_hot = (chosen == self.values).float()
            parts.append(torch.where(self.is_index, chosen - self.values, one_hot) if self.indexes else one_hot)
        if pixels.shape[-1]:
            parts.append(pixels.float())
        return parts


def blind(module: nn.Module) -> bool:
    """Let its normalisers show nothing of values whose units are not known yet. Returns whether there are any."""
    normalizers = (each for each in module.modules() if isinstance(each, RunningMoments))
    unknown = [each for each in normalizers if each.steady and not each.moments.any()]
    for normalizer in unknown:
        normalizer.scale.zero_()
    return bool(unknown)


def renew_features(normalizer: RunningMoments, mean: Tensor, variance: Tensor) -> None:
    """Standardise by these moments each feature that often lies far out, as one does that a log held fixed."""
    count, known_mean, squares = normalizer.moments
    mean, variance = mean.to(known_mean), variance.to(known_mean)
    is_far = (mean - known_mean).abs() + 2 * variance.sqrt() > FAR * (
        squares / count + normalizer.least_variance
    ).sqrt()
    for kept, new in (
        (known_mean, mean),
        (squares, count * variance),
        (normalizer.center, mean),
        (normalizer.scale, normalizer.scale_for(variance)),
    ):
        kept.copy_(torch.where(is_far.to(kept.device), new.to(kept.dtype).to(kept.device), kept))
