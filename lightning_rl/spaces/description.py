"""Spaces as plain values, so that a checkpoint can be loaded without its env."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightning_rl.spaces.kinds import Choices, Masked, Nature, Slot, Teams


def describe_space(space: Space[Any]) -> dict[str, Any]:
    if isinstance(space, Masked):
        return {"type": "Masked", "own": describe_space(space.own), "size": space.size}
    if isinstance(space, Slot):
        details = {"agents": space.agents, "numbered": space.numbered, "state_size": space.state_size}
        return {"type": "Slot", "own": describe_space(space.own), "details": details, "nature": list(space.nature)}
    if isinstance(space, spaces.Dict):
        kind = {"type": "Teams", "agents": space.agents} if isinstance(space, Teams) else {"type": "Dict"}
        return {**kind, "parts": [[key, describe_space(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [describe_space(part) for part in space]}
    if isinstance(space, Choices):
        return {"type": "Choices", "labels": list(space.labels)}
    assert space.shape is not None
    described: dict[str, Any] = {"shape": [int(size) for size in space.shape], "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        low, high = (bound.flat[0] if len(np.unique(bound)) == 1 else bound for bound in (space.low, space.high))
        return {"type": "Box", **described, "low": low.tolist(), "high": high.tolist()}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", **described, "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", **described, "n": space.nvec.tolist(), "start": space.start.tolist()}
    assert isinstance(space, spaces.MultiBinary)
    return {"type": "MultiBinary", **described, "n": np.asarray(space.n).tolist()}


def rebuild_space(described: dict[str, Any]) -> Space[Any]:
    match described["type"]:
        case "Masked":
            return Masked(rebuild_space(described["own"]), described["size"])
        case "Slot":
            slot = Slot(rebuild_space(described["own"]), **described["details"])
            slot.nature = Nature(*described.get("nature", ()))
            return slot
        case "Teams":
            return Teams([(key, rebuild_space(part)) for key, part in described["parts"]], described["agents"])
        case "Dict":
            return spaces.Dict([(key, rebuild_space(part)) for key, part in described["parts"]])
        case "Tuple":
            return spaces.Tuple([rebuild_space(part) for part in described["parts"]])
        case "Box":
            low, high = (np.full(described["shape"], described[side], described["dtype"]) for side in ("low", "high"))
            return spaces.Box(low, high, dtype=described["dtype"])
        case "Choices":
            return Choices(described["labels"])
        case "Discrete":
            # Older releases of Gymnasium have only int64, and no such argument.
            dtype = {} if described["dtype"] == "int64" else {"dtype": described["dtype"]}
            return spaces.Discrete(described["n"], start=described["start"], **dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(described["n"], described["dtype"], start=described["start"])
        case _:
            return spaces.MultiBinary(described.get("n", described["shape"]))
