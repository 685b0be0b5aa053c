"""How a collector takes its steps: one by one in Python, or as graphs where its env is tensor code alone."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from lightning_rl.compiler.backends import captures_rounds
from lightning_rl.compiler.graphs import Graphs
from lightning_rl.compiler.snapshot import Snapshot
from lightning_rl.compiler.stateful import StatefulGraphs
from lightning_rl.envs.batched.vector_envs import VectorEnvs
from lightning_rl.envs.layers import follows_run
from lightning_rl.utils.arrays import Array

LONGEST_STRETCH, STRETCH_BYTES = 32, 2**25  # of one CUDA graph, which holds its rows
SHORTEST_COMPILED = 8  # steps in each call of the collector
STEPS_THAT_REPAY_COMPILING = 50_000  # of the whole batch. It takes about 5 s, and saves 0.1 ms or more on each.


class Stepping:
    def __init__(self, collector: Any) -> None:
        self.collector = collector

    def catch_up(self) -> None:
        """Other code has run since the last step."""

    def advance(self, out: dict[str, Array], time: int, left: int) -> int:
        """Write from one step to `left` steps to `out`, from this time on. Returns how many."""
        self.collector.step(self.collector.carry, out, time)
        return 1

    def state(self) -> dict[str, Any] | None:
        return None


class _Recorded(Stepping):
    eager_steps = 0  # at the start of each of the collector's calls. The last of them is watched.

    def __init__(self, collector: Any, agent: Any, saved: dict[str, Any] | None) -> None:
        super().__init__(collector)
        self.envs: VectorEnvs = collector.envs
        self.graphs = Graphs(agent, f"Collecting from {collector.group.recipe.name}")
        self.recorded = StatefulGraphs(
            self.graphs, partial(Snapshot, vars(self.envs), self.envs.STATE, self.envs.place)
        )
        if saved:
            self.graphs.restore(saved)
        if follows_run(self.envs.env):
            self.graphs.give_up("follow_run may change it at any time")

    def catch_up(self) -> None:
        self.recorded.catch_up(self.collector.progress.steps)

    def advance(self, out: dict[str, Array], time: int, left: int) -> int:
        if self.graphs.failure is not None:
            self.envs.reads_values = out["end"].is_cpu
            self.graphs.warn()
            return super().advance(out, time, left)
        self.envs.reads_values = False
        if self.recorded.is_ready and time >= self.eager_steps:
            return self.replay(out, time, left)
        with self.recorded.watching() if time >= self.eager_steps - 1 else nullcontext():
            return super().advance(out, time, left)

    def replay(self, out: dict[str, Array], time: int, left: int) -> int:
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        self.catch_up()
        return self.graphs.state()


class CapturedSteps(_Recorded):
    """On a GPU, one graph acts, steps the env and writes the rows, many times over."""

    def replay(self, out: dict[str, Array], time: int, left: int) -> int:
        collector, policy = self.collector, self.collector.policy
        fitting = STRETCH_BYTES * len(out["end"]) // sum(column.nbytes for column in out.values())
        steps = max(1, min(left, LONGEST_STRETCH, fitting))
        noise = [each for _ in range(steps) for each in policy.next_noise(self.envs.observed["vector"])]

        def stretch(*noise: Tensor) -> list[Tensor]:
            rows, policy.noise_ahead = collector.blank(steps), list(*noise)
            try:
                for each in range(steps):
                    collector.step(collector.carry, rows, each)
            finally:
                policy.memory, policy.noise_ahead = collector.carry.memory, []
            return list(rows.values())

        # Lightning's autocast is on for the later rounds of a cycle, and reaches the env.
        key = steps, policy.warming_up, torch.is_autocast_enabled(out["end"].device.type)
        results = self.recorded.run(key, stretch, [torch.stack(noise)] if noise else [])
        for column, result in zip(out.values(), results, strict=True):
            column[time : time + steps] = result
        return steps


class CompiledSteps(_Recorded):
    """On a CPU, the env's step is compiled. Acting has a program of its own, which draws from NumPy's generator.

    Compiled arithmetic rounds differently, and a resumed run has to watch its first steps. So every call does.
    """

    eager_steps = 2
    _names: list[str]

    def replay(self, out: dict[str, Array], time: int, left: int) -> int:
        collector = self.collector

        def step(actions: Tensor) -> list[Tensor]:
            outcome = self.envs.step(actions)
            self._names = list(outcome)
            return list(outcome.values())

        actions = collector.act(collector.carry, out, time)
        results = self.recorded.run(torch.is_autocast_enabled("cpu"), step, [actions])
        collector.note(collector.carry, out, time, dict(zip(self._names, results, strict=True)))
        return 1


def stepping_for(collector: Any, agent: Any, length: int, saved: dict[str, Any] | None) -> Stepping:
    """`agent` is None unless its updates are compiled. On a CPU, a resumed run goes on as it began."""
    envs, progress = collector.envs, collector.progress
    if agent is None or not isinstance(envs, VectorEnvs) or envs.simulator is not None or envs.place != agent.device:
        return Stepping(collector)
    if agent.device.type != "cpu":
        return CapturedSteps(collector, agent, saved) if captures_rounds(agent) else Stepping(collector)
    pays = length >= SHORTEST_COMPILED and (
        agent.compile is True or progress.budget >= STEPS_THAT_REPAY_COMPILING * envs.count
    )
    # An env that resets on request would be asked at every step, and draw other random numbers than it does eagerly.
    is_wanted = (saved is not None if progress.steps else pays) and envs.mode is not AutoresetMode.DISABLED
    return CompiledSteps(collector, agent, saved) if is_wanted else Stepping(collector)
