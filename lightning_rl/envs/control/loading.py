"""Importing dm_control and Shimmy, and the ids of the suite's tasks."""

import importlib
import io
import logging
import os
import warnings
from contextlib import redirect_stderr
from dataclasses import replace
from functools import cache
from typing import Any
from unittest.mock import patch

import gymnasium as gym

from lightning_rl.utils.errors import import_extra

NAMESPACE, PURPOSE = "dm_control/", "DeepMind Control"


def make_task(**arguments: Any) -> Any:
    """The entry point of every id. Nothing imports dm_control before this, because that import may need help."""
    _import_packages()
    return importlib.import_module(f"{__package__}.suite").ControlSuite(**arguments)


def make_pair(**arguments: Any) -> Any:
    _import_packages()
    return importlib.import_module(f"{__package__}.suite").TaskPair(**arguments)


def register_suite() -> None:
    """Shimmy's ids keep their arguments, and get an entry point that a dataset can name."""
    _import_packages()
    for domain, task in importlib.import_module("dm_control.suite").ALL_TASKS:
        if spec := gym.registry.get(f"{NAMESPACE}{domain}-{task}-v0"):
            arguments = {"domain_name": domain, "task_name": task}
            gym.registry[spec.id] = replace(spec, entry_point=f"{__name__}:make_task", kwargs=arguments)


@cache
def _import_packages() -> None:
    import_extra("dm_control", "dmc", PURPOSE)
    importlib.import_module("absl.logging")  # first, so that its logger is of its own class
    # The suite's own models use an attribute that MuJoCo has deprecated, and a user can do nothing about that.
    logging.getLogger("absl").addFilter(lambda record: "'settotalmass' is deprecated" not in record.getMessage())
    try:
        importlib.import_module("dm_control.mujoco")
    except Exception:  # PyOpenGL raises several kinds
        # dm_control opens its renderer on import, but a machine without one can still learn from states.
        with patch.dict(os.environ, MUJOCO_GL="off"):
            import_extra("dm_control.mujoco", "dmc", PURPOSE)
    # Shimmy imports every package that it could adapt. Some print notices, and one turns all deprecation warnings on.
    with redirect_stderr(io.StringIO()), warnings.catch_warnings():
        import_extra("shimmy", "dmc", PURPOSE)
