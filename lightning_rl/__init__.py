"""Reinforcement learning as PyTorch Lightning modules."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning_rl.envs.bundled.registration import register_envs
from lightning_rl.utils.errors import InputError, LightningRLError, RunError

if TYPE_CHECKING:
    from lightning_rl.experiments.compare.comparison import compare as compare
    from lightning_rl.exports import *  # noqa: F403

__version__ = "0.1.0"

ALGORITHMS = (
    *("DQN", "DDPG", "TD3", "SAC", "SGEE", "ALH", "ALHDDPG"),
    *("FlashSAC", "XQC", "TD7", "BTR", "DAgger"),
    *("PPO", "MAPPO", "TRPO", "NPG", "PQN", "OptionCritic", "DAC"),
    *("BC", "TD3BC", "ReBRAC", "IQL", "TSRL", "ALHBC", "CQL", "TDM", "VAE"),
)
_NEED_TORCH = (
    *ALGORITHMS,
    *("Agent", "OffPolicyAgent", "OnPolicyAgent", "OfflineAgent"),
    *("EnvData", "MultiAgentData", "OfflineData", "Policy", "Rollout", "Transitions", "load"),
)
__all__ = ["InputError", "LightningRLError", "RunError", "compare"]
__all__ += _NEED_TORCH

# Git on Windows checks the links to ../callbacks and ../configs out as text files.
if Path(__file__).with_name("callbacks").is_file():
    __path__.append(str(Path(__file__).parent.parent))  # noqa: F405

register_envs()


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `--help`, `configs` and `report` do not need to spend.
    if name in _NEED_TORCH:
        return getattr(importlib.import_module("lightning_rl.exports"), name)
    if name == "compare":  # apart from the others, because it also needs matplotlib
        return importlib.import_module("lightning_rl.experiments.compare.comparison").compare
    raise AttributeError(f"module 'lightning_rl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
