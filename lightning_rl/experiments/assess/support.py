"""Where the log holds evidence: the actions that it tried in each state, and the states that it saw."""

import math

import torch
from torch import Tensor

from lightning_rl.experiments.assess.episodes import LoggedEpisodes
from lightning_rl.experiments.assess.members import MEMBERS, Members

WIDTHS = (48, 48)
UPDATES = 500
COMPONENTS = 4
NARROWEST = 0.01  # deviation of a component, with the logged range as [-1, 1]
RARE_CHOICE = 0.1  # of the chance that a uniform draw would give it
RARE_AMOUNT = 0.1  # of the density that 95% of logged actions exceed
FRINGE = 0.02
LANDMARKS = 2000


class Behavior:
    """A model of the logged action in each state: chances for choices, and a mixture of Gaussians for amounts."""

    def __init__(self, log: LoggedEpisodes, counts: Tensor) -> None:
        self.log, row_counts = log, counts[:, log.episode]
        outputs = sum(log.choices) or COMPONENTS * (1 + 2 * log.actions.shape[1])
        self.network = Members(log.states.shape[1], *WIDTHS, outputs)
        self.network.biases[-1].data.normal_(0, 0.3)  # components that start alike stay alike
        self.network.learn(
            lambda rows: -self._log_density(self.network(log.states[rows]), log.actions[rows]), row_counts, UPDATES
        )
        # A row is judged by the members that never saw its episode, where there are any.
        unseen = (row_counts == 0) + 1e-9
        self._votes = unseen / unseen.sum(dim=0)
        self.logged = self.log_density(log.actions)
        self.threshold = (
            math.log(RARE_CHOICE / math.prod(log.choices))
            if log.choices
            else math.log(RARE_AMOUNT) + float(self.logged.quantile(0.05))
        )

    def log_density(self, actions: Tensor) -> Tensor:
        """Of one action for each row's state."""
        each = [self._log_density(self.network(self.log.states, member), actions) for member in range(MEMBERS)]
        return (self._votes * torch.stack(each)).sum(dim=0)

    def variety(self) -> float:
        """How much the logged actions vary in one state: 0 if the state decides them, about 1 if they are random."""
        if self.log.choices:
            return float(-self.logged.mean()) / max(math.log(math.prod(self.log.choices)), 1e-9)
        # A uniform density is 1/2 in each dimension, and ours lack the Gaussian's factor of 1/√(2π).
        return math.exp(-float(self.logged.mean()) / self.log.actions.shape[1]) * math.sqrt(2 * math.pi) / 2

    def _log_density(self, outputs: Tensor, actions: Tensor) -> Tensor:
        if self.log.choices:
            logits = torch.cat([part.log_softmax(-1) for part in outputs.split(self.log.choices, dim=-1)], dim=-1)
            offsets = torch.tensor((0, *self.log.choices[:-1])).cumsum(0)
            return logits.gather(-1, actions + offsets).sum(dim=-1)
        # The components come first, since torch is slow to reduce over a short last dimension.
        outputs, size = outputs.movedim(-1, 0).contiguous().unflatten(0, (COMPONENTS, -1)), actions.shape[-1]
        logits, means, spreads = outputs.split([1, size, size], dim=1)
        spreads = NARROWEST + (spreads - 1).clamp(max=3).exp()
        densities = -((actions.movedim(-1, 0) - means) / spreads).square() / 2 - spreads.log()
        return (logits[:, 0].log_softmax(0) + densities.sum(dim=1)).logsumexp(0)


def on_fringe(log: LoggedEpisodes) -> Tensor:
    """Marks the few states that lie furthest from those of other episodes."""
    landmarks = torch.randperm(len(log.states))[:LANDMARKS]
    distances = []
    for rows in torch.arange(len(log.states)).split(LANDMARKS):
        between = torch.cdist(log.states[rows], log.states[landmarks])
        between[log.episode[rows, None] == log.episode[landmarks]] = torch.inf
        distances.append(between.topk(5, largest=False).values.mean(dim=1))
    distance = torch.cat(distances)
    return distance > distance.quantile(1 - FRINGE) + 0.01  # equal distances differ by their rounding
