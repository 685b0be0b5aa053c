"""From an env's id or factory, its arguments and its wrappers, to an env."""

import importlib
import math
import os
import pkgutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium import wrappers as stock_wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from lightning_rl.envs.control.loading import NAMESPACE, register_suite
from lightning_rl.envs.failures import CONVERSION, closing_alone
from lightning_rl.envs.hiding import HideEntries
from lightning_rl.envs.layers import Hooks, is_from_pettingzoo, layers_of, time_limits
from lightning_rl.envs.masks import ActionMasks, offers_masks, refuse_late_masks
from lightning_rl.envs.rendering import RenderedObservation, SelectObservation, as_columns
from lightning_rl.envs.wrapper_notes import check_wrappers
from lightning_rl.utils.errors import (
    FAULTS,
    InputError,
    Interrupted,
    LightningRLError,
    describe_exception,
    import_extra,
    missing_extra,
    suggest,
)

Env = gym.Env[Any, Any]
WrapperChoice = str | dict[str, dict[str, Any] | None] | Callable[..., Any]

# Envs that register themselves when a package is imported: a piece of the id, the package, our extra.
SELF_REGISTERING = (
    ("BulletEnv-", "pybullet_envs_gymnasium", "bullet"),
    ("ALE/", "ale_py", "atari"),
    ("NoFrameskip-", "ale_py", "atari"),
    ("MinAtar/", "lightning_rl.envs.minatar_games", "minatar"),
)
OPEN_SPIEL = "openspiel:"
SELF_CONTAINED = ("gymnasium.", "ale_py.", "pybullet_envs_gymnasium.")  # entry points that need no script
FORGETFUL = ("gymnasium.envs.classic_control.", "gymnasium.envs.toy_text.")  # a seeded reset makes these as new
OUR_WRAPPERS = {kind.__name__: kind for kind in (HideEntries, RenderedObservation, SelectObservation)}
EXTRAS_BY_PACKAGE = {"mujoco": "mujoco", "box2d": "box2d", "opencv": "pixels", "cv2": "pixels"}
EXTRAS_BY_PACKAGE |= {"named 'pettingzoo'": "multiagent"}


