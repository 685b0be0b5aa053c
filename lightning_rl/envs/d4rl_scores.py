"""The public path of D4RL's normalised score."""

from lightning_rl.envs.bundled.d4rl_scores import normalized_score

__all__ = ["normalized_score"]
