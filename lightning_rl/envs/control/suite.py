"""A task of the DeepMind Control Suite (Tassa et al., 2018) as a Gymnasium env."""

from typing import Any

import numpy as np
from dm_control import suite
from shimmy.dm_control_compatibility import DmControlCompatibilityV0


class ControlSuite(DmControlCompatibilityV0):
    def __init__(
        self,
        domain_name: str,
        task_name: str,
        task_kwargs: dict[str, Any] | None = None,
        environment_kwargs: dict[str, Any] | None = None,
        visualize_reward: bool = False,
        render_mode: str | None = None,
        render_kwargs: dict[str, Any] | None = None,
    ) -> None:
        task_kwargs = task_kwargs or {}
        env = suite.load(domain_name, task_name, {"random": 0} | task_kwargs, environment_kwargs, visualize_reward)
        self.metadata = dict(self.metadata)  # or Shimmy would write to that of its class
        camera = {} if render_mode == "multi_camera" else {"camera_id": 0}
        super().__init__(env, render_mode, camera | (render_kwargs or {}))
        self.metadata["render_fps"] = 1 / self.dt
        if "random" not in task_kwargs:
            self.np_random = np.random.RandomState()