@dataclass(frozen=True, eq=False)
class EnvRecipe:
    """All that is needed to make an env, here or in another process."""

    env: str | Callable[..., Env]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: Sequence[WrapperChoice] = ()
    max_episode_steps: int | None = None
    action_masks: bool | None = False  # None where they were looked for at `reset`, and not found
    allows_statistics: bool = False  # in its wrappers
    columns: Sequence[str] = ()  # the names of what a policy from a log reads as one vector
    specs: Sequence[EnvSpec] = ()  # for a process that lacks these registrations

    @property
    def name(self) -> str:
        maker = getattr(self.env, "func", self.env)  # of a `partial`
        return maker if isinstance(maker, str) else getattr(maker, "__name__", type(maker).__name__)

    @property
    def may_keep_traces(self) -> bool:
        """Whether an episode could depend on those that the same env played before."""
        spec = gym.registry.get(self.env) if isinstance(self.env, str) else None
        if spec is None or self.wrappers or spec.additional_wrappers:
            return True
        return not str(spec.entry_point).startswith(FORGETFUL)

    def make(self, *, render: bool = False) -> Env:
        """With `render`, the env's `render()` returns RGB frames."""
        with self.explained():
            return self._finished(self._make(render))

    def _finished(self, env: Any) -> Any:
        if self.action_masks is None:
            refuse_late_masks(env)
        return closing_alone(env)

    def for_worker(self) -> "EnvRecipe":
        """A worker that starts fresh, as on macOS and Windows, has not run the script that registered the id."""
        with self.explained():
            source = find_env(self.env) if isinstance(self.env, str) else None
        if isinstance(source, str):
            return replace(self, specs=[find_spec(source)])
        # A function may make any id.
        others = [spec for spec in gym.registry.values() if not str(spec.entry_point).startswith(SELF_CONTAINED)]
        return replace(self, specs=others)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (LightningRLError, Interrupted):
            raise
        except FAULTS as error:
            if isinstance(error, gym.error.DependencyNotInstalled | ImportError):
                for package, extra in EXTRAS_BY_PACKAGE.items():
                    if package in str(error).lower():
                        raise missing_extra(self.name, extra) from error
            if isinstance(error, TypeError) and "keyword argument 'render_mode'" in str(error):
                raise InputError(f"{self.name} cannot be rendered: it takes no render_mode argument.") from error
            if isinstance(error, TypeError) and "required positional argument: 'num_envs'" in str(error):
                raise InputError(
                    f"{self.name} is a batched env. Say so with vectorized=True (--data.vectorized true)."
                ) from error
            raise InputError(f"Cannot make {self.name}: {describe_exception(error)}") from error

    def spaces(self, look: Callable[[Any], Any] = id) -> tuple[gym.Space[Any], gym.Space[Any]]:
        """It also refuses wrappers that would mislead. `look` is shown the env, which saves making another."""
        with closing(self.make()) as env:
            look(env)
            check_wrappers(env, allows_statistics=self.allows_statistics)
            prefix = "single_" if isinstance(env, VectorEnv) else ""
            return self._declared(env, f"{prefix}observation_space"), self._declared(env, f"{prefix}action_space")

    def offers_masks(self) -> bool:
        # A fault shows again, with its step, when the env is played.
        with closing(self.make()) as env, suppress(*FAULTS):
            Hooks(env).follow_run(0, 0)
            return self._offers_masks(env)
        return False

    def _offers_masks(self, env: Any) -> bool:
        return offers_masks(env)

    def _declared(self, env: Any, name: str) -> gym.Space[Any]:
        space = getattr(env, name, None)
        if not isinstance(space, gym.Space):
            if is_from_old_gym(space):
                raise InputError(f"{self.name} has an {name} from the old Gym package. Use gymnasium.spaces.")
            raise InputError(f"{self.name} sets no {name}.")
        return space

    def reward_threshold(self) -> float | None:
        """The return at which the env is registered as solved."""
        with closing(self.make()) as env:
            bare = env.unwrapped
            return getattr(bare.spec or bare, "reward_threshold", None)

    def frame_rate(self) -> float:
        """Steps a second at the env's real speed. Refuses an env that cannot render here."""
        with closing(self.make(render=True)) as env:
            try:
                env.reset(seed=0)
                env.render()
            except FAULTS as error:
                raise InputError(f"Cannot render {self.name}: {describe_exception(error)}") from error
            repeats = math.prod(vars(layer).get("num_repeats", 1) for layer in layers_of(env))  # of RepeatAction
            return float(env.metadata.get("render_fps") or 30) / repeats

    def _make(self, render: bool) -> Env:
        prepare_rendering()
        wrappers = [resolve_wrapper(choice) for choice in self.wrappers]
        render = render or any(wrapper is RenderedObservation for wrapper, _ in wrappers)
        kwargs = dict(self.kwargs)
        for spec in self.specs:
            gym.registry.setdefault(spec.id, spec)
        source = find_env(self.env) if isinstance(self.env, str) else self.env
        if isinstance(source, str):
            if render:
                kwargs["render_mode"] = "rgb_array"
                warnings.filterwarnings("ignore", ".*not in the possible render_modes")  # an error follows below
            limit = -1 if self.max_episode_steps else None  # ours goes outside the wrappers, which may skip frames
            env = gym.make(source, max_episode_steps=limit, disable_env_checker=True, **kwargs)
        else:
            env = source(**kwargs)
            self._require_single_env(env)
            if render and env.render_mode is None:
                env.unwrapped.render_mode = "rgb_array"  # a factory need not take the argument
            if self.max_episode_steps:
                for limit_wrapper in time_limits(env):
                    limit_wrapper._max_episode_steps = sys.maxsize
        if render and "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(f"{self.name} cannot be rendered: its metadata lists no rgb_array mode.")
        for wrapper, arguments in wrappers:
            env = wrapper(env, **arguments)
        env = as_columns(env, self.columns)
        if self.max_episode_steps:
            env = stock_wrappers.TimeLimit(env, self.max_episode_steps)
        return ActionMasks(env) if self.action_masks else env

    def _require_single_env(self, env: Any) -> None:
        if isinstance(env, VectorEnv):
            raise InputError(f"{self.name} makes a batched env. Say so with vectorized=True (--data.vectorized true).")
        if is_from_pettingzoo(env):
            raise InputError(f"{self.name} is a PettingZoo env. Give it to MultiAgentData (--data MultiAgentData).")
        if is_from_old_gym(env) or (hasattr(env, "step") and not isinstance(env, gym.Env)):
            raise InputError(
                f"{self.name} is not a gymnasium.Env, and may be written for the old Gym. Subclass that. {CONVERSION}."
            )
        if not isinstance(env, gym.Env):
            raise InputError(f"{self.name} returned a {type(env).__name__}, not a gymnasium.Env.")


