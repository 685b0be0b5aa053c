"""A feature that an algorithm lists in `parts`, instead of inheriting it."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from torch import Tensor

from lightning_rl.data.batches import Round, Rows, Transitions
from lightning_rl.data.columns import ColumnSpec
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.data.run_data import RunData
from lightning_rl.utils.errors import InputError

ActingStep = Callable[..., tuple[Tensor, ...]]  # (obs, memory, reward, mode) to (action, the env's, memory, *notes)
Appraisal = Callable[[Tensor, Tensor], dict[str, Tensor]]  # of (obs, memory)
Batches = Callable[[Round], Iterator[Transitions]]
Learn = Callable[[Round], None]
Loss = Callable[..., Tensor]  # (batch, **flags)
Minibatches = Callable[[Any], Iterator[Any]]
Optimize = Callable[..., None]  # (batch, **flags)


class Part:
    """Its annotated attributes are settings of the agent. Read them from `self.agent`, where the tracer sees them.

    It is made anew whenever the networks are, just before them. Later parts wrap earlier ones.
    """

    switch: ClassVar[str]  # the setting that turns it on
    conflicts: ClassVar[dict[str, str]] = {}  # the reason, for another part's switch or for what a run starts with
    former_defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, agent: Any) -> None:
        refuse_conflicts(agent)
        self.agent = agent

    @classmethod
    def is_on(cls, agent: Any) -> bool:
        return cls.switch in agent.setting_types and bool(getattr(agent, cls.switch))

    @classmethod
    def start_from(cls, agent: Any, checkpoint: dict[str, Any], data: RunData) -> bool:
        """For `init_from`: whether it has built the agent from this checkpoint in a way of its own."""
        return False

    def wrap_network(self, network: Any, role: str) -> Any:
        """The role `encoder` is each result of `make_encoder`."""
        return network

    def finish_build(self) -> None:
        """After the agent's `build`."""

    def undo_build(self) -> None:
        """Take back what that gave the agent, which is about to be built anew."""

    def columns(self, data: EnvData) -> list[ColumnSpec]:
        """What it needs each row of a new run to hold. This comes before `extend`."""
        return []

    def extend(self, pipeline: Pipeline) -> None:
        """Change how a new run draws rows from replay."""

    def to_observe(self, vectors: Tensor) -> Tensor:
        """From a round's fresh observations to those that the normaliser learns from."""
        return vectors

    def row_bytes(self, plain: int) -> int:
        """What a row of a batch takes with this part, given what it takes without."""
        return plain

    def wrap_act(self, step: ActingStep) -> ActingStep:
        return step

    def wrap_appraise(self, step: Appraisal) -> Appraisal:
        return step

    def wrap_transitions(self, step: Callable[[Rows], Transitions]) -> Callable[[Rows], Transitions]:
        return step

    def wrap_learn(self, step: Learn) -> Learn:
        """Of a whole round, with its fresh rows."""
        return step

    def wrap_batches(self, step: Batches) -> Batches:
        """Of a round from replay or a dataset."""
        return step

    def wrap_minibatches(self, step: Minibatches) -> Minibatches:
        """Of a rollout's samples."""
        return step

    def wrap_optimize(self, step: Optimize) -> Optimize:
        """Outside the recorded update."""
        return step

    def wrap_loss(self, step: Loss) -> Loss:
        """Inside the recorded update, where an algorithm has one loss for a whole minibatch, as PPO has."""
        return step

    def prepare(self, batch: Any) -> Any:
        """Inside the recorded update: a batch of plain tensors, as `update` is to get it."""
        return batch


def refuse_conflicts(agent: Any, *circumstances: str) -> None:
    """Among the parts that are on, and with such circumstances as `a dataset`."""
    on = [kind for kind in agent.parts if kind.is_on(agent)]
    present = {*circumstances, *(kind.switch for kind in on)}
    for kind in on:
        for other in sorted(present & kind.conflicts.keys()):
            raise InputError(f"{kind.switch} cannot be combined with {other}: {kind.conflicts[other]}.")
