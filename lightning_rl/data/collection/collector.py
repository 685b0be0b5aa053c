"""Steps a batch of envs with a policy, and returns what happened as named columns."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from lightning_rl.acting.policy import Policy
from lightning_rl.data.batches import Rows, places_of
from lightning_rl.data.collection.episode_counter import EpisodeCounter, are_usable
from lightning_rl.data.collection.stepping import Stepping
from lightning_rl.data.columns import ColumnSpec, FromEnv, FromInfo, FromPolicy, Recorder
from lightning_rl.envs.batched.base import INFO, EnvBatch, observed_columns, step_columns
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.batched.requests import Request
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.failures import EnvFailure
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.arrays import Array, Column, to_place


class Carry(NamedTuple):
    """What passes from one step to the next, beside the envs' own state, in arrays that never move."""

    reward: Array
    memory: Array


class Collector:
    """`columns` gives the layout of each column that replay can ask for."""

    def __init__(
        self,
        group: EnvGroup,
        observations: Observations,
        actions: Actions,
        specs: Sequence[ColumnSpec],
        gamma: float,
        memory_size: int,
    ) -> None:
        self.specs, self.count, self.observations, self.gamma = specs, group.rows, observations, gamma
        self.infos = {spec.name: spec.source for spec in specs if isinstance(spec.source, FromInfo)}
        self._requests = list(dict.fromkeys(source.request for source in self.infos.values()))
        self.group = group = group.asked_for([spec.name for spec in specs if spec.source == FromEnv()], self._requests)
        self.noted = {spec.name: spec.layout for spec in specs if spec.source == FromPolicy()}
        self._derived: list[ColumnSpec] = []  # once a stretch is over; one for each recorder
        self.recorders: dict[str, Recorder] = {}
        for spec in (*self.own_specs(), *specs):
            self._declare(spec)
        self._stepped = {
            **self.noted,
            **observed_columns(observations),
            "action": Column(actions.shape, "float32" if actions.continuous else "int64"),
            **dict.fromkeys(("memory", "next_memory"), Column((memory_size,))),
            **step_columns(observations, group.info_keys),
            **group.columns,
        }
        self.columns = {spec.name: spec.layout for spec in specs if spec.is_collected} | self._stepped
        self.columns |= {"reward": Column(), "discount": Column(), "env": Column(dtype="int64")}
        self.envs: EnvBatch | None = None
        self.on_first_observation: Callable[[list[Array]], None] | None = None
        self._is_open = self._is_sound = False  # `open` has run; no step or reset has failed
        self._seed, self._lost = 0, np.ones(self.count, bool)
        self.waiting: list[Request] = []  # for the envs to exist
        self._saved: dict[str, Any] | None = None  # while the envs are closed
        self._spare: Rows | None = None  # real steps beyond those that were asked for
        self.stepping = Stepping(self)

    def own_specs(self) -> list[ColumnSpec]:
        """Those that its kind of env needs, before the agent's."""
        return []

    def make_check(self) -> ObservationCheck:
        check = ObservationCheck(self.observations, self.group.recipe.name)
        check.on_first = self.on_first_observation
        return check

    def open_envs(self, check: ObservationCheck) -> EnvBatch:
        return self.group.open(check)

    def open(self, policy: Policy, progress: Progress, ranks: Ranks) -> torch.Tensor:
        """Make the envs and bring them to where the run stopped. Returns the mask of those that begin anew instead."""
        self.policy, saved = policy, self._saved
        envs = self._made_envs(progress, ranks)
        if self.noted:
            policy.mode = "note"
        if saved is None:
            policy.memory = np.zeros((self.count, policy.memory.shape[1]), np.float32)
            with self._explained():
                envs.start(self._seed)
                envs.state()  # so that state which cannot be saved shows now, and not at the first checkpoint
        self._is_open = self._is_sound = True
        device, lost = envs.place or "cpu", self._lost
        reward = np.zeros(self.count, np.float32) if saved is None else saved["reward"].clone()
        self.carry = Carry(to_place(reward, envs.place), to_place(policy.memory * ~lost[:, None], envs.place))
        policy.memory, self._has_memory = self.carry.memory, bool(policy.memory.shape[1])
        self._shown = [name for name in envs.observed if self._stepped[name].row_bytes]
        self._spare = Rows(saved["spare"]).map(lambda column: column.to(device)) if saved and saved["spare"] else None
        if saved is not None and lost.any():
            self._give_up(torch.from_numpy(lost))
        return torch.from_numpy(lost)

    def restart(self) -> torch.Tensor:
        """Begin new episodes in all the envs, and return their mask."""
        assert self.envs is not None
        with self._explained():
            self.envs.start(self._seed + self.progress.steps)
        self.carry.reward[:], self.carry.memory[:], lost = 0, 0, torch.ones(self.count, dtype=torch.bool)
        for recorder in self.recorders.values():
            recorder.forget(lost)
        return lost

    def ask(self, request: Request, progress: Progress, ranks: Ranks) -> Any:
        """Also before `open`: a new run's envs have then not been reset, and a resumed run's are where it stopped."""
        envs = self._made_envs(progress, ranks)
        with self._explained():
            return envs.ask(request)

    def take_infos(self) -> list[Any]:
        assert self.envs is not None
        with self._explained():
            return self.envs.take_infos()

    def close(self) -> None:
        if (envs := self.envs) is None:
            return
        try:
            with suppress(EnvFailure):  # the run is over, and may still be saved or taken up by another `fit`
                if self._is_open:
                    self._saved = self._state() if self._is_sound else None
        finally:
            self.envs = None
            envs.close()

    def collect(self, length: int) -> Rows:
        """`length` rows for each env, in time order. Episodes go on from one call to the next.

        Where an env spends steps on resetting, the others make up the number; the column `env` says whose a row is.
        Each slot of a multi-agent env counts as an env here. The column `real` is false while it is empty.
        """
        assert self.envs is not None
        rows = self._real_steps(length * self.count) if self.envs.skips_steps else self._steps(length)
        self.counter.add(rows)
        return rows

    def step(self, carry: Carry, out: dict[str, Array], time: int) -> None:
        """One step of every env, written to `out` at this time. It reads nothing back from a device."""
        assert self.envs is not None
        self.note(carry, out, time, self.envs.step(self.act(carry, out, time)))

    def act(self, carry: Carry, out: dict[str, Array], time: int) -> Array:
        """The envs' actions."""
        assert self.envs is not None
        observed, policy = self.envs.observed, self.policy
        for name in self._shown:
            out[name][time] = observed[name]
        if self._has_memory:
            out["memory"][time] = carry.memory
        out["action"][time], env_action = policy.step(observed["vector"], observed["pixels"], carry.reward)
        for name, values in zip(self.noted, policy.notes, strict=True) if self.noted else ():
            out[name][time] = values
        return env_action

    def note(self, carry: Carry, out: dict[str, Array], time: int, outcome: dict[str, Array]) -> None:
        envs, policy = self.envs, self.policy
        assert envs is not None
        for name in outcome:
            out[name][time] = outcome[name]
        carry.reward[:] = outcome["reward"]
        if self._has_memory:
            out["next_memory"][time] = policy.memory
            going = ~out["end"][time] & outcome.get("real", True)
            carry.memory[:] = policy.memory * going[:, None]
            policy.memory = carry.memory
        if "end" in outcome:
            envs.reset(out["end"][time])

    def blank(self, length: int) -> dict[str, Array]:
        """Room for so many steps."""
        assert self.envs is not None
        layout = self._stepped | ({"real": Column(dtype="bool")} if self.envs.skips_steps else {})
        return {name: column.allocate(self.envs.place, length, self.count) for name, column in layout.items()}

    def finish_cycle(self) -> None:
        """Check what was collected since the last call, and enter its episodes in the run's progress."""
        assert self.envs is not None
        if self.counter.unsettled:
            with self._explained():
                self.envs.check()
            self.counter.finish_cycle()

    def state(self) -> dict[str, Any] | None:
        with self._explained():
            return self._state() if self.envs is not None and self._is_open else self._saved

    def restore(self, state: dict[str, Any] | None) -> None:
        self.close()  # in case someone asked for the envs already
        self._saved = state
        for name, recorder in self.recorders.items():
            if state is not None and name in state["recorders"]:
                recorder.restore(state["recorders"][name])

    def _declare(self, spec: ColumnSpec) -> None:
        source, name = spec.source, type(spec.source).__name__
        if isinstance(source, Recorder) and source not in self.recorders.values():
            self.recorders[f"{name}/{spec.name}" if name in self.recorders else name] = source
            self._derived.append(spec)
        elif isinstance(source, FromInfo | FromPolicy) and spec.name not in self.noted:
            self._derived.append(spec)

    def _made_envs(self, progress: Progress, ranks: Ranks) -> EnvBatch:
        if self.envs is None:
            check, saved = self.make_check(), self._saved
            self.progress = progress
            self.counter = EpisodeCounter(check, progress, ranks, self.group.count, self.group.slots, self.infos)
            self.envs, self._is_sound, self._is_open = self.open_envs(check), False, False
            self._seed = progress.seed_for("envs", ranks.rank) + progress.steps
            with self._explained():
                self.envs.follow_run(progress.seed, progress.episode_count)
                self._lost = (
                    np.ones(self.count, bool) if saved is None else self.envs.restore(saved["envs"], self._seed)
                )
                while self.waiting:
                    self.envs.ask(self.waiting.pop(0))
        return self.envs

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except EnvFailure as failure:
            raise self.counter.failure(failure) from failure

    def _state(self) -> dict[str, Any] | None:
        """None if the next rows are spoilt already. This run then stops at them, and a resumed one starts afresh."""
        assert self.envs is not None
        if not are_usable(self.counter.check, self.envs.observed, self._spare or {}):
            return None
        return {
            "envs": self.envs.state(),
            "reward": torch.as_tensor(self.carry.reward).to("cpu", copy=True),
            "spare": self._spare and dict(self._spare.map(lambda column: column.to("cpu", copy=True))),
            "recorders": {name: recorder.state() for name, recorder in self.recorders.items()},
        }

    def _give_up(self, lost: torch.Tensor) -> None:
        assert self.envs is not None
        self._spare = None
        for recorder in self.recorders.values():
            recorder.forget(lost)
        warnings.warn(
            f"{self.group.recipe.name} {self.envs.why_lost}. The run goes on, but differs from an unbroken one.",
            stacklevel=2,
        )

    def _real_steps(self, wanted: int) -> Rows:
        parts = [self._spare] if self._spare else []
        while (missing := wanted - sum(part.count for part in parts)) > 0:
            steps = self._steps(math.ceil(missing / self.count))
            real = places_of(steps.pop("real"))
            parts.append(steps.select(real))
        rows = Rows.joined(parts)
        self._spare = rows.map(lambda column: column[wanted:].clone())
        return rows.map(lambda column: column[:wanted])

    def _steps(self, length: int) -> Rows:
        envs, columns = self.envs, self.blank(length)
        assert envs is not None
        self._is_sound, time = False, 0
        try:
            if not self.counter.unsettled:  # else the run's count is behind the envs' own
                envs.follow_run(self.progress.seed, self.progress.episode_count)
                self.stepping.catch_up()
            while time < length:
                time += self.stepping.advance(columns, time, length - time)
        except EnvFailure as failure:
            partial = Rows(columns).map(torch.as_tensor).map(lambda column: column.flatten(0, 1))
            raise self.counter.failure(failure, partial, time * self.count) from failure
        self._is_sound = True
        return self._finished(columns, length)

    def _made(self, spec: ColumnSpec, steps: Rows) -> dict[str, torch.Tensor]:
        source: Any = spec.source
        if isinstance(source, Recorder):
            return source.record(steps)
        if isinstance(source, FromInfo):
            given = steps[INFO + source.request]
            values = given.masked_fill(given.isnan(), source.missing)
        else:
            values = self.policy.compute(source.compute, steps)
        return {spec.name: values.to(getattr(torch, spec.dtype))}

    def _finished(self, columns: dict[str, Array], length: int) -> Rows:
        """Add the columns that follow from the others, and merge time and env."""
        assert self.envs is not None
        place = self.envs.place
        columns["discount"] = Column(fill=self.gamma).allocate(place, length, self.count) * ~columns.pop("terminated")
        columns["env"] = Column(dtype="int64").allocate(place, length, self.count)
        columns["env"][:] = np.arange(self.count) if place is None else torch.arange(self.count, device=place)
        if self._derived:
            steps = Rows(columns).map(torch.as_tensor)
            for spec in self._derived:
                steps |= (made := self._made(spec, steps))
                columns |= made
            for request in self._requests:
                del columns[INFO + request]
        columns["reward"] = to_place(columns["reward"], place, "float32")
        rows = length * self.count
        return Rows(
            {name: torch.as_tensor(column.reshape(rows, *column.shape[2:])) for name, column in columns.items()}
        )
