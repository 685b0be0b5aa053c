"""The preprocessor for observations with privileged keys."""

from dataclasses import replace
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from lightning_rl.networks.normalizers import Preprocessor, RunningMoments
from lightning_rl.spaces.privileged import SplitObservations


class SplitPreprocessor(Preprocessor):
    """It standardises all keys alike, and then moves the privileged ones to their span, or drops them.

    `size`, `width` and `indexes` describe what is left, as if the env had no such keys.
    """

    def __init__(self, observations: SplitObservations, *, keeps_span: bool, **options: Any) -> None:
        vars(self).update(observations=observations, keeps_span=keeps_span, from_columns=0)
        super().__init__(observations, **options)

    observations: SplitObservations
    keeps_span: bool
    from_columns: int  # the span's first numbers, which rows hold apart from the observation

    def add_privileged(self, size: int, normalizer: RunningMoments | None) -> None:
        super().add_privileged(self.layout.privileged + size, normalizer)
        self.from_columns = size

    def _lay_out(self, kept: list[bool]) -> None:
        observations, is_hidden = self.observations, self.observations.is_hidden
        choices = [(is_hidden(leaf), choice) for leaf in observations.leaves for choice in leaf.choices]
        kept = [is_kept and not hidden for is_kept, (hidden, _) in zip(kept, choices, strict=True)]
        super()._lay_out(kept)
        continuous = [observations.leaves[index] for index, _ in observations.continuous_columns]
        pieces = [(is_hidden(leaf), leaf.size) for leaf in continuous]
        self.indexes = {}
        for is_kept, (hidden, choice) in zip(kept, choices, strict=True):
            if is_kept:
                self.indexes[_width(pieces, hidden=False)] = len(choice)
            pieces.append((hidden, 1 if is_kept else len(choice)))
        self.width = _width(pieces, hidden=False)
        self.size = self.width + sum(count - 1 for count in self.indexes.values())
        pieces += [(is_hidden(leaf), leaf.size) for leaf in observations.image_leaves]
        self._runs = [(hidden, sum(width for _, width in run)) for hidden, run in groupby(pieces, lambda each: each[0])]
        span = self.from_columns + self.keeps_span * _width(pieces, hidden=True)
        self.layout = replace(self.layout, privileged=span, own=_width(pieces, hidden=False))

    def forward(self, vector: Tensor, pixels: Tensor, privileged: Tensor | None = None) -> Tensor:
        own, hidden, mask = self._sides(vector, pixels)
        if self.from_columns:
            given = vector.new_zeros(*vector.shape[:-1], self.from_columns) if privileged is None else privileged
            hidden.insert(0, given if self.privileged_normalizer is None else self.privileged_normalizer(given))
        return self.layout.join(own, privileged=torch.cat(hidden, dim=-1) if hidden else None, mask=mask)

    def for_acting(self, vector: Tensor, pixels: Tensor) -> Tensor:
        own, _, mask = self._sides(vector, pixels)
        return self.layout.join(own, mask=mask)

    def _sides(self, vector: Tensor, pixels: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor | None]:
        features = torch.cat(self.features(vector, pixels), dim=-1).split([width for _, width in self._runs], dim=-1)
        runs = [(hidden, part) for (hidden, _), part in zip(self._runs, features, strict=True)]
        own, span = ([part for hidden, part in runs if hidden == side] for side in (False, True))
        return own, span * self.keeps_span, self.layout.take(vector, "mask") if self.layout.mask else None


def _width(pieces: list[tuple[bool, int]], *, hidden: bool) -> int:
    return sum(width for side, width in pieces if side == hidden)
