"""All the optimisers of a model, ours and torch's, and what resuming needs beyond their own state."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from lightning_rl.compiler.reachable import HiddenFromTracer, dotted, refused_attributes, within
from lightning_rl.model.optimizers import FACTOR, FOLLOWED, Group, Optimizer
from lightning_rl.utils.errors import InputError

Learned = nn.Module | Tensor | Group | Iterable[Any]


def as_groups(parts: Iterable[Learned]) -> list[Group]:
    """Modules and parameters make the first group, and each dict is a group of its own, as in torch."""
    loose: list[Tensor] = []
    groups: list[Group] = []
    for part in _flattened(parts):
        if isinstance(part, dict):
            groups.append(part | {"params": list(_flattened([part["params"]]))})
        else:
            loose.append(part)
    return [{"params": loose}, *groups] if loose or not groups else groups


def _flattened(parts: Iterable[Learned]) -> Iterator[Any]:
    for part in parts:
        if isinstance(part, Tensor | dict):
            yield part
        else:
            yield from part.parameters() if isinstance(part, nn.Module) else _flattened(part)


class OptimizerSet(HiddenFromTracer):
    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.members: list[torch.optim.Optimizer] = []  # in the order of their states in a checkpoint
        self.stepped: set[torch.optim.Optimizer] = set()
        self._first_states: list[dict[Tensor, Any]] = []
        self._trained_at_start: dict[str, bool] = {}

    def add(self, optimizers: Iterable[torch.optim.Optimizer]) -> None:
        for optimizer in optimizers:
            if optimizer not in self.members:
                self.members.append(optimizer)
                made = {} if isinstance(optimizer, Optimizer) else optimizer.state  # as by Adagrad's constructor
                self._first_states.append({parameter: copy.deepcopy(state) for parameter, state in made.items()})

    def add_held(self) -> None:
        """Those that the model keeps in attributes."""
        self.add(self._held(torch.optim.Optimizer).values())

    def prepare(self, settings: Mapping[str, float]) -> None:
        for optimizer in self.members:
            if isinstance(optimizer, Optimizer):
                optimizer.prepare(settings)

    def follow(self, settings: Mapping[str, float]) -> None:
        for optimizer in self.members:
            if isinstance(optimizer, Optimizer):
                optimizer.follow(settings)

    def start_afresh(self) -> None:
        for optimizer, states in zip(self.members, self._first_states, strict=True):
            optimizer.state.clear()
            optimizer.state.update({parameter: copy.deepcopy(state) for parameter, state in states.items()})
            for group in (group for group in optimizer.param_groups if FOLLOWED in group):
                group[FOLLOWED] = None
                if FACTOR in group:
                    group[FACTOR].fill_(1)

    def note_start(self) -> None:
        self._trained_at_start = {name: each.requires_grad for name, each in self.model.named_parameters()}

    def left_out(self) -> dict[str, Tensor]:
        """The trainable parameters that no optimiser in use holds."""
        used = self.stepped.union(self._held(torch.optim.Optimizer).values())
        held = {parameter for optimizer in used for group in optimizer.param_groups for parameter in group["params"]}
        return {name: each for name, each in self.model.named_parameters() if each.requires_grad and each not in held}

    def tensors(self) -> Iterator[Tensor]:
        values = (value for each in self.members for state in each.state.values() for value in state.values())
        return (value for value in values if isinstance(value, Tensor))

    def state(self) -> dict[str, Any]:
        """Groups that were added during the run, parameters that were frozen or thawed, and schedulers."""
        names, at_start = {each: name for name, each in self.model.named_parameters()}, self._trained_at_start
        return {
            "groups": [[list(map(names.get, group["params"])) for group in each.param_groups] for each in self.members],
            "trained": {
                name: each.requires_grad for each, name in names.items() if each.requires_grad != at_start.get(name)
            },
            "schedulers": {name: each.state_dict() for name, each in self._held(LRScheduler).items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Before the optimisers take their own state, which needs the same groups."""
        parameters, schedulers = dict(self.model.named_parameters()), self._held(LRScheduler)
        for name, is_trained in state["trained"].items():
            parameters[name].requires_grad_(is_trained)
        for optimizer, groups in zip(self.members, state["groups"], strict=False):
            for names in groups[len(optimizer.param_groups) :]:
                if not parameters.keys() >= set(names):
                    raise InputError(
                        "The run added parameters to an optimiser that are not the agent's own. "
                        "Add them again before training starts, in on_fit_start, to resume it."
                    )
                optimizer.add_param_group({"params": [parameters[name] for name in names]})
        for name in schedulers.keys() & state["schedulers"].keys():
            schedulers[name].load_state_dict(state["schedulers"][name])

    def _held(self, kind: type) -> dict[str, Any]:
        return {
            f"{dotted(path, name)}.{index}": found
            for path, module in self.model.named_modules()
            for name, value in vars(module).items()
            if name not in refused_attributes(module)
            for index, found in enumerate(each for each in within(value) if isinstance(each, kind))
        }
