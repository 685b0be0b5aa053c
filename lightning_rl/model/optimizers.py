"""Stock optimisers with a step that takes gradients as arguments and reads nothing back to the host."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from lightning_rl.compiler.reachable import FREE_KEYS, HiddenFromTracer
from lightning_rl.compiler.torch_internals import adam_step, mark_stepped

Group = dict[str, Any]
SETTING, FOLLOWED = "rate_setting", "followed_rate"  # in a group: whose value is its rate, and the last value taken
FACTOR = "rate_factor"  # in the first group, if at all: a tensor that scales every rate, and that updates may change


@dataclass
class Rate(HiddenFromTracer):
    """A group's `lr` as a tensor, through which a compiled update sees it change."""

    tensor: Tensor
    value: float | None = None


class Optimizer(torch.optim.Optimizer):
    moments: tuple[str, ...]
    stock_options: tuple[str, ...]  # with any of these on, torch's own step runs

    def __init__(
        self, groups: Iterable[Group], setting: str | None = None, max_grad_norm: float | None = None, **options: Any
    ) -> None:
        self.setting, self.max_grad_norm = setting, max_grad_norm
        self.frozen: list[tuple[Tensor, Group]] = []  # left out until they are thawed, each with its group's options
        self.rates: list[Rate] = []
        groups = [group | {"params": _listed(group["params"])} for group in groups]
        for group in groups:
            self.frozen += [(each, group | {"params": []}) for each in group["params"] if not each.requires_grad]
            group["params"] = [each for each in group["params"] if each.requires_grad]
        super().__init__(groups, **options)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {
            name: vars(self)[name] for name in ("setting", "max_grad_norm", "frozen", "rates")
        }

    @property
    def parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    @property
    def has_own_step(self) -> bool:
        return not any(group[name] for group in self.param_groups for name in self.stock_options)

    def add_param_group(self, param_group: Group) -> None:
        """Without an `lr` of its own, the group follows the optimiser's setting."""
        group = {SETTING: None if "lr" in param_group else self.setting, **param_group}
        group["params"] = _listed(group["params"])
        added = set(group["params"])
        self.frozen = [each for each in self.frozen if each[0] not in added]
        # A resumed run already has the groups that its callbacks added.
        if not any(added and added == set(each["params"]) for each in self.param_groups):
            super().add_param_group(group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        settings = [group[SETTING] for group in self.param_groups]
        super().load_state_dict(state_dict)
        for group, setting in zip(self.param_groups, settings, strict=True):
            group.setdefault(SETTING, setting)  # format 1 lacks it

    def prepare(self, settings: Mapping[str, float]) -> None:
        """Create the state, or move it to the parameters' device."""
        self.rates = []
        self.follow(settings)
        mark_stepped(self)

    def follow(self, settings: Mapping[str, float]) -> None:
        """Take up the settings' present values, and whatever other code did to the groups."""
        for parameter, options in [each for each in self.frozen if each[0].requires_grad]:
            self.add_param_group(options | {"params": [parameter]})
        for index, group in enumerate(self.param_groups):
            if index == len(self.rates):
                self.rates.append(Rate(self._prepare_group(group)))
            if group[SETTING] is not None and group[FOLLOWED] != settings[group[SETTING]]:
                group["lr"] = group[FOLLOWED] = settings[group[SETTING]]
            rate, group["lr"] = self.rates[index], float(group["lr"])
            if rate.value != group["lr"]:
                rate.value = group["lr"]
                rate.tensor.fill_(rate.value)

    @torch.no_grad()
    def descend(self, gradients: Mapping[Tensor, Tensor]) -> None:
        """Step these parameters. The others keep their values and their momentum."""
        for group, rate in zip_longest(self.param_groups, self.rates):
            # `update` itself may have added the group, or changed its rate.
            options = group | {"lr": rate.tensor} if rate and rate.value == group["lr"] else group
            if FACTOR in self.param_groups[0]:
                options = options | {"lr": self.param_groups[0][FACTOR] * options["lr"]}
            reached = (parameter for parameter in group["params"] if parameter in gradients)
            for _, alike in groupby(reached, attrgetter("dtype")):  # a GPU's kernel takes one number type
                parameters = list(alike)
                states = [self.state[parameter] or self._new_state(parameter) for parameter in parameters]
                self._descend(parameters, [gradients[parameter] for parameter in parameters], states, options)

    def _prepare_group(self, group: Group) -> Tensor:
        group |= {FOLLOWED: group.get(FOLLOWED), FREE_KEYS: ("lr", FOLLOWED)}
        for parameter in group["params"] if self.has_own_step else ():
            state = self.state[parameter] or self._new_state(parameter)
            self.state[parameter] = {name: value.to(parameter.device) for name, value in state.items()}
        device = group["params"][0].device if group["params"] else None
        if FACTOR in group:
            group[FACTOR] = group[FACTOR].to(device)
        return torch.zeros((), device=device)

    def _new_state(self, parameter: Tensor) -> dict[str, Tensor]:
        self.state[parameter] = {"step": torch.zeros((), device=parameter.device)}
        self.state[parameter] |= {name: torch.zeros_like(parameter) for name in self.moments}
        return self.state[parameter]

    def _descend(self, parameters: list[Tensor], gradients: list[Tensor], states: list[Group], group: Group) -> None:
        raise NotImplementedError


class Adam(Optimizer, torch.optim.Adam):
    moments = ("exp_avg", "exp_avg_sq")
    stock_options = ("amsgrad", "maximize", "decoupled_weight_decay")

    @property
    def has_own_step(self) -> bool:
        return super().has_own_step and not any(map(Tensor.is_complex, self.parameters))

    def _descend(self, parameters: list[Tensor], gradients: list[Tensor], states: list[Group], group: Group) -> None:
        adam_step(parameters, gradients, states, group)


class RAdam(Optimizer, torch.optim.RAdam):
    """Adam that takes plain momentum steps until its variance can be trusted (Liu et al., 2020)."""

    moments = ("exp_avg", "exp_avg_sq")
    stock_options = ("weight_decay", "maximize")

    def _descend(self, parameters: list[Tensor], gradients: list[Tensor], states: list[Group], group: Group) -> None:
        beta1, beta2 = group["betas"]
        step = torch.stack([state["step"].add_(1) for state in states])
        first, second = (-(step * (math.log(beta) if beta else -math.inf)).expm1() for beta in (beta1, beta2))
        longest = 2 / (1 - beta2) - 1
        length = longest - 2 * step * (1 - second) / second
        rectifier = (second * (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)).sqrt()
        rate, is_trusted = group["lr"] / first, length > 5
        # Stacking makes the compiler work these out once, and not again for every weight.
        plain, adaptive = torch.stack([torch.where(is_trusted, 0, rate), torch.where(is_trusted, rate * rectifier, 0)])
        for index, (parameter, gradient, state) in enumerate(zip(parameters, gradients, states, strict=True)):
            mean = state["exp_avg"].lerp_(gradient, 1 - beta1)
            square = state["exp_avg_sq"].lerp_(gradient * gradient, 1 - beta2)
            parameter.sub_(mean * (plain[index] + adaptive[index] / (square.sqrt() + group["eps"])))


class RMSprop(Optimizer, torch.optim.RMSprop):
    moments = ("square_avg",)
    stock_options = ("momentum", "centered", "weight_decay", "maximize")

    def _descend(self, parameters: list[Tensor], gradients: list[Tensor], states: list[Group], group: Group) -> None:
        for parameter, gradient, state in zip(parameters, gradients, states, strict=True):
            square = state["square_avg"].lerp_(gradient * gradient, 1 - group["alpha"])
            parameter.sub_(group["lr"] * gradient / (square.sqrt() + group["eps"]))


def stock_step(
    optimizer: torch.optim.Optimizer, evaluate: Callable[[], tuple[Tensor, Mapping[Tensor, Tensor]]]
) -> None:
    """`evaluate` gives the loss and its gradients. They pass through `grad`, which is left empty."""
    parameters: Sequence[Tensor] = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    @torch.enable_grad()
    def closure() -> Tensor:
        loss, gradients = evaluate()
        for parameter in parameters:
            gradient = gradients.get(parameter)
            is_dense = gradient is not None and gradient.layout == torch.strided
            # As `backward` lays it out, which fused kernels rely on.
            parameter.grad = torch.empty_like(parameter).copy_(gradient) if is_dense else gradient  # type: ignore[arg-type]
        return loss.detach()

    optimizer.step(closure)  # type: ignore[arg-type]
    optimizer.zero_grad()


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


@torch.no_grad()
def decay(network: nn.Module, share: Tensor) -> None:
    """Weight decay as AdamW has it. Adam would rescale a penalty in the loss, and so decay them unevenly."""
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter.mul_(1 - share)
