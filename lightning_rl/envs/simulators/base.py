"""What the robot simulators' adapters share. Each is a `VectorEnv` on tensors that resets in the same step."""

import importlib
import os
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from lightning_rl.envs.layers import has_state_hooks
from lightning_rl.envs.simulators import curricula
from lightning_rl.envs.simulators.robots import describe_robot
from lightning_rl.envs.simulators.terms import LOGS, Terms
from lightning_rl.utils.devices import forked_generators
from lightning_rl.utils.errors import InputError

NOT_PASSED_ON = (*LOGS, "observations", "final_observation", "final_info")


class Stepped(NamedTuple):
    """The envs that ended have been reset."""

    obs: Any
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    extras: Mapping[str, Any]
    final: Any = None  # a whole batch of observations from before those resets, if the simulator gives them


class Simulator(VectorEnv):
    """An adapter defines `begin` and `advance`. They may return buffers that the simulator writes over later."""

    is_alone: ClassVar[bool] = False  # whether a second one may be impossible, so that evaluation must borrow it

    def __init__(self, native: Any, example: Any, actions: Space[Any]) -> None:
        """`example` is a batch of observations, as `advance` returns them."""
        self.native, self.bare = native, getattr(native, "unwrapped", native)
        first = next(tensors_in(example))
        self.num_envs, self.device = len(first), first.device
        self.single_observation_space, self.single_action_space = space_of(example), actions
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(actions, self.num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": ["rgb_array"]}
        self.max_episode_steps = int(torch.as_tensor(getattr(native, "max_episode_length", 0)).max())
        self.terms = Terms()
        self.kept_episodes = False  # through the latest `load_state_dict`
        self.is_disturbed = False  # training's episodes were lost to a borrower
        self._obs = copied(example)

    def begin(self, seed: int, options: dict[str, Any] | None) -> Any:
        """Start an episode in every env, and return the observations. The global generators are seeded."""
        raise NotImplementedError

    def advance(self, actions: Any) -> Stepped:
        """It also hands its logs to `terms`."""
        raise NotImplementedError

    def set_clocks(self, steps: Tensor) -> bool:
        """Have each env count so many steps towards its time limit. Returns whether it can."""
        if not hasattr(self.native, "episode_length_buf"):
            return False
        self.native.episode_length_buf = steps.to(self.native.episode_length_buf)
        return True

    def robot(self) -> dict[str, Any]:
        """What code on the real robot needs to know, beside the policy."""
        return describe_robot(self.bare)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        with as_guest(self.device, seed), curricula.held(self.bare):
            self._obs = copied(self.begin(seed or 0, options))
        self.terms.clear()
        self.is_disturbed = False
        return self._obs, {}

    def step(self, actions: Any) -> Any:
        with torch.inference_mode(False), torch.no_grad():
            obs, reward, terminated, truncated, extras, final = self.advance(copied(actions))
            # Without a last observation the one before it stands in, as in rsl_rl. The next episode's would mislead.
            before, self._obs = self._obs, copied(obs)
            info = {key: value for key, value in extras.items() if key not in NOT_PASSED_ON}
            info["final_obs"] = before if final is None else copied(final)
            return self._obs, reward.clone(), terminated.clone(), truncated.clone(), info

    def stagger(self, seed: int) -> Tensor:
        """Bring each open episode's time limit forward at random. Returns the mask of those that it shortened."""
        limits = torch.as_tensor(getattr(self.native, "max_episode_length", self.max_episode_steps)).cpu()
        steps = (torch.rand(self.num_envs, generator=torch.Generator().manual_seed(seed)) * limits).long()
        with torch.inference_mode(False):
            return (steps > 0) & self.set_clocks(steps)

    def state_dict(self) -> dict[str, Any]:
        own = {"own": self.bare.state_dict(), "obs": self._obs} if has_state_hooks(self.bare) else {}
        return {"curriculum": curricula.state_of(self.bare)} | own

    def load_state_dict(self, state: dict[str, Any]) -> None:
        with torch.inference_mode(False), torch.no_grad():
            curricula.restore(self.bare, state["curriculum"])
            self.kept_episodes = False
            if "own" in state and has_state_hooks(self.bare):
                self.bare.load_state_dict(state["own"])
                self.kept_episodes = self.shows(state["obs"])

    def shows(self, obs: Any) -> bool:
        """Whether its envs are back at these observations. Its own state may have held no more than a curriculum."""
        return False

    def close_extras(self, **_: Any) -> None:
        if hasattr(getattr(self, "native", None), "close"):
            self.native.close()


@contextmanager
def as_guest(device: torch.device, seed: int | None = None) -> Iterator[None]:
    """For a simulator's own code, which may reseed every global generator. Inside they follow `seed`, if given.

    What it allocates in Lightning's inference mode, training could not write to.
    """
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with forked_generators(device, seed), torch.inference_mode(False), torch.no_grad():
            if seed is not None:
                random.seed(seed)
                np.random.seed(seed % 2**32)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def default_device() -> torch.device:
    """This process's GPU, if there is one. A simulator may be made before Lightning has chosen it."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    rank = int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)
    return torch.device("cuda", rank % torch.cuda.device_count())


def import_simulator(module: str, title: str, installing: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"{title} cannot be imported ({error}). {installing}") from error


def unbounded(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


def copied(values: Any) -> Any:
    """A tensor; or groups of them, which may be a TensorDict and may be nested, as plain dicts."""
    return values.clone() if isinstance(values, Tensor) else {key: copied(each) for key, each in values.items()}


def merged(chosen: Tensor, values: Any, others: Any) -> Any:
    """The rows of `values` where the mask is true, and elsewhere those of `others`."""
    if isinstance(values, Tensor):
        return torch.where(chosen.reshape(-1, *[1] * (values.ndim - 1)), values, others)
    return {key: merged(chosen, each, others[key]) for key, each in values.items()}


def tensors_in(values: Any) -> Iterator[Tensor]:
    if isinstance(values, Tensor):
        yield values
    else:
        for _, each in values.items():
            yield from tensors_in(each)


def space_of(obs: Any) -> Space[Any]:
    """From a batch, since what simulators declare is incomplete or not Gymnasium's."""
    if not isinstance(obs, Tensor):
        return spaces.Dict([(key, space_of(each)) for key, each in obs.items()])
    if obs.dtype is torch.uint8:
        return spaces.Box(0, 255, tuple(obs.shape[1:]), np.uint8)
    return spaces.Box(-np.inf, np.inf, tuple(obs.shape[1:]), np.float32)
