"""The tasks of the DeepMind Control Suite (Tassa et al., 2018) as Gymnasium envs, and those that DAC adds."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from dm_control import mujoco, suite
from dm_control.utils.rewards import tolerance
from gymnasium.utils import EzPickle
from shimmy.dm_control_compatibility import DmControlCompatibilityV0

from lightning_rl.utils.errors import InputError

CAMERA_ARGUMENTS = ("height", "width", "camera_id", "scene_callback")
DRIVER = "Without a display, drawing needs EGL (on Debian, libegl1 and libgl1-mesa-dri)."
NO_EFFECTS = {"shadow": False, "reflection": False, "skybox": False}


def _reaches(value: float, goal: float, **falling_off: Any) -> float:
    return float(tolerance(value, bounds=(goal, math.inf), **falling_off))


def _posture(physics: Any, height: float) -> float:
    return 0.75 * _reaches(physics.torso_height(), height, margin=height / 2) + 0.125 * (1 + physics.torso_upright())


def cheetah_backward(physics: Any) -> float:
    return min(max(-physics.speed() / 10, 0.0), 1.0)


def fish_downleft(physics: Any) -> float:
    return _reaches(-physics.upright(), 1, margin=1)


def walker_squat(physics: Any) -> float:
    return _posture(physics, height=0.6)


def walker_backward(physics: Any) -> float:
    pace = min(max(-physics.horizontal_velocity(), 0.0), 1.0)
    return _posture(physics, height=1.2) * (1 + 5 * pace) / 6


# (domain, task): the suite's task that it changes, and its reward
CUSTOM_TASKS: dict[tuple[str, str], tuple[str, Callable[[Any], float]]] = {
    ("cheetah", "backward"): ("run", cheetah_backward),
    ("fish", "downleft"): ("upright", fish_downleft),
    ("walker", "squat"): ("stand", walker_squat),
    ("walker", "backward"): ("walk", walker_backward),
}


class ControlSuite(DmControlCompatibilityV0):
    """Shimmy's env with the camera that follows the body, its true frame rate, and quicker frames.

    Args:
        render_kwargs: For dm_control's `physics.render`, such as `height`, `width` and `camera_id`.
        plain_frames: Draw coarse shapes, without shadows, reflections, sky or smoothed edges.
        loading: For `dm_control.suite.load`: `task_kwargs`, `environment_kwargs` and `visualize_reward`.
    """

    metadata: dict[str, Any]
    np_random: Any
    _env: Any
    _camera: Any
    _view: dict[str, Any]

    def __init__(
        self,
        domain_name: str,
        task_name: str,
        render_mode: str | None = None,
        render_kwargs: dict[str, Any] | None = None,
        plain_frames: bool = False,
        **loading: Any,
    ) -> None:
        self.domain_name, self.plain_frames, self._loading = domain_name, plain_frames, loading
        self.metadata = dict(self.metadata)  # or Shimmy would write to that of its class
        defaults: dict[str, Any] = {} if render_mode == "multi_camera" else {"camera_id": 0}
        defaults |= {"render_flag_overrides": NO_EFFECTS} if plain_frames and render_mode != "depth_array" else {}
        super().__init__(self._load(task_name), render_mode, defaults | (render_kwargs or {}))
        EzPickle.__init__(self, domain_name, task_name, render_mode, render_kwargs, plain_frames, **loading)
        self.metadata["render_fps"] = 1 / self.dt

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return super().render()
        drawing = dict(self.render_kwargs)
        view = {name: drawing.pop(name) for name in CAMERA_ARGUMENTS if name in drawing}
        if self._camera is None or view != self._view:  # making a camera takes longer than drawing a small frame
            try:
                self._camera, self._view = mujoco.Camera(self._env.physics, **view), view
            except RuntimeError as error:
                raise RuntimeError(f"{error} {DRIVER}") from error
        return self._camera.render(**drawing).copy()

    def _load(self, task_name: str) -> Any:
        self.task_name = task_name
        self._camera, self._view = None, {}
        base, reward = CUSTOM_TASKS.get((self.domain_name, task_name), (task_name, None))
        given = self._loading.get("task_kwargs") or {}
        # A seed, because the lqr domain draws its model, and all the envs of a run must have the same one.
        env = suite.load(self.domain_name, base, **self._loading | {"task_kwargs": {"random": 0} | given})
        if "random" not in given:
            env.task.random.set_state(np.random.RandomState().get_state())
        if reward is not None:
            env.task.get_reward = reward
        if self.plain_frames:
            quality = env.physics.model.vis.quality
            quality.offsamples = quality.shadowsize = 0
            quality.numslices, quality.numstacks, quality.numquads = 8, 4, 1
        return env


class TaskPair(ControlSuite):
    """The agent is not told of the switch: the observation does not show which task pays the reward.

    Args:
        switch_after: Episodes of the first task. In a run, those of all its envs count together.
    """

    def __init__(self, domain_name: str, first: str, second: str, switch_after: int = 1000, **options: Any) -> None:
        if type(switch_after) is not int or switch_after < 0:
            raise InputError(f"switch_after must be a whole number of episodes, at least 0; got {switch_after!r}.")
        super().__init__(domain_name, first, **options)
        EzPickle.__init__(self, domain_name, first, second, switch_after, **options)
        self.first, self.second, self.switch_after = first, second, switch_after
        self._episodes = 0
        self._follows_run = self._has_stepped = False

    def follow_run(self, seed: int, episodes: int) -> None:
        """From the next reset on, choose the task by a run's episode count, so that all its envs agree."""
        self._episodes, self._follows_run = episodes, True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._episodes += self._has_stepped and not self._follows_run
        self._has_stepped = False
        task_name = self.first if self._episodes < self.switch_after else self.second
        if task_name != self.task_name:
            generator = self.np_random
            self._env.physics.free()
            self._env = self._load(task_name)
            self.np_random = generator
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._has_stepped = True
        return super().step(action)
