"""What a callback may read and call on the agent that Lightning hands it."""

from pathlib import Path
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor

from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.runs.metrics import Metrics
from lightning_rl.runs.progress import Best, Progress, Status
from lightning_rl.runs.ranks import Ranks


class RunView(Protocol):
    """Each field after the first four has one kind of callback that sets it, and is read by the others."""

    data: RunData
    stream: Stream
    untrained: bool  # whether it began with new networks
    compiled: bool | None
    folder: Path | None  # RunFolder
    status: Status  # RunFolder; StopOnReward sets `solved`
    best: Best | None  # RunCheckpoint
    keep_buffer: bool  # RunCheckpoint
    buffer_on_device: bool  # DevicePlacement
    options: dict[str, Any]  # each callback adds its settings, as options of `fit`, for config.yaml

    def moving_settings(self) -> dict[str, float]: ...


class ProvenanceView(Protocol):
    def snapshot(self) -> dict[str, Any]: ...


class EvaluatorView(Protocol):
    def evaluate(self, data: RunData, *, fitting: bool) -> dict[str, float]: ...
    def evaluate_weights(self, weights: dict[str, Any], data: RunData) -> dict[str, float]: ...


class AgentView(Protocol):
    has_policy: ClassVar[bool]

    @property
    def run(self) -> RunView: ...
    @property
    def progress(self) -> Progress: ...
    @property
    def provenance(self) -> ProvenanceView: ...
    @property
    def ranks(self) -> Ranks: ...
    @property
    def metrics(self) -> Metrics: ...
    @property
    def evaluator(self) -> EvaluatorView: ...
    @property
    def device(self) -> torch.device: ...

    def config_entry(self) -> dict[str, Any]: ...
    def unoptimized_parameters(self) -> dict[str, Tensor]: ...
    def track(self, tag: str, value: Tensor | float) -> None: ...
    def state_dict(self) -> dict[str, Any]: ...
    def act_on_host(self, wanted: bool) -> None: ...


def has_learned(agent: AgentView) -> bool:
    """Whether the run started from a policy, or has updated its own. Pretraining updates none."""
    return not agent.run.untrained or agent.progress.updates > agent.progress.pretraining_updates
