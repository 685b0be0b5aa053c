"""The numbers behind a verdict.

Fitted Q evaluation: Q_k(s, a) is fitted to r + discount · Q_{k-1}(s', π(s')), once for each step of the horizon.

Q is linear in features that a network first learns from the log. Each fit is therefore exact, and costs next to
nothing. Steps of gradient descent would need thousands of updates to look a hundred steps ahead.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from lightning_rl.experiments.assess.episodes import LoggedEpisodes, standardized
from lightning_rl.experiments.assess.members import Members, resample
from lightning_rl.experiments.assess.support import Behavior, on_fringe

WIDTHS = (64, 128)
UPDATES = 1000
PROBES = 16
LOOKAHEADS = (5, 25)
PENALTIES = torch.logspace(-6, 1, 8, dtype=torch.float64)  # as shares of the features' mean variance


class FittedQ:
    """`counts` is each member's resample, [member, episode]."""

    def __init__(self, log: LoggedEpisodes, counts: Tensor) -> None:
        self.log, self.counts = log, counts
        inputs, (targets, weights) = log.inputs(log.actions), _consequences(log)
        self.network = Members(inputs.shape[1], *WIDTHS, targets.shape[1])
        self.network.learn(
            lambda rows: (weights[rows] * (self.network(inputs[rows]) - targets[rows]).square()).sum(dim=-1),
            counts[:, log.episode],
            UPDATES,
        )

    def evaluate(self, actions: Tensor, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """What is earned by taking `actions`, one for each row's state, for several kinds of reward: [row, kind].

        Returns the mean over each member's resample after each step, [member, step, kind], and each episode's own
        total as far as it was logged, [member, episode, kind].
        """
        log, rewards, curves, totals = self.log, rewards.double(), [], []
        inputs = log.inputs(log.actions), log.inputs(actions)
        for member, counts in enumerate(self.counts.double()):
            logged, chosen = (pad(self.network.features(each, member).double(), (1, 0), value=1) for each in inputs)
            row_counts, rows = counts[log.episode], log.is_informative
            gains = [regress(logged, rewards, row_counts)]  # each is Q_k − Q_{k-1}
            if log.horizon > 1:
                ahead = log.discounts[rows, None] * chosen[log.following[rows]]
                backup = regress(logged[rows], ahead, row_counts[rows])
                for _ in range(log.horizon - 1):
                    gains.append(backup @ gains[-1])
            by_step, starts = torch.stack(gains), chosen[log.starts]
            curves.append(torch.einsum("f,sfk->sk", counts @ starts / counts.sum(), by_step).cumsum(0))
            totals.append(torch.einsum("ef,efk->ek", starts, by_step.cumsum(0)[log.spans - 1]))
        return torch.stack(curves), torch.stack(totals)


def regress(features: Tensor, targets: Tensor, counts: Tensor) -> Tensor:
    """Ridge regression on the rows that were drawn, with the penalty that best predicts the others.

    The first feature is the constant, which is not penalised.
    """
    drawn, others = counts > 0, features[counts == 0]
    weighted = (features[drawn] * counts[drawn, None] / counts.sum()).T
    gram, moments = weighted @ features[drawn], weighted @ targets[drawn]
    variance = (gram.diagonal() - gram[0].square()).mean().clamp(min=1e-6)
    ridge = pad(variance.expand(len(gram) - 1), (1, 0)).diag()
    candidates = torch.linalg.solve_ex(gram + PENALTIES[:, None, None] * ridge, moments[None]).result
    errors = candidates * (others.T @ others @ candidates - 2 * others.T @ targets[counts == 0])
    best: Tensor = candidates[errors.sum(dim=(1, 2)).argmin()]
    return best


def _consequences(log: LoggedEpisodes) -> tuple[Tensor, Tensor]:
    """What features must predict for any Q to be nearly linear in them, and each entry's weight in the loss."""
    groups = [(log.rewards[:, None], torch.full((len(log.rewards),), 2.0))]
    if log.horizon > 1:
        successors, width = log.states[log.following], log.states.shape[1]
        directions = torch.linalg.qr(torch.randn(width, min(width, PROBES))).Q
        waves = (successors @ torch.randn(width, PROBES) / width**0.5 + 7 * torch.rand(PROBES)).cos()
        sums, rows = pad(log.rewards.double().cumsum(0), (1, 0)), torch.arange(len(log.rewards))
        stops = (log.starts + log.lengths)[log.episode]
        later = [(sums[stop := stops.minimum(rows + steps)] - sums[rows]) / (stop - rows) for steps in LOOKAHEADS]
        goes_on = log.following > rows
        groups += [
            (log.discounts[:, None], log.is_informative),
            ((successors - log.states) @ directions, goes_on),
            (waves, goes_on),
            (torch.stack(later, dim=1), goes_on),
        ]
    targets = [standardized(values) for values, _ in groups]
    weights = [weight[:, None].expand_as(values) / values.shape[1] for values, weight in groups]
    return torch.cat(targets, dim=1), torch.cat(weights, dim=1)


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
