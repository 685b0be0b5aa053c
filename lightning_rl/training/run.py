"""The state of one training run, apart from the weights and optimisers."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from lightning_rl.acting.policy import Policy
from lightning_rl.compiler.choice import choose_compilation
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Context, Stream
from lightning_rl.runs.progress import Best, Progress, Status
from lightning_rl.runs.random_state import global_state, seed_globals, set_global_state
from lightning_rl.runs.ranks import Ranks


@dataclass
class Run:
    data: RunData
    stream: Stream
    ranks: Ranks
    untrained: bool
    status: Status = "running"
    folder: Path | None = None
    best: Best | None = None
    compiled: bool | None = None
    device_type: str | None = None  # where `compiled` was chosen
    keep_buffer: bool = True
    buffer_on_device: bool = True
    options: dict[str, Any] = field(default_factory=dict)  # callbacks' settings, as options of `fit`
    saved_optimizers: dict[str, Any] | None = field(default=None, repr=False)
    _saved: dict[str, Any] | None = field(default=None, repr=False)
    _context: Context | None = field(default=None, repr=False)

    def choose_compilation(
        self, setting: bool | Literal["auto"], device: torch.device, steps: int, batch_size: int
    ) -> str:
        """Set `compiled`, and return the reason. Compiled arithmetic rounds differently, so a run keeps its choice."""
        before = self.compiled if self.device_type == device.type else None
        wanted = before if setting == "auto" and before is not None else setting
        self.device_type, updates = device.type, self.stream.planned_updates(steps)
        self.compiled, reason = choose_compilation(
            wanted, device, updates=updates, batch_size=batch_size, ranks=self.ranks.count
        )
        if before not in (None, self.compiled):
            warnings.warn(
                f"The run changes between compiled and eager updates ({reason}), so it differs from an unbroken one.",
                stacklevel=2,
            )
        return "as before" if before == self.compiled else reason

    def open(self, policy: Policy, progress: Progress, device: torch.device, row_bytes: int) -> None:
        """Start the envs, and set every random state: from the seed, or from where the run stopped."""
        saved, rank = self._saved, self.ranks.rank
        sampling = np.random.default_rng([progress.seed_for("sampling", rank), progress.steps])
        policy.random = np.random.default_rng([progress.seed_for("acting", rank), progress.steps])
        policy.memory = np.zeros((getattr(self.data, "num_envs", 1), policy.memory.shape[1]), np.float32)
        seed_globals(progress.seed_for("updates", rank) + progress.steps)
        if saved:
            sampling.bit_generator.state, policy.random.bit_generator.state = saved["sampling"], saved["acting"]
            policy.memory = saved["memory"].numpy().copy()
        storage = device if self.buffer_on_device else torch.device("cpu")
        self._context = Context(policy, progress, self.ranks, sampling, storage, self.untrained, row_bytes)
        self.stream.open(self._context)
        if saved:
            set_global_state(saved["globals"], device)

    def state(self, device: torch.device) -> dict[str, Any]:
        """All ranks call this together."""
        own = {"stream": self.stream.state(with_buffer=self.keep_buffer), "random": self._random_state(device)}
        return {
            "ranks": self.ranks.gather(own),
            "untrained": self.untrained,
            "compiled": self.compiled,
            "device_type": self.device_type,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.untrained, self.compiled, self.device_type = state["untrained"], state["compiled"], state["device_type"]
        self.saved_optimizers = state.get("optimizers")
        own = state["ranks"][self.ranks.rank % len(state["ranks"])]
        if len(state["ranks"]) == self.ranks.count:
            self.stream.restore(own["stream"])
            self._saved = own["random"]
            return
        warnings.warn(
            f"The run used {len(state['ranks'])} devices and now has {self.ranks.count}, so new episodes start. "
            "It goes on, but differs from an unbroken run.",
            stacklevel=2,
        )
        self.stream.restore({key: value for key, value in own["stream"].items() if key != "collector"})

    def _random_state(self, device: torch.device) -> dict[str, Any] | None:
        if self._context is None:
            return self._saved
        policy = self._context.policy
        return {
            "sampling": self._context.random.bit_generator.state,
            "acting": policy.random.bit_generator.state,
            "memory": torch.as_tensor(policy.memory).to("cpu", copy=True),
            "globals": global_state(device),
        }
