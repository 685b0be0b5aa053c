"""The path by which recorded datasets name the D4RL envs."""

from lightning_rl.envs.bundled.d4rl_physics import HalfCheetahD4RL, HopperD4RL, Walker2dD4RL

__all__ = ["HalfCheetahD4RL", "HopperD4RL", "Walker2dD4RL"]
