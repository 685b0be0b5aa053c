"""Collecting from multi-agent envs, in which each team has a collector and a policy of its own."""

from collections.abc import Sequence
from typing import Any

from lightning_rl.data.batches import Rows
from lightning_rl.data.collection.collector import Carry, Collector
from lightning_rl.data.collection.recorders import LateRewards
from lightning_rl.data.columns import ColumnSpec
from lightning_rl.envs.batched.base import EnvBatch
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.utils.arrays import Array


class TeamCollector(Collector):
    """The first team's opens and steps the envs. The others act in step with it, and then hand out what that gave."""

    group: TeamGroup
    envs: Any
    leader: "TeamCollector | None" = None
    others: Sequence["TeamCollector"] = ()
    _out: dict[str, Array]  # what the leader fills
    _rows: Rows  # and has filled

    def lead(self, others: Sequence["TeamCollector"]) -> None:
        """Open it before them, and collect from it before them."""
        self.others = others
        for other in others:
            other.leader = self

    def own_specs(self) -> list[ColumnSpec]:
        return [ColumnSpec("reward", LateRewards(self.gamma))]

    def open_envs(self, check: ObservationCheck) -> EnvBatch:
        if self.leader is not None:
            return self.leader.envs.of_team(self.group)
        return self.group.open(check, *(other.make_check() for other in self.others))

    def collect(self, length: int) -> Rows:
        if self.leader is not None:
            return self._rows
        for other in self.others:
            other.policy.warming_up = self.policy.warming_up
            other.policy.catch_up()
            other._out = other.blank(length)
        rows = super().collect(length)
        for other in self.others:
            other._rows = other._finished(other._out, length)
            other.counter.add(other._rows)
        return rows

    def act(self, carry: Carry, out: dict[str, Array], time: int) -> Array:
        for other in self.others:
            other.envs.choose(other.act(other.carry, other._out, time))
        return super().act(carry, out, time)

    def note(self, carry: Carry, out: dict[str, Array], time: int, outcome: dict[str, Array]) -> None:
        for other in self.others:  # before its own, which resets the envs
            other.note(other.carry, other._out, time, other.envs.outcome())
        super().note(carry, out, time, outcome)

    def finish_cycle(self) -> None:
        super().finish_cycle()
        for other in self.others:
            other.finish_cycle()

    def close(self) -> None:
        for other in self.others:
            other.close()
        super().close()
