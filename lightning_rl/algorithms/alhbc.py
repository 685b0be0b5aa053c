"""ALH+BC (Nguyen and Lauw, 2024)."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from lightning_rl.algorithms.alh import WithHypothesis
from lightning_rl.algorithms.td3bc import TD3BC


class ALHBC(WithHypothesis, TD3BC):
    """TD3+BC, conditioned on a learned summary of recent transitions."""

    dropped_settings = ("acting_rule",)  # nothing is collected
    former_defaults: ClassVar[dict[str, Any]] = {"acting_hypotheses": False}

    acting_hypotheses: bool = True
    """Also train with the kinds of h that the policy acts with: the prior, and the code of a single step."""

    def local_hypotheses(self, codes: Tensor) -> Tensor:
        local = super().local_hypotheses(codes)
        if not self.acting_hypotheses:
            return local
        kind = torch.arange(len(codes), device=codes.device)[:, None] % 3
        # Another row's code, since a row's own would give its action away.
        return torch.where(kind == 0, local, torch.where(kind == 1, self.prior, codes.roll(1, dims=0)))
