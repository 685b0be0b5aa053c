"""Learning from each step's mirror image as well (Mittal et al., 2024)."""

import pkgutil
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from lightning_rl.agent.parts.memory import Memory
from lightning_rl.agent.parts.part import Loss, Minibatches, Part
from lightning_rl.data.batches import Rows, Transitions, extended
from lightning_rl.data.columns import ColumnSpec, Recorder
from lightning_rl.data.env_data import EnvData
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.networks.modes import evaluating
from lightning_rl.spaces.mirror import Mirror
from lightning_rl.utils.errors import FAULTS, InputError, describe_exception
from lightning_rl.utils.plain_values import holds_object

MIRRORED = "mirrored_"


class MirroredSteps(Recorder):
    """With memory, it also keeps what each env's policy would remember of the mirrored episode."""

    def __init__(self, agent: Any, mirror: Mirror) -> None:
        self.agent, self.mirror, self.memory = agent, mirror, agent.part(Memory)
        self.names = ["vector", "pixels", "action", *(["memory", "next_memory"] if self.memory else [])]
        self.carried: Tensor | None = None  # the cells' states and the last action

    def record(self, steps: Rows) -> dict[str, Tensor]:
        vector, pixels, action = (steps[name].flatten(0, 1) for name in self.names[:3])
        mirrored = self.mirror((vector, pixels, action), self.agent.run.stream.collector.envs.place)
        columns = [column.unflatten(0, steps.end.shape) for column in mirrored]
        if self.memory:
            with torch.no_grad(), evaluating(self.agent):
                columns += self._memories(steps, *(column.to(self.agent.device) for column in columns))
        return {MIRRORED + name: each.to(vector.device) for name, each in zip(self.names, columns, strict=True)}

    def _memories(self, steps: Rows, vector: Tensor, pixels: Tensor, action: Tensor) -> list[Tensor]:
        memory, device = self.memory, vector.device
        before, after = (steps[name].to(device, copy=True) for name in ("memory", "next_memory"))
        own, states, last_action, _, _ = memory.widths
        span, end = slice(own, own + states + last_action), own + states + last_action
        carried = before[0, :, span] if self.carried is None else self.carried.to(device)
        real = steps.get("real", torch.ones_like(steps.end)).to(device)
        obs, taken = self.agent.preprocessor(vector, pixels), memory.action_features(action)
        for time in range(len(obs)):
            before[time, :, span] = carried * before[time, :, end, None]  # that is 0 at an episode's start
            known, previous = before[time, :, span].split([states, last_action], dim=-1)
            previous = torch.cat([previous, after[time, :, end + 1 :]], dim=-1)  # the mirror leaves rewards alone
            known = torch.cat([each.advance(obs[time], previous, known) for each in memory.encoders], dim=-1)
            after[time, :, span] = torch.cat([known, taken[time]], dim=-1)
            carried = torch.where(real[time, :, None], after[time, :, span], carried)
        self.carried = carried
        return [before, after]

    def state(self) -> Tensor | None:
        return None if self.carried is None else self.carried.cpu()

    def restore(self, state: Tensor | None) -> None:
        self.carried = state


class Symmetry(Part):
    """A mirrored step keeps the original's advantage, value target and probability under the policy that acted."""

    switch = "symmetry"

    symmetry: str | Callable[..., Any] | None = None
    """`mirror(obs, action)`, also as `module:name`. It returns the mirrored pair, in the env's own form and units."""

    def columns(self, data: EnvData) -> list[ColumnSpec]:
        agent = self.agent
        if agent.privileged_size():
            raise InputError(
                f"symmetry cannot be combined with {type(agent).__name__}: mirror(obs, action) leaves out the state "
                "that its critic reads. Use PPO."
            )
        recorder = MirroredSteps(agent, Mirror(_function(agent.symmetry), agent.observations, agent.actions))
        return [ColumnSpec(MIRRORED + name, recorder, reach="replay") for name in recorder.names]

    def wrap_transitions(self, step: Callable[[Rows], Transitions]) -> Callable[[Rows], Transitions]:
        def transitions(rows: Rows) -> Transitions:
            own = {name.removeprefix(MIRRORED): rows[name] for name in rows if name.startswith(MIRRORED)}
            mirrored = step(Rows(rows | own))
            self._of_rollout = {"mirrored_obs": mirrored.obs, "mirrored_action": mirrored.action}
            return step(rows)

        return transitions

    def wrap_minibatches(self, step: Minibatches) -> Minibatches:
        def minibatches(samples: Any) -> Iterator[Any]:
            return step(extended(samples, self._of_rollout))

        return minibatches

    def wrap_loss(self, step: Loss) -> Loss:
        def loss(batch: Any, **flags: bool) -> Tensor:
            mirrored = self.agent.with_history(batch._replace(obs=batch.mirrored_obs, action=batch.mirrored_action))
            return (step(mirrored, **flags) + step(batch, **flags)) / 2  # in this order, the original is tracked

        return loss


def _function(given: Any) -> Callable[..., Any]:
    if not isinstance(given, str):
        return given
    if holds_object(given):
        raise InputError(f"The agent's symmetry was {given}. To train on, pass it again: load(path, symmetry=...).")
    if not re.fullmatch(r"[\w.]+:[\w.]+", given):
        raise InputError(f"symmetry cannot be {given!r}: name a function as module:name.")
    allow_local_imports()
    try:
        function = pkgutil.resolve_name(given)
    except FAULTS as error:
        raise InputError(f"Cannot import the symmetry {given}: {describe_exception(error)}.") from error
    if not callable(function):
        raise InputError(f"The symmetry {given} is not a function.")
    return function
