"""Statistics that came with trained weights stay as they are, except where the data has left them far behind."""

import torch
from torch import Tensor

from lightning_rl.networks.normalizers import RewardScaler, RunningMoments

FAR = 10  # times the size that the statistics expect


def renew_features(normalizer: RunningMoments, mean: Tensor, variance: Tensor) -> None:
    """Standardise by these moments each feature that often lies far out, as one does that a log held fixed."""
    count, known_mean, squares = normalizer.moments
    mean, variance = mean.to(known_mean), variance.to(known_mean)
    is_far = (mean - known_mean).abs() + 2 * variance.sqrt() > FAR * (squares / count + 1e-8).sqrt()
    for kept, new in (
        (known_mean, mean),
        (squares, count * variance),
        (normalizer.center, mean),
        (normalizer.scale, (variance + 1e-8).rsqrt()),
    ):
        kept.copy_(torch.where(is_far.to(kept.device), new.to(kept.dtype).to(kept.device), kept))


def renew_reward_scale(scaler: RewardScaler, mean_square: Tensor) -> None:
    scale = mean_square.rsqrt()
    scaler.scale.copy_(torch.where(scaler.scale > FAR * scale, scale, scaler.scale))
