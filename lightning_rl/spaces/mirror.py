"""Applying a user's `mirror(obs, action)`, which works in the env's own form and units, to packed rows."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_rl.spaces.actions import Actions, NestedActions
from lightning_rl.spaces.kinds import MASK, NUMBER, Masked, Slot, own_space
from lightning_rl.spaces.observations import Leaf, Observations, leaves_of, nested
from lightning_rl.spaces.unpacking import in_env_form, unpacked
from lightning_rl.utils.arrays import Array, Place, to_place
from lightning_rl.utils.errors import FAULTS, InputError, describe_exception

TRIED_ROWS = 7
Steps = tuple[Tensor, Tensor, Tensor]  # vector, pixels and action, each with a row for every step


class Form(NamedTuple):
    """How the function is called."""

    place: Place
    batched: bool


class Mirror:
    """The first rows show which form the function takes. The mask follows from what it does to the choices."""

    def __init__(self, function: Callable[..., Any], observations: Observations, actions: Actions) -> None:
        self.function, self.observations, self.actions = function, observations, actions
        self.action_leaves = list(leaves_of(actions.space, of="action"))
        self.action_parts = [(0, actions, slice(None))]
        if isinstance(actions, NestedActions):
            self.action_parts = list(zip(actions.order, actions.parts, actions.spans, strict=True))
        self.form: Form | None = None
        self.mask_order: Tensor | None = None

    def __call__(self, steps: Steps, place: Place) -> Steps:
        """`place` is where the env keeps its arrays."""
        if self.form is None:
            rows = torch.linspace(0, len(steps[0]) - 1, TRIED_ROWS, device=steps[0].device).long()
            self.form = self._form_that_fits(_rows_of(steps, rows), place)
        try:
            vector, pixels, action = self._mirrored(steps, self.form)
            if size := self.observations.layout.mask:
                self.mask_order = self._mask_order(steps, self.form) if self.mask_order is None else self.mask_order
                vector[:, -size:] = vector[:, -size:][:, self.mask_order]
        except FAULTS as error:
            raise InputError(f"symmetry failed: {_reason(error)}.") from error
        return vector, pixels, action

    def _form_that_fits(self, steps: Steps, place: Place) -> Form:
        forms = [Form(place, True)]
        if steps[0].is_cpu:  # where the other library costs no copy
            forms += [Form(steps[0].device if place is None else None, True), Form(place, False)]
        errors: list[BaseException] = []
        for form in forms:
            try:
                self._try(steps, form)
                return form
            except FAULTS as error:
                errors.append(error)
        raise InputError(
            f"symmetry failed: {_reason(errors[0])}. It gets a batch of observations and one of actions, as "
            f"{'NumPy arrays' if place is None else 'tensors'} in the env's form, and returns the mirrored pair."
        ) from errors[0]

    def _try(self, steps: Steps, form: Form) -> None:
        order = torch.arange(TRIED_ROWS, device=steps[0].device).roll(1)
        found = self._mirrored(steps, form)
        if not all(each.isfinite().all() for each in found):
            raise InputError("it returned a number that is not finite")
        for ours, theirs in zip(_rows_of(found, order), self._mirrored(_rows_of(steps, order), form), strict=True):
            if not torch.allclose(ours.float(), theirs.float(), atol=1e-6):
                raise InputError("its result for one step depends on that step's place in the batch")
        counts = self.actions.choices
        chosen = found[2].reshape(TRIED_ROWS, -1)[:, : len(counts)]
        if ((chosen < 0) | (chosen >= torch.tensor(counts, device=chosen.device))).any():
            raise InputError(f"it returned an action that is not in {self.actions.space}")

    def _mirrored(self, steps: Steps, form: Form) -> Steps:
        """But for the mask, which stays as it was."""
        vector, pixels, action = steps
        observed = unpacked(self.observations, vector, pixels, form.place)
        acted = self._acted(action.reshape(len(action), -1), form.place)
        if form.batched:
            parts = self._call(observed, acted)
        else:
            rows = [
                self._call(*([part[row] for part in each] for each in (observed, acted))) for row in range(len(action))
            ]
            parts = [np.stack(column) for column in zip(*rows, strict=True)]
        leaves = (*self.observations.leaves, *self.action_leaves)
        parts = [_as_tensor(part, leaf, vector) for part, leaf in zip(parts, leaves, strict=True)]
        columns = [
            part.from_env(parts[len(observed) + index].to(part.center.device)).reshape(len(action), -1).to(action)
            for index, part, _ in self.action_parts
        ]
        return *self.observations.join(parts[: len(observed)], torch), torch.cat(columns, dim=1).view_as(action)

    def _call(self, observed: Sequence[Array], acted: Sequence[Array]) -> list[Any]:
        """From leaves to leaves. The function sees neither the mask nor the agent's number that we have added."""
        space, whole = self.observations.space, self.observations.nest(observed)
        obs = space.own_observation(whole) if isinstance(space, Masked) else whole
        slot = own_space(space)
        pair = self.function(
            slot.own_observation(obs) if isinstance(slot, Slot) else obs, nested(self.actions.space, acted)
        )
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"it returned a {type(pair).__name__}, and not the pair (obs, action)")
        obs = slot.join(pair[0], obs.get(NUMBER)) if isinstance(slot, Slot) else pair[0]
        obs = space.join(obs, whole[MASK]) if isinstance(space, Masked) else obs
        return [leaf.take(obs) for leaf in self.observations.leaves] + [
            leaf.take(pair[1]) for leaf in self.action_leaves
        ]

    def _acted(self, action: Tensor, place: Place) -> list[Array]:
        """As they were drawn: clipping them to the bounds would change their probabilities."""
        found = {}
        for index, part, span in self.action_parts:
            values = action[:, span].to(part.center)
            found[index] = part.center + (values if part.choices else part.radius * values)
        return [in_env_form(found[index], leaf, place) for index, leaf in enumerate(self.action_leaves)]

    def _mask_order(self, steps: Steps, form: Form) -> Tensor:
        """For each value of each choice, the one that becomes it. Choices may change places too, as two legs do."""
        counts = self.actions.choices
        starts = np.cumsum([0, *counts])
        part = np.repeat(np.arange(len(counts)), counts)
        chosen = np.zeros((len(part), len(counts)), int)
        chosen[np.arange(len(part)), part] = np.arange(len(part)) - starts[part]  # each row has one value of one choice
        vector, pixels, action = _rows_of(steps, torch.zeros(len(part), dtype=torch.long, device=steps[0].device))
        action.view(len(part), -1)[:, : len(counts)] = torch.tensor(chosen).to(action)
        found = self._mirrored((vector, pixels, action), form)[2].view(len(part), -1)[:, : len(counts)]
        found = to_place(found, None, "int64")
        # A choice goes to the one that its values move. One with a single value stays.
        moved = [(found[start:stop] != found[0]).any(axis=0) for start, stop in pairwise(starts)]
        target = np.array([each.argmax() if each.any() else index for index, each in enumerate(moved)])[part]
        places = starts[target] + found[np.arange(len(part)), target]
        if sorted(places) != list(range(len(part))):
            raise InputError("with masks, it must give each of an action's choices a mirror image of its own")
        return torch.tensor(places.argsort(), device=vector.device)


def _rows_of(steps: Steps, rows: Tensor) -> Steps:
    return steps[0][rows], steps[1][rows], steps[2][rows]


def _as_tensor(values: Any, leaf: Leaf, like: Tensor) -> Tensor:
    tensor = to_place(values if isinstance(values, Tensor) else np.array(values), like.device)
    if tensor.shape != (wanted := (len(like), *leaf.shape)):
        raise InputError(f"it returned the shape {tuple(tensor.shape)} for a batch of {leaf.space}, and not {wanted}")
    return tensor


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else describe_exception(error)
