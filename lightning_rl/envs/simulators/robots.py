"""A robot's joints and their gains, under the names that mjlab's exports give them."""

import math
from contextlib import suppress
from operator import attrgetter
from typing import Any

# Of each fact, where Isaac Lab, legged_gym and Genesis's examples keep it.
PLACES = {
    "joint_names": ("robot.joint_names", "env.dof_names"),
    "joint_stiffness": ("robot.default_joint_stiffness", "env.p_gains"),
    "joint_damping": ("robot.default_joint_damping", "env.d_gains"),
    "default_joint_pos": ("robot.default_joint_pos", "env.default_dof_pos"),
    "action_scale": ("env.cfg.actions.joint_pos.scale", "env.cfg.action_scale", "env.cfg.control.action_scale"),
    "step_dt": ("env.step_dt", "env.dt"),
}
IN_ENV_CFG = {
    "joint_names": "joint_names",
    "joint_stiffness": "kp",
    "joint_damping": "kd",
    "action_scale": "action_scale",
}


def describe_robot(env: Any) -> dict[str, Any]:
    """As much as the env offers, as plain values."""
    roots, settings = {"env": env, "robot": None}, getattr(env, "env_cfg", None)
    with suppress(AttributeError, KeyError, TypeError):
        roots["robot"] = env.scene["robot"].data
    found = {}
    if isinstance(settings, dict):
        found = {fact: settings[key] for fact, key in IN_ENV_CFG.items() if key in settings}
    for fact, places in PLACES.items():
        for root, _, path in (place.partition(".") for place in places):
            with suppress(AttributeError):
                found.setdefault(fact, attrgetter(path)(roots[root]))
    with suppress(AttributeError):
        groups = env.observation_manager.active_terms
        found["observation_names"] = groups.get("actor", groups.get("policy"))
        shapes = env.observation_manager.group_obs_term_dim.get("actor" if "actor" in groups else "policy")
        found["observation_sizes"] = shapes and [int(math.prod(shape)) for shape in shapes]
    found = {fact: _of_first_env(value) for fact, value in found.items()}
    return {fact: value for fact, value in found.items() if isinstance(value, int | float | list | dict)}


def _of_first_env(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return (value[0] if value.ndim > 1 else value).tolist()
    return list(value) if isinstance(value, tuple) else value


def as_text(value: Any, separator: str = ",") -> str:
    """As robot code reads it from an ONNX file: commas between entries, and semicolons within one."""
    if not isinstance(value, list):
        return str(value)
    if len(value) == 2 and None in value:  # JSON has lost the infinite ends of a range
        value = [-math.inf if value[0] is None else value[0], math.inf if value[1] is None else value[1]]
    return separator.join(as_text(each, ";") for each in value)
