"""Multi-agent envs as a batch, with a row for each possible agent of one team in each env."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import distributed

from lightning_rl.envs.batched.base import EnvBatch, observed_columns
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.batched.python_envs import PythonEnvs
from lightning_rl.envs.batched.requests import Request
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.failures import EnvFailure
from lightning_rl.envs.teams.recipe import TeamRecipe
from lightning_rl.envs.teams.team import OTHER_STATE, Moment
from lightning_rl.utils.arrays import Array, Column
from lightning_rl.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class TeamGroup(EnvGroup):
    """Its `slots` are those of the agents of one `team`."""

    recipe: TeamRecipe
    agents: Sequence[str]
    teams: Mapping[str, Sequence[int]]  # the places of each one's agents among those
    team: str
    state_size: int
    sums_rewards: bool

    @property
    def columns(self) -> dict[str, Column]:
        states = ("privileged", "next_privileged") if self.recipe.shows_state else ()
        flags = dict.fromkeys(("real", "gone"), Column(dtype="bool"))
        return {**flags, "late_reward": Column(dtype="float64"), **dict.fromkeys(states, Column((self.state_size,)))}

    def asked_for(self, columns: Collection[str], stepwise: Sequence[str]) -> "TeamGroup":
        if stepwise:
            raise InputError("A column cannot come from the `info` of a multi-agent env.")
        return replace(self, recipe=replace(self.recipe, shows_state="privileged" in columns))

    def with_state_origin(self, origin: Sequence[float]) -> "TeamGroup":
        return replace(self, recipe=replace(self.recipe, state_origin=origin))

    def team_of(self, slot: int) -> str:
        return next(name for name, slots in self.teams.items() if slot in slots)

    def open(self, check: ObservationCheck, *others: ObservationCheck) -> EnvBatch:
        """For the first team, with a check for each."""
        return AgentSlots(self, _WholeEnvs(self, dict(zip(self.teams, (check, *others), strict=True))))


class _WholeEnvs(PythonEnvs):
    """Starts, counts and restores whole episodes. `observed` has a row for each env, a team's `rows` for each slot."""

    def __init__(self, group: TeamGroup, checks: dict[str, ObservationCheck]) -> None:
        super().__init__(group.pool(), checks[group.team], group.info_keys)
        self.teams, self.checks = group.teams, checks
        self.present = np.zeros((self.count, len(group.agents)), bool)
        self.observed = {"present": self.present}
        self.rows: dict[str, dict[str, Any]] = {}
        for team, slots in group.teams.items():
            layout = observed_columns(checks[team].observations)
            layout |= {name: column for name, column in group.columns.items() if name == "privileged"}
            rows = self.rows[team] = {
                name: each.allocate(None, self.count * len(slots)) for name, each in layout.items()
            }
            self.observed |= {team + name: values.reshape(self.count, -1) for name, values in rows.items()}
        self._own_rows = {  # each env's, as views
            team: [
                dict(zip(rows, own, strict=True))
                for own in zip(*(np.split(each, self.count) for each in rows.values()), strict=True)
            ]
            for team, rows in self.rows.items()
        }
        self._placeholders = {team: check.observations.placeholder() for team, check in checks.items()}
        self.moments: dict[int, Moment] = {}
        self.chosen: dict[str, np.ndarray] = {}  # each team's next actions, [env, slot, ...]
        self.lost = np.ones(self.count, bool)

    def advance(self) -> None:
        """`whole` then has the step's columns for each env, and `each` those for each agent, [env, agent]."""
        shape, (actions, *others) = self.present.shape, self.chosen.values()
        if others:
            actions = np.zeros((*shape, max(each[0, 0].size for each in self.chosen.values())))
            for team, each in self.chosen.items():
                actions[:, self.teams[team], : each[0, 0].size] = each.reshape(*each.shape[:2], -1)
        self.whole = self.step(actions)
        self.is_over = self.whole["end"] if "end" in self.whole else np.zeros(self.count, bool)
        (reward, late), (acted, terminated, ended, gone) = self.each = (
            np.zeros((2, *shape)),
            np.zeros((4, *shape), bool),
        )
        for env, moment in self.moments.items():
            for slot, paid in moment.rewards.items():
                reward[env, slot], acted[env, slot] = paid, True
            for slot, paid in moment.late_rewards.items():
                late[env, slot] = paid
            if moment.ended or moment.gone or moment.terminated:
                for flags, slots in ((terminated, moment.terminated), (ended, moment.ended), (gone, moment.gone)):
                    for slot in slots:
                        flags[env, slot] = True

    def _observe(self, index: int, moment: Moment) -> None:
        self.moments[index] = moment
        self.present[index] = False
        for slot in moment.present:
            self.present[index, slot] = True
        try:
            for team in self.teams:
                self._show(team, index, moment)
        except EnvFailure as failure:
            failure.env = index
            raise

    def _show(self, team: str, index: int, moment: Moment) -> None:
        slots, check = self.teams[team], self.checks[team]
        own, shown = self._own_rows[team][index], moment.observations
        numbers = [number for number, slot in enumerate(slots) if slot in shown]
        for number in numbers:
            check.write(shown[slots[number]], number, own["vector"], own["pixels"])
        if moment.state is not None:
            own["privileged"][:] = _checked_state(moment.state, own["privileged"].shape[1])
        if not numbers and check.on_first and distributed.is_available() and distributed.is_initialized():
            # The ranks agree on an origin at a team's first observation, so none may wait for a later one.
            check.single(check.observations.nest([np.zeros(leaf.shape) for leaf in check.observations.leaves]))
        # The policy acts on every row. An empty slot shows what is sure to be valid, such as a teammate's observation.
        if not numbers:
            own["vector"][:], own["pixels"][:] = self._placeholders[team], 0
        elif len(numbers) < len(slots):
            empty = [number for number, slot in enumerate(slots) if slot not in shown] if numbers[1:] else slice(None)
            for values in own.values():
                if values.size:
                    values[empty] = values[numbers[0]]


