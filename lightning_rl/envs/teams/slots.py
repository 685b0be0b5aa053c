"""Multi-agent envs as a batch, with a row for each possible agent of each env."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lightning_rl.envs.batched.base import EnvBatch, observed_columns
from lightning_rl.envs.batched.group import EnvGroup
from lightning_rl.envs.batched.pool import SimulatorPool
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
    recipe: TeamRecipe
    agents: Sequence[str]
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

    def open(self, check: ObservationCheck) -> EnvBatch:
        return AgentSlots(self, check)


class _Teams(PythonEnvs):
    """Starts, counts and restores whole episodes. `observed` has a row for each env, `rows` for each slot."""

    def __init__(self, pool: SimulatorPool, check: ObservationCheck, group: TeamGroup) -> None:
        super().__init__(pool, check, group.info_keys)
        layout = observed_columns(check.observations)
        layout |= {name: column for name, column in group.columns.items() if name == "privileged"}
        self.rows = {name: column.allocate(None, group.rows) for name, column in layout.items()}
        self.present = np.zeros((self.count, group.slots), bool)
        self.observed = {name: values.reshape(self.count, -1) for name, values in self.rows.items()}
        self.observed["present"] = self.present
        self.moments: dict[int, Moment] = {}

    def _observe(self, index: int, moment: Moment) -> None:
        self.moments[index], slots = moment, self.present.shape[1]
        self.present[index] = False
        self.present[index, moment.present] = True
        own = {name: values[index * slots : (index + 1) * slots] for name, values in self.rows.items()}
        try:
            for slot, obs in moment.observations.items():
                self.observation_check.write(obs, slot, own["vector"], own["pixels"])
            if moment.state is not None:
                own["privileged"][:] = _checked_state(moment.state, own["privileged"].shape[1])
        except EnvFailure as failure:
            failure.env = index
            raise
        if 0 < len(moment.observations) < slots:
            # The policy acts on every row. An empty slot shows another's observation, as that is sure to be valid.
            empty = [slot for slot in range(slots) if slot not in moment.observations]
            for values in own.values():
                values[empty] = values[next(iter(moment.observations))]


class AgentSlots(EnvBatch):
    """`real` is false where a slot's agent did not act. An episode's return and length are in its env's first slot."""

    why_lost = PythonEnvs.why_lost

    def __init__(self, group: TeamGroup, check: ObservationCheck) -> None:
        self.teams = _Teams(group.pool(), check, group)
        self.count, self.slots, self.observed = group.rows, group.slots, self.teams.rows
        self._sums_rewards = group.sums_rewards
        self._successors = {f"next_{name}": values for name, values in self.observed.items()}
        self._is_over = np.zeros(group.count, bool)

    def follow_run(self, seed: int, episodes: int) -> None:
        self.teams.follow_run(seed, episodes)

    def start(self, seed: int) -> None:
        self.teams.start(seed)

    def step(self, actions: Array) -> dict[str, Array]:
        teams, shape = self.teams, self.teams.present.shape
        whole = teams.step(actions.reshape(*shape, *actions.shape[1:]))
        (reward, late), (acted, terminated, ended, gone) = np.zeros((2, *shape)), np.zeros((4, *shape), bool)
        for env, moment in teams.moments.items():
            slots = list(moment.rewards)
            reward[env, slots], acted[env, slots] = list(moment.rewards.values()), True
            if moment.ended or moment.gone or moment.late_rewards:
                late[env, list(moment.late_rewards)] = list(moment.late_rewards.values())
                terminated[env, moment.terminated] = True
                ended[env, list(moment.ended)] = gone[env, list(moment.gone)] = True
        if self._sums_rewards:
            total = (reward + late).sum(axis=1, keepdims=True)
            reward, late = total * acted, total * (late != 0)
        self._is_over = whole["end"] if "end" in whole else np.zeros(teams.count, bool)
        end = acted & (ended | gone) | self._is_over[:, None]
        columns = {"real": acted, "reward": reward, "terminated": terminated, "end": end}
        columns |= {"late_reward": late, "gone": gone & ~self._is_over[:, None]}
        if "end" in whole:
            counts = self._is_over[:, None] & (np.arange(self.slots) == 0)
            facts = whole.keys() - columns.keys() - self._successors.keys()
            columns |= {name: np.where(counts, whole[name][:, None], 0) for name in facts}
        return {name: values.ravel() for name, values in columns.items()} | self._successors

    def reset(self, mask: Array) -> None:
        """An agent that leaves alone resets nothing."""
        self.teams.reset(self._is_over)

    def ask(self, request: Request) -> tuple[Any, ...]:
        return self.teams.ask(request)

    def take_infos(self) -> list[Any]:
        return self.teams.take_infos()

    def check(self) -> None:
        self.teams.check()

    def state(self) -> dict[str, Any]:
        return self.teams.state()

    def restore(self, state: dict[str, Any], seed: int) -> np.ndarray:
        return self.teams.restore(state, seed).repeat(self.slots)

    def close(self) -> None:
        self.teams.close()


def _checked_state(state: np.ndarray, size: int) -> np.ndarray:
    if len(state) != size:
        raise EnvFailure(f"has a global state of {len(state)} numbers, and not {size} as before,", OTHER_STATE)
    if not np.isfinite(state).all():
        raise EnvFailure("returned an observation or a `state()` that is NaN or infinite")
    return state
