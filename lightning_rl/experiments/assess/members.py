"""Several networks that learn side by side, each from its own resample of the episodes."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

MEMBERS = 10
BATCH = 128
CHECK_EVERY = 50
CHECKED_ROWS = 1024


def resample(episodes: int) -> Tensor:
    """How often each member draws each episode, with replacement: [member, episode]. About a third are never drawn."""
    return torch.stack([torch.randint(episodes, (episodes,)).bincount(minlength=episodes) for _ in range(MEMBERS)])


class Members(nn.Module):
    """MLPs with stacked weights, which map [member, row, input] to [member, row, output]."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise(widths):
            self.weights.append(torch.randn(MEMBERS, before, after) / before**0.5)
            self.biases.append(torch.randn(MEMBERS, 1, after) / 2)
        nn.init.zeros_(self.weights[-1])
        nn.init.zeros_(self.biases[-1])

    def features(self, inputs: Tensor, member: int | slice = slice(None)) -> Tensor:
        """The last hidden layer."""
        for weight, bias in list(zip(self.weights, self.biases, strict=True))[:-1]:
            inputs = nn.functional.silu(inputs @ weight[member] + bias[member])
        return inputs

    def forward(self, inputs: Tensor, member: int | slice = slice(None)) -> Tensor:
        outputs: Tensor = self.features(inputs, member) @ self.weights[-1][member] + self.biases[-1][member]
        return outputs

    def learn(self, loss: Callable[[Tensor], Tensor], counts: Tensor, updates: int) -> None:
        """`loss` maps row numbers to losses, both [member, batch]. `counts` is how often a member has each row.

        Each member keeps the weights that did best on the rows that it lacks, so that it does not learn noise.
        """
        batches = counts.float().multinomial(updates * BATCH, replacement=True).split(BATCH, dim=1)
        unseen = ((counts == 0) + 1e-9).multinomial(CHECKED_ROWS, replacement=True)
        optimizer = torch.optim.Adam(self.parameters(), lr=1e-2, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
        best, least = [each.detach().clone() for each in self.parameters()], torch.full((MEMBERS,), torch.inf)
        for update, batch in enumerate(batches, 1):
            optimizer.zero_grad()
            loss(batch).mean(dim=1).sum().backward()
            optimizer.step()
            schedule.step()
            if update % CHECK_EVERY == 0:
                with torch.no_grad():
                    losses = loss(unseen).mean(dim=1)
                    for kept, present in zip(best, self.parameters(), strict=True):
                        kept[losses < least] = present[losses < least]
                    least = least.fmin(losses)
        self.load_state_dict(dict(zip(self.state_dict(), best, strict=True)))
        self.requires_grad_(False)