class AgentSlots(EnvBatch):
    """`real` is false where a slot's agent did not act. An episode's return and length are in its env's first slot."""

    why_lost = PythonEnvs.why_lost

    def __init__(self, group: TeamGroup, envs: _WholeEnvs) -> None:
        self.group, self.envs, self.count, self.observed = group, envs, group.rows, envs.rows[group.team]
        self._successors = {f"next_{name}": values for name, values in self.observed.items()}

    def of_team(self, group: TeamGroup) -> "AgentSlots":
        return _OtherSlots(group, self.envs)

    def follow_run(self, seed: int, episodes: int) -> None:
        self.envs.follow_run(seed, episodes)

    def start(self, seed: int) -> None:
        self.envs.start(seed)

    def choose(self, actions: Any) -> None:
        """Every other team does, before the first one's `step`."""
        self.envs.chosen[self.group.team] = actions.reshape(self.group.count, self.group.slots, *actions.shape[1:])

    def step(self, actions: Array) -> dict[str, Array]:
        self.choose(actions)
        self.envs.advance()
        return self.outcome()

    def outcome(self) -> dict[str, Array]:
        """Of the latest step, for this team."""
        whole, is_over, slots = self.envs.whole, self.envs.is_over[:, None], self.group.teams[self.group.team]
        (reward, late), (acted, terminated, ended, gone) = (each.take(slots, axis=2) for each in self.envs.each)
        if self.group.sums_rewards:
            total = (reward + late).sum(axis=1, keepdims=True)
            reward, late = total * acted, total * (late != 0)
        columns = {"real": acted, "reward": reward, "terminated": terminated, "end": acted & (ended | gone) | is_over}
        columns |= {"late_reward": late, "gone": gone & ~is_over}
        if "end" in whole:
            counts = is_over & (np.arange(len(slots)) == 0)
            facts = whole.keys() - columns.keys() - self._successors.keys()
            columns |= {name: np.where(counts, whole[name][:, None], 0) for name in facts}
        return {name: values.ravel() for name, values in columns.items()} | self._successors

    def reset(self, mask: Array) -> None:
        """An agent that leaves alone resets nothing."""
        self.envs.reset(self.envs.is_over)

    def ask(self, request: Request) -> tuple[Any, ...]:
        return self.envs.ask(request)

    def take_infos(self) -> list[Any]:
        return self.envs.take_infos()

    def check(self) -> None:
        self.envs.checks[self.group.team].next_cycle()

    def state(self) -> dict[str, Any]:
        return self.envs.state()

    def restore(self, state: dict[str, Any], seed: int) -> np.ndarray:
        self.envs.lost = self.envs.restore(state, seed)
        return self.envs.lost.repeat(self.group.slots)

    def close(self) -> None:
        self.envs.close()


class _OtherSlots(AgentSlots):
    """It leaves the envs to the first team's batch."""

    def _leave(self, *_: Any) -> Any:
        return None

    follow_run = start = reset = state = close = _leave  # type: ignore[assignment]

    def restore(self, state: dict[str, Any], seed: int) -> np.ndarray:
        return self.envs.lost.repeat(self.group.slots)


def _checked_state(state: np.ndarray, size: int) -> np.ndarray:
    if len(state) != size:
        raise EnvFailure(f"has a global state of {len(state)} numbers, and not {size} as before,", OTHER_STATE)
    if not np.isfinite(state).all():
        raise EnvFailure("returned an observation or a `state()` that is NaN or infinite")
    return state
