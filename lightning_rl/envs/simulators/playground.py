"""MuJoCo Playground's tasks, which are functions of a state in JAX."""

import io
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from lightning_rl.envs.simulators.base import Simulator, Stepped, import_simulator
from lightning_rl.envs.simulators.configs import flattened
from lightning_rl.utils.errors import InputError, suggest

INSTALLING = 'Install it with: pip install playground. For a GPU, also: pip install "jax[cuda12]".'
MOST_SAVED_BYTES = 2**26  # of the physics; more would slow each checkpoint


class PlaygroundEnvs(Simulator):
    """It resets the envs itself. Playground would lose last observations, and always restart from the same state."""

    def __init__(self, env: Any, num_envs: int) -> None:
        """`env` is batched and has a time limit."""
        jax = self.jax = import_module("jax")
        self.native, self.num_envs, self._key = env, num_envs, self._placed(jax.random.PRNGKey(0))
        self._state: Any = None
        self._first_states, self._step, self._merge = map(self._compiled, (self._drawn, env.step, self._merged))
        device = torch.from_dlpack(jax.numpy.zeros(1)).device
        shapes = jax.eval_shape(self._first_states, self._key)[1].obs
        example = jax.tree.map(lambda each: torch.zeros(each.shape, device=device), shapes)
        super().__init__(env, example, Box(-1, 1, (env.action_size,), np.float32))
        self.max_episode_steps = -(-env.episode_length // env.action_repeat)

    def begin(self, seed: int, options: dict[str, Any] | None) -> Any:
        self._key, self._state = self._first_states(self._placed(self.jax.random.PRNGKey(seed)))
        return self._tensors(self._state.obs)

    def advance(self, actions: Any) -> Stepped:
        state = self._state = self._step(self._state, self.jax.dlpack.from_dlpack(actions.contiguous()))
        final, reward, done, truncated = self._tensors((state.obs, state.reward, state.done, state.info["truncation"]))
        self.terms.add(self._tensors(state.metrics))
        done, truncated, obs = done.bool(), truncated.bool(), final
        if not done.is_cpu or done.any():
            self._key, first = self._first_states(self._key)
            self._state = self._merge(state, first)
            obs = self._tensors(self._state.obs)
        return Stepped(obs, reward, done & ~truncated, truncated, {}, final)

    def set_clocks(self, steps: Tensor) -> bool:
        info = self._state.info
        info["steps"] = info["steps"] + (steps.numpy() * self.native.action_repeat).astype(info["steps"].dtype)
        return True

    def robot(self) -> dict[str, Any]:
        model = self.bare.mj_model
        found: dict[str, Any] = {"step_dt": float(self.bare.dt * self.native.action_repeat)}
        if (model.actuator_trntype != 0).any():  # some drive a tendon, and not a joint
            return found
        joints = model.actuator_trnid[:, 0]
        found["joint_names"] = [model.joint(joint).name for joint in joints]
        if model.actuator_biastype.all():  # they take positions
            found["joint_stiffness"] = model.actuator_gainprm[:, 0].tolist()
            passive = model.dof_damping[model.jnt_dofadr[joints]]
            found["joint_damping"] = (passive - model.actuator_biasprm[:, 2]).tolist()
        if hasattr(self.bare, "_default_pose"):
            found["default_joint_pos"] = np.asarray(self.bare._default_pose).tolist()
        return found | {name: self.bare._config[name] for name in ("action_scale",) if name in self.bare._config}

    def state_dict(self) -> dict[str, Any]:
        leaves = self.jax.tree.leaves((self._key, self._state))
        is_saved = self._state is not None and sum(leaf.nbytes for leaf in leaves) <= MOST_SAVED_BYTES
        return {"leaves": list(map(np.asarray, leaves)) if is_saved else []}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        present, form = self.jax.tree.flatten((self._key, self._state))
        self.kept_episodes = [leaf.shape for leaf in present] == [leaf.shape for leaf in state["leaves"]]
        if self.kept_episodes:
            self._key, self._state = form.unflatten(map(self._placed, state["leaves"]))

    def _compiled(self, function: Callable[..., Any]) -> Any:
        """Its results have firm number types. A weak one would have the next function compiled once more."""
        jax = self.jax
        return jax.jit(lambda *inputs: jax.tree.map(lambda leaf: jax.numpy.array(leaf, leaf.dtype), function(*inputs)))

    def _placed(self, array: Any) -> Any:
        return self.jax.device_put(array, self.jax.local_devices()[0])

    def _drawn(self, key: Any) -> tuple[Any, Any]:
        """The next key, and a first state for every env."""
        key, used = self.jax.random.split(key)
        return key, self.native.reset(self.jax.random.split(used, self.num_envs))

    def _merged(self, state: Any, first: Any) -> Any:
        def pick(new: Any, old: Any) -> Any:
            if old.shape[:1] != state.done.shape:  # Warp keeps some arrays for all envs together
                return old
            return self.jax.numpy.where(state.done.reshape(-1, *[1] * (old.ndim - 1)), new, old)

        return self.jax.tree.map(pick, first, state)

    def _tensors(self, arrays: Any) -> Any:
        return self.jax.tree.map(torch.from_dlpack, arrays)


def make_playground(
    task: str,
    num_envs: int,
    *,
    wrapped: bool = False,
    randomize: bool = False,
    max_episode_steps: int | None = None,
    **overrides: Any,
) -> PlaygroundEnvs:
    if "render_mode" in overrides:
        raise InputError(
            "MuJoCo Playground's tasks cannot be rendered here. Use its own tools, with an exported policy."
        )
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX leaves torch a quarter of the GPU
    with redirect_stdout(io.StringIO()):  # it says so if Warp is missing, though it does without
        playground = import_simulator("mujoco_playground", "MuJoCo Playground", INSTALLING)
    jax, registry = import_module("jax"), playground.registry
    if task not in registry.ALL_ENVS:
        raise InputError(f"MuJoCo Playground has no task {task!r}.{suggest(task, registry.ALL_ENVS)}")
    config = registry.get_default_config(task)
    if "impl" in config and (jax.default_backend() == "cpu" or not find_spec("warp")):
        config.impl = "jax"
    config.lock().update_from_flattened_dict(flattened(overrides))  # locked, to refuse a name that it lacks
    env, randomizer = registry.load(task, config), None
    if randomize:
        if (randomizer := registry.get_domain_randomizer(task)) is None:
            raise InputError(f"MuJoCo Playground has no domain randomiser for {task}. Leave out randomize.")
        key = jax.random.PRNGKey(int(torch.randint(2**31, ())))
        randomizer = partial(randomizer, rng=jax.random.split(key, num_envs))
    limit = max_episode_steps * config.action_repeat if max_episode_steps else config.episode_length
    resetting = playground.wrapper.wrap_for_brax_training(env, limit, config.action_repeat, randomizer)
    return PlaygroundEnvs(resetting.env, num_envs)
