"""Agents without a Trainer, and stand-ins for their networks whose outputs are known."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

from lightning_rl import Rollout, Transitions
from tests.helpers import tiny


def box(size):
    return Box(-1, 1, (size,), np.float32)


def built(kind, observations=None, actions=None, **settings):
    torch.manual_seed(0)
    agent = tiny(kind, **{"normalize_obs": False} | settings)
    agent.build_for(box(2) if observations is None else observations, box(1) if actions is None else actions)
    return agent


def floats(*values):
    return torch.tensor(values, dtype=torch.float32)


def assert_near(actual, expected, tolerance=1e-5):
    assert np.shape(actual.tolist()) == np.shape(expected)
    assert np.array(actual.tolist()) == pytest.approx(np.array(expected), abs=tolerance)


def transitions(rows=8, states=2, actions=1, **columns):
    """Random, apart from the given columns."""
    drawn = Transitions(
        obs=torch.randn(rows, states),
        action=2 * torch.rand(rows, actions) - 1,
        reward=torch.randn(rows),
        discount=torch.full((rows,), 0.99),
        next_obs=torch.randn(rows, states),
    )
    return drawn._replace(**columns)


@torch.no_grad()
def rollout_of(agent, steps=12, envs=2, states=2):
    """The agent acts on random states. One episode is truncated at step 3, and one terminates at step 6."""
    obs, end = torch.randn(steps, envs, states), torch.zeros(steps, envs, dtype=torch.bool)
    end[3, 0] = end[6, 1] = True
    discount = torch.full((steps, envs), agent.gamma)
    discount[6, 1] = 0
    next_obs = torch.where(end[..., None], torch.randn_like(obs), obs.roll(-1, dims=0))
    memory, acted = torch.zeros(envs, agent.memory_size), []
    for time in range(steps):
        action, next_memory = agent.act_with_memory(obs[time], memory, torch.zeros(envs), "explore")
        acted.append((action, memory, next_memory))
        memory = next_memory * ~end[time, :, None]
    action, memory, next_memory = map(torch.stack, zip(*acted, strict=True))
    return Rollout(obs, action, torch.randn(steps, envs), discount, next_obs, end, memory, next_memory)


@torch.no_grad()
def fix_output(network, *values):
    """Make the last linear layer return these values, whatever its input. Returns that layer."""
    last = [layer for layer in network.modules() if isinstance(layer, nn.Linear)][-1]
    last.weight.zero_()
    last.bias.copy_(floats(*values))
    return last


@torch.no_grad()
def fix_critics(critics, *values):
    critics.weights[-1].zero_()
    critics.biases[-1].copy_(floats(*values).view(-1, 1, 1))


@torch.no_grad()
def linear_critics(critics, *rows):
    """For `hidden=[]`: each critic's weights on [obs, action], then its bias."""
    critics.weights[0].copy_(floats(*rows)[:, :-1, None])
    critics.biases[0].copy_(floats(*rows)[:, -1:, None])


def weights_of(module):
    return {name: value.clone() for name, value in module.state_dict().items()}


def changed(module, before, depth=1):
    """The parts, to this depth of their names, whose weights are no longer bit-identical."""
    now = module.state_dict()
    return {".".join(name.split(".")[:depth]) for name in before if not torch.equal(before[name], now[name])}


def steps_of(optimizer):
    return int(optimizer.state[optimizer.parameters[0]]["step"])


def logged(agent):
    agent.metrics.finish_cycle(0)
    return agent.metrics.take()


def measured(agent, batch, **flags):
    """What an update would log, with no optimiser's step between its losses."""
    names, values = agent.updater.measure(batch, flags, learn=False)
    return dict(zip(names, values.tolist(), strict=True))
