"""The numbers behind a verdict."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_rl.experiments.assess.episodes import LoggedEpisodes
from lightning_rl.experiments.assess.members import resample
from lightning_rl.experiments.assess.support import Behavior, on_fringe
from lightning_rl.experiments.assess.values import FittedQ


@dataclass(frozen=True)
class Evidence:
    """Returns are sums of rewards, without a discount. A curve is the mean return so far, after each step."""

    logged_curve: np.ndarray  # [step], as it happened in the whole episodes
    refitted_curves: np.ndarray  # [member, step]: the log's own behaviour, as the fit predicts it
    policy_curves: np.ndarray  # [member, step]
    returns: np.ndarray  # [episode]
    predicted: np.ndarray  # [episode], by the members that never saw it; NaN where all did
    possible: tuple[float, float]  # the returns that the logged rewards could add up to
    logged_support: np.ndarray  # [row]: log density of the action, above that at which it counts as untried
    policy_support: np.ndarray  # [row]
    untried_on_path: float  # share of the policy's own steps, wherever it would go
    fringe_on_path: float
    variety: float  # of the logged actions in one state, from 0 (none) to about 1 (uniformly random)


class Study:
    """All that is learned from a log. It does not depend on the policy, so it serves for any number of them."""

    def __init__(self, log: LoggedEpisodes) -> None:
        self.log, counts = log, resample(len(log.starts))
        self.values, self.behavior, self.fringe = FittedQ(log, counts), Behavior(log, counts), on_fringe(log)
        curves, totals = self.values.evaluate(log.actions, log.rewards[:, None])
        self.refitted_curves = curves[..., 0]
        self.predicted = totals[..., 0].where(counts == 0, torch.nan).nanmean(dim=0)

    def evidence(self, actions: Tensor) -> Evidence:
        """On the policy that takes these actions, one for each row's state."""
        log, behavior = self.log, self.behavior
        support = behavior.log_density(actions) - behavior.threshold
        # With a reward of 1 for each step of some kind, the return is the number of those steps.
        kinds = [log.rewards, support < 0, self.fringe, torch.ones_like(log.rewards)]
        curves, _ = self.values.evaluate(actions, torch.stack(kinds, dim=1))
        shares = (curves[:, -1, 1:3] / curves[:, -1, 3:]).nan_to_num(1).median(dim=0).values.clamp(0, 1)
        by_step = (
            torch.zeros(log.horizon).double().index_add(0, log.time, log.rewards.double() * log.is_whole[log.episode])
        )
        return Evidence(
            logged_curve=(by_step.cumsum(0) / log.is_whole.sum()).numpy(),
            refitted_curves=self.refitted_curves.numpy(),
            policy_curves=curves[..., 0].numpy(),
            returns=log.returns.numpy(),
            predicted=self.predicted.numpy(),
            possible=(log.horizon * min(0, float(log.rewards.min())), log.horizon * max(0, float(log.rewards.max()))),
            logged_support=(behavior.logged - behavior.threshold).numpy(),
            policy_support=support.numpy(),
            untried_on_path=float(shares[0]),
            fringe_on_path=float(shares[1]),
            variety=behavior.variety(),
        )
