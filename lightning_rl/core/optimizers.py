"""Stock optimisers with a step that takes gradients as arguments and reads nothing back to the host."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_rl.compiler.kernels import adam_step, clip_norm


class Optimizer(torch.optim.Optimizer):
    moments: tuple[str, ...]
    rate_name = "lr"  # the agent's setting that gives the learning rate
    max_grad_norm: float | None = None

    @property
    def parameters(self) -> list[Tensor]:
        return self.param_groups[0]["params"]

    def prepare(self, rate: Tensor) -> None:
        """Create the state, or move it to the parameters' device, and follow the scheduled rate."""
        self.param_groups[0]["lr"] = rate
        for parameter in self.parameters:
            state = self.state[parameter] or {
                "step": torch.zeros(()),
                **{name: torch.zeros_like(parameter) for name in self.moments},
            }
            self.state[parameter] = {name: value.to(parameter.device) for name, value in state.items()}

    @torch.no_grad()
    def descend(self, parameters: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        """Step these parameters. The others keep their values and their momentum."""
        if self.max_grad_norm is not None:
            gradients = clip_norm(gradients, self.max_grad_norm)
        self._descend(list(parameters), list(gradients), [self.state[parameter] for parameter in parameters])

    def _descend(self, parameters: list[Tensor], gradients: list[Tensor], states: list[dict[str, Tensor]]) -> None:
        raise NotImplementedError


class Adam(Optimizer, torch.optim.Adam):
    moments = ("exp_avg", "exp_avg_sq")

    def _descend(self, parameters: list[Tensor], gradients: list[Tensor], states: list[dict[str, Tensor]]) -> None:
        adam_step(parameters, gradients, states, self.param_groups[0])


class RMSprop(Optimizer, torch.optim.RMSprop):
    moments = ("square_avg",)

    def _descend(self, parameters: list[Tensor], gradients: list[Tensor], states: list[dict[str, Tensor]]) -> None:
        group = self.param_groups[0]
        for parameter, gradient, state in zip(parameters, gradients, states, strict=True):
            square = state["square_avg"].lerp_(gradient * gradient, 1 - group["alpha"])
            parameter.sub_(group["lr"] * gradient / (square.sqrt() + group["eps"]))
