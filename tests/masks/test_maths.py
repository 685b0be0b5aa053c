"""What a mask does to probabilities, targets and choices."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from lightning_rl import CQL, DAC, DQN, NPG, PPO, EnvData
from lightning_rl.data.batches import Transitions
from lightning_rl.networks.distributions import ActionHead
from lightning_rl.spaces.kinds import Masked
from tests.helpers import curves, fit, tiny
from tests.masks.envs import Gated

MASK = torch.tensor([[True, False, True]])


def test_probabilities_entropy_and_gradient():
    logits = torch.tensor([[1.0, 2, 3]], requires_grad=True)
    policy = ActionHead((), (3,))(logits, MASK)
    assert policy.log_probs.exp()[0].tolist() == pytest.approx([0.1192, 0, 0.8808], abs=1e-4)
    assert policy.entropy().item() == pytest.approx(0.3653, abs=1e-4)
    assert policy.kl(ActionHead((), (3,))(logits * 0, MASK)).item() == pytest.approx(math.log(2) - 0.3653, abs=1e-4)
    [gradient] = torch.autograd.grad(policy.log_prob(torch.tensor([0])), logits)
    assert gradient[0].tolist() == pytest.approx([0.8808, 0, -0.8808], abs=1e-4)


def test_each_choice_has_its_own_stretch_of_the_mask():
    policy = ActionHead((2,), (2, 3))(torch.zeros(1, 5), torch.tensor([[1, 0, 0, 1, 1]]).bool())
    assert policy.entropy().item() == pytest.approx(math.log(2))


def test_a_mixed_action_adds_the_log_probabilities_of_its_parts():
    policy = ActionHead((3,), (3,), log_std=-1.0)(torch.tensor([[1.0, 2, 3, 0.5, -0.5]]), MASK)
    normal = torch.distributions.Normal(torch.tensor([0.5, -0.5]), math.exp(-1))
    expected = math.log(0.1192) + normal.log_prob(torch.tensor([0.1, 0.2])).sum().item()
    assert policy.log_prob(torch.tensor([[0, 0.1, 0.2]])).item() == pytest.approx(expected, abs=1e-3)
    assert policy.entropy().item() == pytest.approx(0.3653 + normal.entropy().sum().item(), abs=1e-3)
    assert policy.mode().tolist() == [[2, 0.5, -0.5]]


@pytest.mark.parametrize(("kind", "tag"), [(PPO, "ppo/approximate_kl"), (DAC, "dac/low_kl"), (NPG, "npg/entropy")])
def test_the_update_sees_the_mask_that_acting_saw(kind, tag, tmp_path):
    fit(tiny(kind, lr=0.0), EnvData(Gated, steps=20, action_masks=True, eval_episodes=0), tmp_path)
    most = math.log(2) if kind is NPG else 1e-9  # at most two actions are allowed
    assert all(value < most for _, value in curves(tmp_path)[tag])


def with_values(kind, values, **settings):
    class Fixed(kind):
        def make_q_network(self):
            network = nn.Linear(4, 3)
            network.weight.data[:], network.bias.data[:] = 0, torch.tensor(values)
            return network

    agent = Fixed(**settings)
    agent.build_for(Masked(spaces.Box(0, 1, (1,)), 3), spaces.Discrete(3))
    return agent


@pytest.mark.parametrize("double_q", [False, True])
def test_the_target_takes_the_best_allowed_action(double_q):
    agent, one = with_values(DQN, [1, 9, 3], double_q=double_q), torch.ones(1)
    batch = Transitions(torch.ones(1, 4), one.long(), one, 0.9 * one, torch.tensor([[0.0, 1, 0, 1]]))
    assert agent.td_target(batch).item() == pytest.approx(3.7)


def test_cql_lowers_only_allowed_actions():
    agent, obs = with_values(CQL, [1, 9, 3]), torch.tensor([[0.0, 1, 0, 1]])
    batch = Transitions(obs, torch.tensor([0]), None, None, None)
    assert agent.penalty(batch, agent.q(obs)).item() == pytest.approx(-math.log(0.1192), abs=1e-3)


def test_negative_values_do_not_favour_a_forbidden_action():
    agent, obs, mask = with_values(DQN, [-5, -1, -3], epsilon=1.0), np.zeros((300, 1)), np.tile([1, 0, 1], (300, 1))
    assert set(agent.policy()(obs, action_mask=mask)) == {2}
    assert set(agent.policy(explore=True, seed=0)(obs, action_mask=mask)) == {0, 2}
    assert agent.policy().inspect([0], action_mask=[1, 0, 1])["q_values"].tolist() == [-5, -math.inf, -3]


def test_many_actions_of_which_few_are_allowed():
    torch.manual_seed(0)
    logits, allowed = (30 * torch.randn(64, 1400)).requires_grad_(), torch.rand(64, 1400).argsort() < 3
    policy = ActionHead((), (1400,))(logits, allowed)
    action = policy.sample()
    assert allowed[torch.arange(64), action].all()
    [gradient] = torch.autograd.grad((policy.log_prob(action) + policy.entropy()).sum(), logits)
    assert gradient.isfinite().all()
    assert not gradient[~allowed].any()
