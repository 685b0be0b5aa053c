"""Ordinary Gymnasium envs as a batch."""

from typing import Any

import numpy as np
import torch

from lightning_rl.envs.batched.base import INFO, EnvBatch, observed_columns, step_columns
from lightning_rl.envs.batched.info_totals import stepwise_among
from lightning_rl.envs.batched.journaled_env import Start
from lightning_rl.envs.batched.pool import SimulatorPool
from lightning_rl.envs.batched.requests import Request
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.failures import EnvFailure
from lightning_rl.utils.arrays import Array


class PythonEnvs(EnvBatch):
    why_lost = "did not repeat its open episode from the same random state and actions, so a new episode starts"

    def __init__(self, pool: SimulatorPool, check: ObservationCheck, info_keys: tuple[str, ...]) -> None:
        self.pool, self.count, self.observation_check = pool, pool.count, check
        observations = check.observations
        self.observed = {name: each.allocate(None, pool.count) for name, each in observed_columns(observations).items()}
        self._vector, self._pixels = self.observed["vector"], self.observed["pixels"]
        self._shaped = self._vector.reshape(-1, *check.plain_shape) if observations.is_one_array else self._vector
        self._columns = {
            name: each.allocate(None, pool.count) for name, each in step_columns(observations, info_keys).items()
        }
        self._columns |= {f"next_{name}": values for name, values in self.observed.items()}
        always = "next_vector", "next_pixels", "reward", *(INFO + key for key in stepwise_among(info_keys))
        self._without_ends = {name: self._columns[name] for name in always if self._columns[name].size}
        self._info_keys, self._run_seed, self._episodes = info_keys, 0, 0
        self._returns, self._lengths = [0.0] * self.count, [0] * self.count

    def follow_run(self, seed: int, episodes: int) -> None:
        self._run_seed, self._episodes = seed, episodes

    def start(self, seed: int) -> None:
        for index in range(self.count):
            self._begin(index, seed + index)

    def step(self, actions: Array) -> dict[str, Array]:
        columns, rewards = self._without_ends, self._columns["reward"]
        outcomes = self.pool.advance(actions.tolist() if actions.ndim == 1 and actions.dtype.kind != "f" else actions)
        for index, (obs, reward, terminated, truncated, facts) in enumerate(outcomes):
            self._observe(index, obs)
            rewards[index] = reward
            self._returns[index] += reward
            self._lengths[index] += 1
            if terminated or truncated:
                if columns is self._without_ends:
                    columns = self._columns
                    columns["end"][:] = columns["terminated"][:] = False
                self._finish(index, terminated, facts)
            elif facts:
                for key, value in facts.items():
                    columns[INFO + key][index] = value
        return columns

    def reset(self, mask: Array) -> None:
        for index in mask.nonzero()[0].tolist():
            self._begin(index, None)

    def ask(self, request: Request) -> tuple[Any, ...]:
        return tuple(self.pool.call("ask", dict(enumerate(request.for_each(self.count)))))

    def take_infos(self) -> list[Any]:
        taken = self.pool.call("take_infos", dict.fromkeys(range(self.count)))
        return [info for step in zip(*taken, strict=True) for info in step]

    def check(self) -> None:
        self.observation_check.next_cycle()

    def state(self) -> dict[str, Any]:
        return {
            "journals": self.pool.call("journal", dict.fromkeys(range(self.count))),
            "returns": list(self._returns),
            "observed": {name: torch.tensor(values) for name, values in self.observed.items()},
        }

    def restore(self, state: dict[str, Any], seed: int) -> np.ndarray:
        journals, lost = state["journals"], np.zeros(self.count, bool)
        self.start(seed)
        self._returns, self._lengths = list(state["returns"]), [len(journal["actions"]) for journal in journals]
        saved = {name: values.numpy() for name, values in state["observed"].items()}
        for index, replayed in enumerate(self.pool.call("replay", dict(enumerate(journals)))):
            if replayed.restores_itself and replayed.ended_after != self._lengths[index]:
                for name, values in self.observed.items():
                    values[index] = saved[name][index]
            else:
                self._observe(index, replayed.obs)
                lost[index] = replayed.ended_after is not None
        for name, values in self.observed.items():
            lost |= (values != saved[name]).any(axis=1)
        self.reset(lost)
        return lost

    def close(self) -> None:
        self.pool.close()

    def _begin(self, index: int, seed: int | None) -> None:
        [obs] = self.pool.call("begin", {index: Start(seed, None, self._run_seed, self._episodes)})
        self._returns[index], self._lengths[index] = 0.0, 0
        self._observe(index, obs)

    def _observe(self, index: int, obs: Any) -> None:
        check = self.observation_check
        if type(obs) is np.ndarray and obs.dtype is check.plain_type and obs.shape == check.plain_shape:
            self._shaped[index] = obs
            return
        try:
            check.write(obs, index, self._vector, self._pixels)
        except EnvFailure as failure:
            failure.env = index
            raise

    def _finish(self, index: int, terminated: bool, facts: dict[str, float]) -> None:
        columns = self._columns
        columns["end"][index], columns["terminated"][index] = True, terminated
        columns["episode_return"][index], columns["episode_length"][index] = self._returns[index], self._lengths[index]
        for key in self._info_keys:
            columns[INFO + key][index] = facts.get(key, np.nan)
        self._episodes += 1
