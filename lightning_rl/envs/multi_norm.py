"""The public path of MultiNorm. Recorded datasets name it too."""

from lightning_rl.envs.bundled.multi_norm import MultiNorm, reward

__all__ = ["MultiNorm", "reward"]
