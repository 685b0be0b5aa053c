"""Isaac Lab's tasks, of the manager-based and the direct kind."""

import atexit
import signal
import sys
import threading
from functools import cache
from importlib import import_module
from typing import Any, ClassVar
from weakref import WeakSet

import gymnasium as gym

from lightning_rl.envs.simulators.base import Simulator, Stepped, default_device, import_simulator
from lightning_rl.envs.simulators.configs import configure
from lightning_rl.utils.errors import InputError, suggest

INSTALLING = "Install it with Isaac Sim, as https://isaac-sim.github.io/IsaacLab says, and use that Python."
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGABRT, signal.SIGSEGV)


class IsaacLabEnvs(Simulator):
    is_alone = True
    made: ClassVar[WeakSet["IsaacLabEnvs"]] = WeakSet()

    def __init__(self, env: Any) -> None:
        self.outer = env  # with Gymnasium's wrappers, which pass no attributes on
        super().__init__(env.unwrapped, env.reset()[0], env.unwrapped.single_action_space)
        self.made.add(self)

    def begin(self, seed: int, options: dict[str, Any] | None) -> Any:
        obs, extras = self.outer.reset(seed=seed)
        self.terms.note(extras)
        return obs

    def advance(self, actions: Any) -> Stepped:
        obs, reward, terminated, truncated, extras = self.outer.step(actions)
        self.terms.add_extras(extras, ended := terminated | truncated)
        terminated = ended if getattr(self.bare.cfg, "is_finite_horizon", False) else terminated
        return Stepped(obs, reward, terminated, truncated, extras, extras.get("final_obs"))

    def close_extras(self, **_: Any) -> None:
        self.outer.close()


def is_from_isaac_lab(env: Any) -> bool:
    return isinstance(env, gym.Env) and any(
        kind.__module__.startswith("isaaclab.") for kind in type(env.unwrapped).__mro__
    )


def make_isaac_lab(
    task: str,
    num_envs: int,
    *,
    wrapped: bool = False,
    device: str | None = None,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    **overrides: Any,
) -> IsaacLabEnvs:
    if any(not env.closed for env in IsaacLabEnvs.made):
        raise InputError(
            "Isaac Lab allows one env in a process, and one is open. Evaluation borrows the training env, so leave out "
            "eval_env and eval_env_kwargs, and give them to `test` afterwards as env and env_kwargs."
        )
    if "omni.kit.app" not in sys.modules:  # else the user's script has launched it
        _launch(import_simulator("isaaclab.app", "Isaac Lab", INSTALLING).AppLauncher)
    import_simulator("isaaclab_tasks", "Isaac Lab's package of tasks", INSTALLING)
    if task not in gym.registry:
        raise InputError(f"Isaac Lab has no task {task!r}.{suggest(task, gym.registry)}")
    device = str(device or default_device())
    config = import_module("isaaclab_tasks.utils").parse_env_cfg(task, device=device, num_envs=num_envs)
    if hasattr(config, "compute_final_obs"):
        config.compute_final_obs = True
    configure(config, overrides, max_episode_steps)
    return IsaacLabEnvs(gym.make(task, cfg=config))


@cache
def _launch(launcher: Any) -> None:
    """Before any task is imported. Its signal handlers would end the process without saving the run."""
    handlers = {number: signal.getsignal(number) for number in SIGNALS}
    atexit.register(_shut_down, launcher(headless=True).app)
    for number, handler in handlers.items():
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(number, handler)


def _shut_down(app: Any) -> None:
    for env in list(IsaacLabEnvs.made):
        env.close()
    app.close()
