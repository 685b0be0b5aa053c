"""Gymnasium ids of the bundled envs. Entry points are strings, so nothing heavy is imported until one is made."""

from typing import Any

import gymnasium


def _control_task(domain: str, task: str) -> tuple[str, None, dict[str, Any]]:
    return "control.loading:make_task", None, {"domain_name": domain, "task_name": task}


def _control_pair(domain: str, first: str, second: str) -> tuple[str, None, dict[str, Any]]:
    return "control.loading:make_pair", None, {"domain_name": domain, "first": first, "second": second}


# name: (public path within lightning_rl.envs, time limit, keyword arguments)
_BUNDLED: dict[str, tuple[str, int | None, dict[str, Any]]] = {
    "BitFlipping-v0": ("bundled.bit_flipping:BitFlipping", None, {}),  # its limit depends on `bits`
    "FourRooms-v0": ("four_rooms:FourRooms", 1000, {}),
    "MultiNormEasy-v0": ("multi_norm:MultiNorm", 100, {"hard": False}),
    "MultiNormHard-v0": ("multi_norm:MultiNorm", 100, {"hard": True}),
    "HopperD4RL-v0": ("d4rl_physics:HopperD4RL", 1000, {}),
    "HalfCheetahD4RL-v0": ("d4rl_physics:HalfCheetahD4RL", 1000, {}),
    "Walker2dD4RL-v0": ("d4rl_physics:Walker2dD4RL", 1000, {}),
    "CheetahBackward-v0": _control_task("cheetah", "backward"),
    "FishDownleft-v0": _control_task("fish", "downleft"),
    "WalkerSquat-v0": _control_task("walker", "squat"),
    "WalkerBackward-v0": _control_task("walker", "backward"),
    "CartpoleTransfer-v0": _control_pair("cartpole", "balance", "balance_sparse"),
    "ReacherTransfer-v0": _control_pair("reacher", "easy", "hard"),
    "CheetahTransfer-v0": _control_pair("cheetah", "run", "backward"),
    "FishTransfer-v0": _control_pair("fish", "upright", "downleft"),
    "WalkerSquatTransfer-v0": _control_pair("walker", "squat", "stand"),
    "WalkerWalkTransfer-v0": _control_pair("walker", "walk", "backward"),
}


def register_envs() -> None:
    """Register the bundled envs under `lightning_rl/`. Calling it again changes nothing."""
    for name, (entry_point, time_limit, kwargs) in _BUNDLED.items():
        env_id = f"lightning_rl/{name}"
        if env_id not in gymnasium.registry:
            gymnasium.register(env_id, f"lightning_rl.envs.{entry_point}", max_episode_steps=time_limit, kwargs=kwargs)
