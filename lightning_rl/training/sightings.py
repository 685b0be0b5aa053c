"""Keeping an agent's record of what its training has seen up to date."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lightning_rl.data.streams.base import Stream
from lightning_rl.spaces.seen import Columns, Seen


class Sightings:
    """A round only hands over its observations, so that nothing is read from a device before the cycle ends."""

    def __init__(self, agent: Any) -> None:
        self.agent, self.columns = agent, Columns(agent.observations)
        self._waiting: list[Tensor] = []

    def begin(self, stream: Stream, *, untrained: bool) -> None:
        """Not when resuming: a stored run that kept no record cannot tell what it has seen, and so gets none."""
        agent, columns = self.agent, self.columns
        if agent.team_agents or not (agent.has_policy and columns.parts):
            return
        earlier = agent.input_form.seen
        seen = Seen() if untrained or earlier is None else earlier.for_new_run(columns)
        if (log := stream.logged) is not None:
            seen.add_log((block.vector for block in log.blocks()), len(log), columns)
        agent.input_form = replace(agent.input_form, seen=seen)

    def add(self, vectors: Tensor) -> None:
        if self.agent.input_form.seen is not None:
            self._waiting.append(self.agent.through_parts("to_observe", vectors))

    def finish_cycle(self) -> None:
        if waiting := self._waiting:
            vectors, self._waiting = torch.cat(waiting) if waiting[1:] else waiting[0], []
            self.agent.input_form.seen.add_steps(self.agent.ranks.join(vectors), self.columns)
