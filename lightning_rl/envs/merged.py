"""Taking apart the dicts of a batched env, which Gymnasium merges key by key."""

from collections.abc import Mapping
from typing import Any


def share_of(merged: Mapping[str, Any], env: int, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """One env's values, less the keys that start with one of `without`. `_key` marks the envs that gave `key`."""
    return {
        key: share_of(values, env, without=without) if isinstance(values, Mapping) else _row_of(values, env)
        for key, values in merged.items()
        if not (str(key).startswith(without) or _is_mark(key, merged))
        and (f"_{key}" not in merged or merged[f"_{key}"][env])
    }


def _is_mark(key: Any, merged: Mapping[str, Any]) -> bool:
    return isinstance(key, str) and key.startswith("_") and key[1:] in merged


def _row_of(values: Any, env: int) -> Any:
    has_rows = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
    return values[env] if has_rows and env < len(values) else values
