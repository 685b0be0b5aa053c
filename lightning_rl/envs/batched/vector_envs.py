"""A Gymnasium `VectorEnv` as a batch, in any autoreset mode, on NumPy arrays or on tensors.

Nothing here reads a tensor's value unless it is on the CPU, so a GPU is never waited for.
"""

import copy
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from lightning_rl.envs.batched.autoreset import mode_to_step_in, share_memory
from lightning_rl.envs.batched.base import INFO, EnvBatch
from lightning_rl.envs.batched.info_totals import BatchTotals, stepwise_among, totals_among
from lightning_rl.envs.batched.requests import Request
from lightning_rl.envs.batched.vector_state import VectorState
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.failures import EnvFailure, as_failure, brief, env_code, first_observation, require_five_values
from lightning_rl.envs.layers import time_limits
from lightning_rl.envs.masks import BatchActionMasks
from lightning_rl.envs.simulators.base import Simulator
from lightning_rl.envs.simulators.curricula import has_curriculum
from lightning_rl.envs.simulators.terms import Sums
from lightning_rl.spaces.actions import actions_of
from lightning_rl.spaces.kinds import MASK
from lightning_rl.utils.arrays import Array, Column, library_of, place_of, to_host, to_place
from lightning_rl.utils.errors import FAULTS
from lightning_rl.utils.storable import storable

NO_FINAL_OBSERVATION = (
    'ended an episode without giving its last observation in info["final_obs"], as autoreset mode SAME_STEP asks,',
    "Values need it to bootstrap at a time limit. It must be a copy, and not the array that is then reset",
)
SHORTENED = -(2**40)  # where the length of an episode that is cut short starts, so that it stays negative


