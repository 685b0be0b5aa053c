"""Bringing a checkpoint of an earlier format up to the present one, as it is read."""

import glob
from collections.abc import Callable
from typing import Any

import torch

from lightning_rl.runs.config import respell
from lightning_rl.utils.plain_values import plain

SECTION = "lightning_rl"
Checkpoint = dict[str, Any]


def _from_format_1(checkpoint: Checkpoint) -> None:
    """Format 1 held every episode, found a row's successor at a fixed distance, and had rows as tuples."""
    section = checkpoint[SECTION]
    progress = section["progress"]
    progress["episodes"] = {"count": len(progress["episodes"]), "newest": progress["episodes"], "is_flag": {}}
    for rank in section.get("run", {}).get("ranks", ()):
        stream = rank["stream"]
        envs = section["data"]["settings"].get("num_envs", 1)
        if "collector" in stream:
            stream["collector"] = _collector_from_format_1(stream["collector"])
        if "buffer" in stream:
            _link_rows(stream["buffer"], envs, section["settings"]["buffer_size"])
        if "pending" in stream:
            stream["pending"] = _pending_from_format_1(stream["pending"])


def _collector_from_format_1(old: dict[str, Any]) -> dict[str, Any] | None:
    if not old["episodes"]:
        return None
    starts, actions, returns, running_returns = zip(*old["episodes"], strict=True)
    journals = [{"start": start, "actions": taken, "hooks": None} for start, taken in zip(starts, actions, strict=True)]
    observed = {name: old[name] for name in ("vector", "pixels")}
    return {
        "envs": {"journals": journals, "returns": returns, "observed": observed},
        "reward": old["reward"],
        "spare": None,
        "recorders": {"RunningReturn": torch.tensor(running_returns, dtype=torch.float64)},
    }


def _link_rows(buffer: dict[str, Any], envs: int, capacity: int) -> None:
    end, written = buffer["columns"]["end"], buffer["written"]
    age = (written - 1 - torch.arange(len(end))) % capacity
    buffer["columns"]["successor"] = torch.where(~end & (age >= envs), envs, 0).int()
    newest = written - envs + torch.arange(envs)
    buffer["newest"] = torch.where(end[newest % capacity], -1, newest) if written >= envs else torch.full((envs,), -1)


def _pending_from_format_1(pending: list[list[tuple[torch.Tensor, ...]]]) -> list[dict[str, torch.Tensor]]:
    names = ("vector", "pixels", "action", "reward", "discount", "next_vector", "next_pixels")
    return [
        dict(zip(names, part, strict=True))
        | {"end": torch.zeros(len(part[0]), dtype=torch.bool), "env": torch.full((len(part[0]),), env)}
        for env, parts in enumerate(pending)
        for part in parts
    ]


def _from_format_2(checkpoint: Checkpoint) -> None:
    """Format 3 has further settings, for which `former_defaults` stand in, and keeps out credentials."""
    section = checkpoint[SECTION]
    data = (section["data"] or {}).get("settings", {})
    for settings in (section["settings"], data):
        respell(settings)
    section["input_form"] = {"origin": [], "columns": _listed_columns(section, data.get("columns") or {})}
    _state_as_privileged(checkpoint)
    began_untrained = section["run"]["untrained"] if "run" in section else "inheritance" not in section
    progress = section["progress"]
    section["untrained"] = began_untrained and progress["updates"] <= progress["pretraining_updates"]
    for rank in section.get("run", {}).get("ranks", ()):
        if "buffer" in (stream := rank["stream"]):  # of its samplers, only the prioritised one had a state
            stream["pipeline"] = {"Prioritized": stream.pop("sampler", None)}
    for state in checkpoint.get("callbacks", {}).values():
        if best := isinstance(state, dict) and state.get("snapshot"):  # it will be written again
            migrate(best)
            best[SECTION] |= {name: plain(best[SECTION][name]) for name in ("settings", "data")}


def _state_as_privileged(checkpoint: Checkpoint) -> None:
    """MAPPO's global state had names of its own, and a module around the actor's memory."""
    weights = checkpoint["state_dict"]
    renamed = {"state_normalizer.": "preprocessor.privileged_normalizer."}
    if any(key.startswith("features.actor.encoder.cell.") for key in weights):
        renamed["features.actor.encoder."] = "features.actor."
    for old, new in renamed.items():
        moved = {new + key.removeprefix(old): weights.pop(key) for key in list(weights) if key.startswith(old)}
        weights.update(moved)
    for rank in checkpoint[SECTION].get("run", {}).get("ranks", ()):
        if collector := rank["stream"].get("collector"):
            held = collector["envs"].get("observed"), collector["spare"], collector["recorders"].get("LateRewards")
            for rows in filter(None, held):
                for name in rows.keys() & {"state", "next_state"}:
                    rows[name.replace("state", "privileged")] = rows.pop(name)


def _listed_columns(section: dict[str, Any], option: dict[str, Any]) -> dict[str, list[str]]:
    """The names of a log's columns, where the option spelled out each of them."""
    columns = {}
    for role in ("observations", "actions"):
        names, space = option.get(role, role), section[f"{role[:-1]}_space"]
        names, shape = [names] if isinstance(names, str) else names, space.get("own", space).get("shape")
        if shape == [len(names)] and names != [role] and not any(map(glob.has_magic, names)):
            columns[role] = names
    return columns


# Each changes a checkpoint in place, from the format of its key to the next.
MIGRATIONS: dict[int, Callable[[Checkpoint], None]] = {1: _from_format_1, 2: _from_format_2}


def migrate(checkpoint: Checkpoint) -> None:
    section = checkpoint[SECTION]
    while isinstance(version := section.get("format"), int) and version in MIGRATIONS:
        MIGRATIONS[version](checkpoint)
        section["format"] = version + 1
