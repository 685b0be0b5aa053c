"""A task of the DeepMind Control Suite (Tassa et al., 2018) as a Gymnasium env."""

from typing import Any

import numpy as np
from dm_control import mujoco, suite
from gymnasium.utils import EzPickle
from shimmy.dm_control_compatibility import DmControlCompatibilityV0

from lightning_rl.envs.control.custom_tasks import CUSTOM_TASKS

CAMERA_ARGUMENTS = ("height", "width", "camera_id", "scene_callback")
DRIVER = "Without a display, drawing needs EGL (on Debian, libegl1 and libgl1-mesa-dri)."
NO_EFFECTS = {"shadow": False, "reflection": False, "skybox": False}


class ControlSuite(DmControlCompatibilityV0):
    """Shimmy's env with the camera that follows the body, its true frame rate, and quicker frames.

    Args:
        render_kwargs: For dm_control's `physics.render`, such as `height`, `width` and `camera_id`.
        plain_frames: Draw coarse shapes, without shadows, reflections, sky or smoothed edges.
        loading: For `dm_control.suite.load`: `task_kwargs`, `environment_kwargs` and `visualize_reward`.
    """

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
        self._camera: Any = None
        self._view: dict[str, Any] = {}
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
