"""Exploration noise that keeps its direction for a while."""

import torch
from torch import Tensor, nn


class HeldNoise(nn.Module):
    """Normal noise that stays for k steps, with P(k) ∝ 1/k² up to `longest`.

    Its memory is the noise, and then the steps for which that is still to stay.
    """

    thresholds: Tensor

    def __init__(self, longest: int) -> None:
        super().__init__()
        chances = torch.arange(1.0, longest + 1) ** -2
        self.register_buffer("thresholds", chances.cumsum(dim=0)[:-1] / chances.sum(), persistent=False)

    def forward(self, memory: Tensor) -> Tensor:
        noise, left = memory[:, :-1], memory[:, -1:]
        further = (torch.rand_like(left) >= self.thresholds).float().sum(dim=-1, keepdim=True)
        fresh = torch.cat([torch.randn_like(noise), further], dim=-1)
        return torch.where(left > 0, torch.cat([noise, left - 1], dim=-1), fresh)
