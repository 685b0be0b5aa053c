"""Importing dm_control and Shimmy, and the ids of the suite's tasks."""

import importlib
import io
import logging
import os
from contextlib import redirect_stderr
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import gymnasium as gym

from lightning_rl.utils.errors import import_extra

NAMESPACE = "dm_control/"


def load_control(purpose: str) -> None:
    """Shimmy's ids keep their arguments, and get an entry point that a dataset or a worker can be told by name."""
    import_extra("dm_control", "dmc", purpose)
    _import_physics()
    with redirect_stderr(io.StringIO()):  # Shimmy imports every package that it could adapt, and some print notices
        import_extra("shimmy", "dmc", purpose)
    for domain, task in importlib.import_module("dm_control.suite").ALL_TASKS:
        if spec := gym.registry.get(f"{NAMESPACE}{domain}-{task}-v0"):
            arguments = {"domain_name": domain, "task_name": task}
            gym.registry[spec.id] = replace(spec, entry_point=f"{__package__}.suite:ControlSuite", kwargs=arguments)


@cache
def _import_physics() -> None:
    # The suite's own models use an attribute that MuJoCo has deprecated, and a user can do nothing about that.
    importlib.import_module("absl.logging")
    logging.getLogger("absl").addFilter(lambda record: "'settotalmass' is deprecated" not in record.getMessage())
    try:
        importlib.import_module("dm_control.mujoco")
    except Exception:  # PyOpenGL raises several kinds
        # dm_control opens its renderer on import, but a machine without one can still learn from states.
        with patch.dict(os.environ, MUJOCO_GL="off"):
            importlib.import_module("dm_control.mujoco")
