"""The part of an agent that makes updates: one `update` of the algorithm's, run eagerly or compiled, and logged."""

from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch import Tensor

from lightning_rl.compiler.tracing import Untraceable
from lightning_rl.compiler.update import Measurements, Update
from lightning_rl.core.model import Model
from lightning_rl.core.optimizers import Optimizer
from lightning_rl.data.batches import Rows, Transitions
from lightning_rl.runs.metrics import Metrics
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.utils.system_memory import require_memory


class Learner(Model):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.ranks, self.metrics = Ranks(), Metrics()
        self._progress = Progress()
        self._measured: dict[str, Tensor] = {}
        self._inside_update: list[Literal["learn", "measure"]] = []
        self._compiled: Update | None = None

    # What an algorithm defines.

    def update(self, batch: Any, *_: Any, **flags: Any) -> None:
        """One update: losses, `minimize` calls and target averaging, in plain tensor code."""
        raise NotImplementedError

    def due(self, update: int) -> dict[str, bool]:
        """The flags for update number 1, 2, ..., for steps that do not happen every time."""
        return {}

    # What it learns with.

    def minimize(self, loss: Tensor, optimizer: Optimizer, *, name: str) -> None:
        """One gradient step on this optimiser's parameters alone. The loss is logged as `loss/<name>`."""
        self.track(f"loss/{name}", loss)
        if "measure" in self._inside_update:
            return
        with torch.autocast(loss.device.type, enabled=False):
            gradients = torch.autograd.grad(loss, optimizer.parameters, allow_unused=True)
            reached = [
                parameter for parameter, each in zip(optimizer.parameters, gradients, strict=True) if each is not None
            ]
            optimizer.descend(reached, self.ranks.mean([each for each in gradients if each is not None]))

    def track(self, tag: str, value: Tensor | float) -> None:
        """Log the running mean of a number, without reading it back from the device."""
        if not isinstance(value, Tensor):
            value = torch.full((), float(value), device=self.device)
        if self._inside_update:
            self._measured[tag] = value.detach()
        else:
            self.metrics.add((tag,), value.detach().float().reshape(1))

    def average(self, value: Tensor) -> Tensor:
        """The mean over devices. A value that decides what happens next must pass through here."""
        return self.ranks.mean([value])[0]

    def coin(self) -> bool:
        """A fair coin that falls the same way on every device."""
        return self.ranks.gather(bool(torch.rand(()) < 0.5))[0]

    def optimize(self, batch: Any, **flags: bool) -> None:
        """Run `update` on a named tuple of tensors, compiled if that is on."""
        progress = self._progress
        progress.updates += 1
        self.metrics.add(*(self._compiled or self.measured_update)(batch, self.due(progress.updates) | flags))

    @property
    def progress(self) -> Progress:
        """Steps, updates, episodes and evaluations so far."""
        if self._inside_update and self._compiled and not getattr(self._compiled, "failed", False):
            raise Untraceable("it reads `progress`; use `due` or a schedule")
        return self._progress

    # How the backbone drives it.

    def transitions(self, rows: Rows) -> Transitions:
        """Raw rows on the agent's device, normalised by the present statistics."""
        vector, pixels, action, reward, discount, next_vector, next_pixels = (column.to(self.device) for column in rows)
        reward = reward if self.reward_scaler is None else self.reward_scaler(reward)
        return Transitions(
            self.preprocessor(vector, pixels), action, reward, discount, self.preprocessor(next_vector, next_pixels)
        )

    def measured_update(self, batch: Any, flags: dict[str, bool], *, learn: bool = True) -> Measurements:
        """Run `update` eagerly, and return what it tracked. Without `learn`, `minimize` takes no step."""
        self._measured.clear()
        self._inside_update.append("learn" if learn else "measure")
        try:
            self.update(batch, **flags)
        finally:
            self._inside_update.pop()
        return tuple(self._measured), torch.stack([value.float() for value in self._measured.values()])

    def learned_tensors(self) -> Iterator[Tensor]:
        """Every tensor that an update may change."""
        yield from self.state_dict().values()
        for optimizer in self._optimizers:
            for state in optimizer.state.values():
                yield from state.values()

    def _require_batch_fits(self, rows: int, setting: str) -> None:
        row_bytes = 4 * self.observations.transition_bytes + 32 * sum(self.hidden)  # inputs as floats, and activations
        require_memory(rows * row_bytes, f"A batch of {rows:,} rows", f"Lower {setting}.")
