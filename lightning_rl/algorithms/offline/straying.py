"""Noticing a policy that acts as the log never did. Losses do not show it, and without an env nothing else does."""

import warnings

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from lightning_rl.core.model import Model
from lightning_rl.data.streams.dataset import DatasetStream

FEWEST_ROWS, MOST_ROWS, MOST_BYTES = 30, 2048, 2**27
NEIGHBOURS = 5
# A policy strays if its distance from the logged actions passes all three of these.
SCATTERS = 2.5  # always choosing a bound of uniformly random actions makes 2
DEVIATIONS = 0.4  # always choosing the mean action makes 1
SMALLEST = 0.02  # with the action range as [-1, 1]


def root_mean_square(errors: Tensor) -> Tensor:
    return errors.square().mean(dim=0).sqrt()


def scatter_of(obs: Tensor, actions: Tensor) -> Tensor:
    """How much each action varies in like states: the error of the nearest rows, or of a linear fit if that is less."""
    nearest = torch.cdist(obs, obs).fill_diagonal_(torch.inf).topk(NEIGHBOURS, largest=False).indices
    scatter = root_mean_square(actions - actions[nearest].mean(dim=1))
    if len(obs) < 10 * obs.shape[1]:  # a linear fit would memorise them
        return scatter
    inputs = torch.cat([obs, torch.ones(len(obs), 1)], dim=1)
    return scatter.minimum(root_mean_square(actions - inputs @ (torch.linalg.pinv(inputs) @ actions)))


def as_numbers(actions: Tensor, choices: tuple[int, ...]) -> Tensor:
    actions = actions.reshape(len(actions), -1)
    if not choices:
        return actions.float()
    return torch.cat([one_hot(actions[:, part], count) for part, count in enumerate(choices)], dim=1).float()


@torch.no_grad()
def warn_of_straying(model: Model, stream: DatasetStream) -> None:
    """Compare the policy with rows drawn as for training. It leaves the run's random generators alone."""
    count = min(MOST_ROWS, MOST_BYTES // model.row_bytes)
    rows = stream.rows.gather(np.unique(stream.sampler.choose(stream.rows, count, np.random.default_rng(0))))
    if rows.count < FEWEST_ROWS:
        return
    policy, choices = model.policy(seed=0), model.actions.choices
    policy.memory = np.zeros((rows.count, model.memory_size), np.float32)
    chosen, _ = policy.step(rows.vector.numpy(), rows.pixels.numpy(), np.zeros(rows.count, np.float32))
    logged = as_numbers(rows.action, choices)
    distance = root_mean_square(as_numbers(torch.as_tensor(chosen), choices) - logged)
    obs = torch.cat([rows.vector, rows.pixels], dim=1).float()
    scatter = scatter_of((obs - obs.mean(dim=0)) / obs.std(dim=0).clamp(min=1e-8), logged)
    deviation = logged.std(dim=0)
    if choices:  # a rare choice that the policy never makes is no fault
        distance, scatter, deviation = (each.norm()[None] for each in (distance, scatter, deviation))
    excess = distance / torch.maximum(SCATTERS * scatter, DEVIATIONS * deviation).clamp(min=SMALLEST)
    worst = int(excess.argmax())
    if excess[worst] <= 1:
        return
    if choices:
        finding = f"it makes another choice than the logged one in {distance[0] ** 2 / 2 / len(choices):.0%} of cases"
    else:
        unit = model.actions.radius[worst].item()
        finding = (
            f"action {worst} (counting from 0) is typically {unit * distance[worst]:.3g} from the logged one, "
            f"which varies by only {unit * scatter[worst]:.2g} in like states"
        )
    warnings.warn(
        f"The final policy is far from the log: {finding}. The log cannot show that such actions are good. "
        "Train for longer if the run was short. Otherwise give cloning more weight, or use BC or IQL.",
        stacklevel=2,
    )
