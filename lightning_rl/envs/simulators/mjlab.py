"""mjlab's tasks."""

import io
import sys
from contextlib import redirect_stdout, suppress
from importlib import import_module
from typing import Any

import torch

from lightning_rl.envs.simulators.base import (
    Simulator,
    Stepped,
    copied,
    default_device,
    import_simulator,
    merged,
    unbounded,
)
from lightning_rl.envs.simulators.configs import configure
from lightning_rl.envs.simulators.robots import describe_robot
from lightning_rl.utils.errors import InputError, suggest

# Alone, pip may replace torch by a release that we do not take.
INSTALLING = f"Install it with: pip install mjlab torch=={torch.__version__.partition('+')[0]}"


class MjlabEnvs(Simulator):
    """It resets ended envs on request, so that their last observations are true."""

    def __init__(self, env: Any) -> None:
        env.cfg.auto_reset = False
        super().__init__(env, env.reset()[0], unbounded(env.single_action_space.shape[0]))
        self.render_mode, self.metadata["render_fps"] = env.render_mode, 1 / env.step_dt

    def begin(self, seed: int, options: dict[str, Any] | None) -> Any:
        return self.native.reset()[0]

    def advance(self, actions: Any) -> Stepped:
        obs, reward, terminated, truncated, extras = self.native.step(actions)
        self.terms.add(extras["log"])
        ended, final = terminated | truncated, None
        terminated = ended if self.native.cfg.is_finite_horizon else terminated
        if len(rows := ended.nonzero()[:, 0]):  # its own step has just waited for the same answer
            final, reward, terminated, truncated = map(copied, (obs, reward, terminated, truncated))
            first, extras = self.native.reset(env_ids=rows)
            self.terms.add(extras["log"])
            obs = merged(ended, first, final)  # the reset has drawn new noise for every row
        return Stepped(obs, reward, terminated, truncated, extras, final)

    def robot(self) -> dict[str, Any]:
        return describe_mjlab(self.bare)

    def render(self) -> Any:
        return (self.native.render(),)


def is_from_mjlab(env: Any) -> bool:
    return any(kind.__module__.startswith("mjlab.envs") for kind in type(env).__mro__)


def describe_mjlab(env: Any) -> dict[str, Any]:
    found = describe_robot(env)
    with suppress(AssertionError, ImportError, KeyError):  # it describes only a robot that takes joint positions
        found |= import_module("mjlab.rl.exporter_utils").get_base_metadata(env, "")
        del found["run_path"]
    return found


def make_mjlab(
    task: str,
    num_envs: int,
    *,
    wrapped: bool = False,
    device: str | None = None,
    play: bool = False,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    **overrides: Any,
) -> MjlabEnvs:
    with redirect_stdout(io.StringIO()):  # a table for each of its managers
        registry = import_simulator("mjlab.tasks.registry", "mjlab", INSTALLING)
        warp: Any = sys.modules.get("warp")
        if hasattr(warp, "LOG_INFO") and warp.config.log_level == warp.LOG_INFO:
            warp.config.log_level = warp.LOG_WARNING  # or it prints a line for each kernel
        if task not in (tasks := registry.list_tasks()):
            raise InputError(f"mjlab has no task {task!r}.{suggest(task, tasks)} It has: {', '.join(tasks)}.")
        config = registry.load_env_cfg(task, play=play)
        configure(config, overrides, max_episode_steps)
        config.scene.num_envs = num_envs
        options = {"device": str(torch.device(device or default_device()))}
        options |= {"render_mode": render_mode} if render_mode else {}
        return MjlabEnvs(import_module("mjlab.envs").ManagerBasedRlEnv(config, **options))
