"""Telling of a network that nothing trains."""

import warnings

import torch
from lightning.pytorch import Callback, Trainer

from lightning_rl.callbacks.protocol import AgentView


class IdleNetworks(Callback):
    """Being in no optimiser is not enough, as TRPO's actor shows. The weights must also have stayed as they were."""

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._updates = pl_module.progress.updates
        self._weights = {name: each.detach().clone() for name, each in pl_module.unoptimized_parameters().items()}

    def on_train_epoch_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        if not self._weights or pl_module.progress.updates == self._updates:
            return
        now, before, self._weights = pl_module.unoptimized_parameters(), self._weights, {}
        still = {name: torch.equal(now[name], weights) for name, weights in before.items() if name in now}
        # In a network that is moved by hand, some weights may still stay put.
        idle = [name for name in still if all(still[other] for other in still if _network(other) == _network(name))]
        if idle and trainer.is_global_zero:
            more = f" and {len(idle) - 1} more parameters of {', '.join(dict.fromkeys(map(_network, idle)))}"
            warnings.warn(
                f"Nothing trains {idle[0]}{more if idle[1:] else ''}. They are in no optimiser. "
                "Add them to one, or freeze them with requires_grad_(False) if that is meant.",
                stacklevel=2,
            )


def _network(name: str) -> str:
    return name.partition(".")[0]
