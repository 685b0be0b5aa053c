"""Changing the config object of a simulator's task."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from lightning_rl.utils.errors import InputError, suggest


def configure(config: Any, overrides: Mapping[str, Any], max_episode_steps: int | None) -> None:
    for name, value in overrides.items():
        _override(config, str(name), value, "")
    if max_episode_steps:
        physics_step = config.sim.mujoco.timestep if hasattr(config.sim, "mujoco") else config.sim.dt
        config.episode_length_s = (max_episode_steps - 1e-6) * physics_step * config.decimation  # it is rounded up


def flattened(overrides: Mapping[str, Any], before: str = "") -> dict[str, Any]:
    """By dotted paths, for a config in which a dict would replace the entries that it does not name."""
    paths: dict[str, Any] = {}
    for name, value in overrides.items():
        path = f"{before}{name}"
        paths |= flattened(value, f"{path}.") if isinstance(value, Mapping) else {path: value}
    return paths


def _override(holder: Any, path: str, value: Any, before: str) -> None:
    """`path` may have dots. A dict changes only the entries that it names."""
    entries = holder if isinstance(holder, dict) else vars(holder) if _has_entries(holder) else {}
    name, _, rest = (path, "", "") if path in entries else path.partition(".")  # a joint's pattern has dots too
    known = [key for key in entries if not str(key).startswith("_")]
    if name not in known and not (name in entries or name.startswith("_")) and hasattr(type(holder), name):
        entries = {name: getattr(holder, name)} if _has_entries(holder) else {}  # a default that its class holds
        known = list(entries)
    if name not in known:
        raise InputError(f"The task's config has no {before}{name}, which env_kwargs names.{suggest(name, known)}")
    present = entries[name]
    if before + name in ("scene.num_envs", "auto_reset"):
        raise InputError(
            f"env_kwargs cannot set {before}{name}: the run does. For the size, give num_envs to the data."
        )
    if rest or (isinstance(value, Mapping) and _has_entries(present)):
        for key, each in {rest: value}.items() if rest else value.items():
            _override(present, str(key), each, f"{before}{name}.")
        return
    # Isaac Lab imports a function that is given as text, and a stored run must not run code unasked.
    if (callable(present) or name in ("func", "class_type")) and not callable(value):
        raise InputError(f"{before}{name} is code, which env_kwargs can replace only from Python.")
    value = tuple(value) if isinstance(present, tuple) and isinstance(value, list) else value
    if isinstance(holder, dict):
        holder[name] = value
    else:
        setattr(holder, name, value)


def _has_entries(value: Any) -> bool:
    return isinstance(value, dict) or (not callable(value) and (is_dataclass(value) or hasattr(value, "__dict__")))