def prepare_rendering() -> None:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")  # MuJoCo's default backend needs a display
        os.environ.setdefault("LP_NUM_THREADS", "0")  # a forked worker would wait for ever for Mesa's drawing threads
        os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())  # else SDL prints errors


def is_from_old_gym(value: Any) -> bool:
    return any(kind.__module__.startswith("gym.") for kind in type(value).__mro__)


def find_spec(env_id: str) -> EnvSpec:
    """An id without a version means the newest."""
    versions = (spec for name, spec in gym.registry.items() if name.rpartition("-v")[0] == env_id)
    return gym.registry.get(env_id) or max(versions, key=lambda spec: spec.version or 0)


def find_env(name: str) -> str | Callable[..., Env]:
    """Import whatever registers this id, and check that it did. `module:Name` may also be a class or a function."""
    if name.startswith(OPEN_SPIEL):
        raise InputError(f"{name} is a game with players. Give it to MultiAgentData (--data MultiAgentData).")
    module, _, env_id = name.rpartition(":")
    if module:
        refuse_file_name(module, env_id)
        allow_local_imports()
        factory = getattr(importlib.import_module(module), env_id, None)
        # Its registration may add a time limit, but that of another env with the same name must not take its place.
        points = [spec.entry_point for spec in gym.registry.values() if spec.name == env_id and not spec.namespace]
        homes = (module, getattr(factory, "__module__", module))
        if callable(factory) and not any(_module_of(each) in homes for each in points):
            return factory
    if env_id.startswith(NAMESPACE):
        prepare_rendering()
        register_suite()
    for mark, package, extra in SELF_REGISTERING:
        if mark in env_id and env_id not in gym.registry:
            import_extra(package, extra, env_id)
    if not any(known == env_id or known.rpartition("-v")[0] == env_id for known in gym.registry):
        advice = (
            f" {module} neither registers nor defines it."
            if module
            else " For an env in a file of yours, write module:Id."
        )
        simulator = {"Mjlab": "mjlab", "Isaac": "isaaclab"}.get(env_id.partition("-")[0])
        hint = f" Did you mean {simulator}:{env_id}?" if simulator else suggest(env_id, gym.registry) or advice
        raise InputError(f"There is no env {env_id!r}.{hint}")
    return env_id


def _module_of(entry_point: Any) -> str:
    return entry_point.partition(":")[0] if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")


def refuse_file_name(module: str, name: str) -> None:
    if module.endswith(".py") or "/" in module:
        spelling = f"{Path(module).stem}:{name}"
        raise InputError(f"Name the module and not its file: {spelling}, from the folder that holds it.")


def allow_local_imports() -> None:
    """An installed command does not look in the current folder, as `python` does."""
    if "" not in sys.path:
        sys.path.append("")


def resolve_wrapper(choice: WrapperChoice, *, batched: bool = False) -> tuple[Callable[..., Env], dict[str, Any]]:
    """A wrapper is a callable, a name in `gymnasium.wrappers[.vector]`, `module:Name`, or {name: arguments}."""
    if callable(choice):
        return choice, {}
    if isinstance(choice, dict) and len(choice) != 1:
        raise InputError(f"Write each wrapper as Name or {{Name: {{argument: value}}}}, not {choice}.")
    name, given = (choice, None) if isinstance(choice, str) else next(iter(choice.items()))
    if not isinstance(given, dict | None):
        raise InputError(f"Name the wrapper's arguments: {{{name}: {{argument: value}}}}, not {choice}.")
    arguments = dict(given or {})
    if isinstance(arguments.get("shape"), list):
        arguments["shape"] = tuple(arguments["shape"])  # YAML has only lists, and Gymnasium insists on a tuple
    if ":" in name or "." in name:
        allow_local_imports()
        return pkgutil.resolve_name(name), arguments
    known = stock_wrappers.vector.__all__ if batched else [*stock_wrappers.__all__, *OUR_WRAPPERS]
    if name not in known:
        where = " for batched envs" if batched else ""
        raise InputError(f"There is no wrapper {name!r}{where}.{suggest(name, known)}")
    return OUR_WRAPPERS.get(name) or getattr(stock_wrappers.vector if batched else stock_wrappers, name), arguments