class VectorEnvs(EnvBatch):
    why_lost = "has no state_dict and load_state_dict that restore it, so its open episodes start again"
    STATE = ("env", "observed", "_open", "_totals", "_ended_unseen", "_infos")  # what one step leaves for the next

    def __init__(
        self, env: VectorEnv, check: ObservationCheck, info_keys: tuple[str, ...], *, staggers: bool = False
    ) -> None:
        self.env, self.count, self.observation_check, self.info_keys = env, env.num_envs, check, info_keys
        self.simulator = env.unwrapped if isinstance(env.unwrapped, Simulator) else None
        self.staggers = staggers
        if self.simulator is not None:
            self.why_lost = "cannot save its physics, so its open episodes start again"
            self.why_lost += ", in the curriculum that it had reached" if has_curriculum(self.simulator.bare) else ""
        self.mode = mode_to_step_in(env)
        self.skips_steps = self.mode is AutoresetMode.NEXT_STEP
        self._stepwise = stepwise_among(info_keys)
        self.saving = VectorState(env)
        self.parts: list[Array] = []  # of the latest observation, as the env gave them
        self._infos: list[Any] | None = None
        self._no_pixels = np.empty((self.count, 0), np.uint8)
        self._actions = actions_of(env.single_action_space)
        self._action_type = None if env.single_action_space.dtype is None else str(env.single_action_space.dtype)

    @property
    def time_limit(self) -> int:
        """As far as the env lets on; else 0."""
        inner = [limit._max_episode_steps for env in self.saving.inner for limit in time_limits(env)]
        bare = self.env.unwrapped
        return max(getattr(each, "max_episode_steps", None) or 0 for each in (bare, bare.spec)) or max(inner, default=0)

    @property
    def is_disturbed(self) -> bool:
        return self.simulator is not None and self.simulator.is_disturbed

    def follow_run(self, seed: int, episodes: int) -> None:
        with env_code():
            self.saving.follow_run(seed, episodes)

    def start(self, seed: int, options: dict[str, Any] | None = None) -> None:
        with env_code():
            result = self.env.reset(seed=seed, **({"options": options} if options else {}))
            obs = first_observation(result)
        parts = self.observation_check.batch(obs, self.count)
        self.place = place = place_of(parts[0])
        self.reads_values = place is None or place.type == "cpu"  # to save work in a step that ends no episode
        self._show(parts)
        self._open = {  # each env's open episode
            "return": Column(dtype="float64").allocate(place, self.count),
            "length": Column(dtype="int64").allocate(place, self.count),
            "over": Column(dtype="bool").allocate(place, self.count),
        }
        if self.staggers and self.simulator is not None:
            with env_code():
                self._open["length"] += SHORTENED * to_place(self.simulator.stagger(seed), place, "int64")
        self._ended_unseen = Column(dtype="bool").allocate(place, self.count)
        self._totals = BatchTotals(totals_among(self.info_keys), place, self.count)

    def step(self, actions: Array) -> dict[str, Array]:
        actions = actions if self.place is None else to_place(actions, self.place, self._action_type)
        try:
            result = self.env.step(self._actions.nest(actions))
        except FAULTS as error:
            raise as_failure(error) from error
        require_five_values(result)
        obs, reward, terminated, truncated, info = result
        reward = self._each("reward", reward, "float64")
        terminated, truncated = self._each("terminated", terminated, "bool"), self._each("truncated", truncated, "bool")
        if not isinstance(info, Mapping):
            raise EnvFailure(f"returned {brief(info)} as `info`, which must be a dict of batched values,")
        if self._infos is not None:
            self._infos.append(copy.deepcopy(info))
        end, episodes, columns = terminated | truncated, self._open, {}
        if self.skips_steps:
            if "final_obs" in info:
                raise EnvFailure('gives info["final_obs"], as in autoreset mode SAME_STEP, but its mode is NEXT_STEP,')
            real = columns["real"] = ~episodes["over"]
            reward, end = library_of(reward).where(real, reward, 0.0), end & real
        episodes["return"] = episodes["return"] + reward
        episodes["length"] = episodes["length"] + columns.get("real", 1)
        episodes["over"] = end
        if self._totals.wanted:
            self._totals.add(self._step_facts(info, end, self._totals.sums), columns.get("real", end | ~end))
        if self._stepwise:
            given = self._step_facts(info, end, self._stepwise.values())
            columns |= {INFO + key: given[own] for key, own in self._stepwise.items() if own in given}
        self.truncated, before = truncated, self.observed
        self._show(self.observation_check.batch(obs, self.count))
        self.successor_parts, successors = self.parts, self.observed
        if not self.reads_values or end.any():
            if self.mode is AutoresetMode.SAME_STEP:
                self.successor_parts = self._true_successors(info, end)
                successors = self._packed(self.successor_parts)
                if self._is_overwritten(info.get("final_obs"), obs):  # harmless at a termination, or if it never moves
                    for name, values in before.items():
                        self._ended_unseen |= end & ~terminated & (values != successors[name]).any(1)
                info = info.get("final_info", info)
            facts = self._facts(info, self.info_keys) | self._totals.totals()
            columns |= {"end": end, "terminated": terminated, **{INFO + key: values for key, values in facts.items()}}
            columns |= {"episode_return": episodes["return"], "episode_length": episodes["length"]}
        return columns | {"reward": reward} | {f"next_{name}": values for name, values in successors.items()}

    def reset(self, mask: Array) -> None:
        where = library_of(mask).where
        self._open |= {"return": where(mask, 0.0, self._open["return"]), "length": where(mask, 0, self._open["length"])}
        self._totals.reset(mask)
        if self.mode is not AutoresetMode.DISABLED:
            return
        # Gymnasium's own refuse an empty mask, also behind a wrapper that puts their arrays on a GPU.
        if isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv) and not mask.any():
            return
        with env_code():
            obs = first_observation(self.env.reset(options={"reset_mask": library_of(mask).asarray(mask, copy=True)}))
        # The others keep the observation of their step, whatever a wrapper makes of it a second time.
        fresh = self._packed(self.observation_check.batch(obs, self.count))
        self.observed = {name: where(mask[:, None], fresh[name], values) for name, values in self.observed.items()}

    def ask(self, request: Request) -> Any:
        with env_code():
            return self.saving.ask(request)

    def take_infos(self) -> list[Any]:
        taken, self._infos = self._infos or [], []
        return taken

    def take_terms(self) -> Sums:
        return {} if self.simulator is None else self.simulator.terms.take()

    def check(self) -> None:
        self.observation_check.next_cycle()
        if isinstance(self.env, BatchActionMasks):
            self.env.check()
        if self._ended_unseen.any():
            raise EnvFailure(*NO_FINAL_OBSERVATION)

    def state(self) -> dict[str, Any]:
        with env_code():
            env = self.saving.state()
        own = {"observed": self.observed, "open": self._open}
        return {"env": env, "totals": self._totals.state()} | {
            part: {name: storable(torch.as_tensor(values)) for name, values in arrays.items()}
            for part, arrays in own.items()
        }

    def restore(self, state: dict[str, Any], seed: int) -> np.ndarray:
        with env_code():
            restored = self.saving.restore(state["env"], lambda: self.start(seed))
        if restored:
            self.observed, self._open = (
                {name: to_place(values, self.place) for name, values in state[part].items()}
                for part in ("observed", "open")
            )
            self._totals.restore(state.get("totals", {}))
        else:
            self.start(seed)
        return np.full(self.count, not restored)

    def close(self) -> None:
        self.saving.release()
        self.env.close()

    def _show(self, parts: list[Array]) -> None:
        self.parts, self.observed = parts, self._packed(parts)

    def _packed(self, parts: list[Array]) -> dict[str, Array]:
        observations, place = self.observation_check.observations, self.place
        if place is None and observations.is_flat:
            vector = np.array(to_host(parts[0]), np.float32, order="C").reshape(self.count, -1)
            return {"vector": vector, "pixels": self._no_pixels}
        vector, pixels = observations.join([to_place(part, place) for part in parts], np if place is None else torch)
        return {"vector": vector, "pixels": pixels}

    def _each(self, field: str, values: Any, dtype: str) -> Array:
        """One value for each env."""
        is_plain = self.place is None and type(values) is np.ndarray and values.shape == (self.count,)
        if is_plain and values.dtype.kind in "bf":
            return values.astype(dtype, copy=False)
        array = values if isinstance(values, torch.Tensor) else np.asarray(values)
        is_numeric = isinstance(array, torch.Tensor) or array.dtype.kind in "biuf"
        if not is_numeric or tuple(array.shape) not in ((self.count,), (self.count, 1)):
            raise EnvFailure(
                f"returned {brief(values)} as `{field}`, which needs one value for each of {self.count} envs,"
            )
        return to_place(array, self.place, dtype).reshape(-1)

    def _true_successors(self, info: Mapping[str, Any], end: Array) -> list[Array]:
        """The last observation comes as a whole batch, or from Gymnasium's own envs as one object for each env."""
        final, library, check = info.get("final_obs"), library_of(end), self.observation_check
        if final is None:
            self._ended_unseen = self._ended_unseen | end
            return self.parts
        parts = [to_place(part, self.place) for part in self.parts]
        if isinstance(final, list) or (isinstance(final, np.ndarray) and final.dtype == object):
            parts = [library.asarray(part, copy=True) for part in parts]
            for index in np.flatnonzero(to_host(end)).tolist():
                if final[index] is None:
                    raise EnvFailure(*NO_FINAL_OBSERVATION)
                for part, last in zip(parts, check.single(final[index]), strict=True):
                    part[index] = to_place(last, self.place)
            return parts
        return [
            library.where(end.reshape(-1, *[1] * (part.ndim - 1)), to_place(last, self.place), part)
            for part, last in zip(parts, check.batch(final, self.count), strict=True)
        ]

    def _is_overwritten(self, final: Any, obs: Any) -> bool:
        """Whether the last observations lie where the env has written the first ones of its next episodes."""
        is_listed = isinstance(final, list) or (isinstance(final, np.ndarray) and final.dtype == object)
        last = next((each for each in final if each is not None), None) if is_listed else final
        leaves = (leaf for leaf in self.observation_check.observations.leaves if leaf.path != (MASK,))
        return last is not None and all(share_memory(leaf.take(last), leaf.take(obs)) for leaf in leaves)

    def _step_facts(self, info: Mapping[str, Any], end: Array, keys: Collection[str]) -> dict[str, Array]:
        facts = self._facts(info, keys)
        if self.mode is not AutoresetMode.SAME_STEP or "final_info" not in info:
            return facts
        final, where = self._facts(info["final_info"], keys), library_of(end).where  # the rest then tells of the reset
        return {key: where(end, final.get(key, math.nan), facts.get(key, math.nan)) for key in facts | final}

    def _facts(self, info: Any, keys: Iterable[str]) -> dict[str, Array]:
        """The numbers to log, with NaN for an env that gave none."""
        facts = {}
        for key in (key for key in keys if key in info):
            try:
                given = info[key] if isinstance(info[key], torch.Tensor) else np.asarray(info[key], float)
                values = to_place(given, self.place, "float64")
                values = (
                    values.reshape(self.count, -1).mean(1)
                    if values.ndim
                    else library_of(values).broadcast_to(values, (self.count,))
                )
            except (TypeError, ValueError, RuntimeError) as error:
                raise EnvFailure(
                    f"returned info[{key!r}] = {brief(info[key])}, which is not a number for each env,"
                ) from error
            if f"_{key}" in info:
                values = library_of(values).where(to_place(info[f"_{key}"], self.place, "bool"), values, math.nan)
            facts[key] = values
        return facts
