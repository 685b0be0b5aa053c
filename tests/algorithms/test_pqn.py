import pytest
import torch
from gymnasium.spaces import Discrete
from torch import nn

from lightning_rl import PQN, EnvData, Rollout
from lightning_rl.algorithms.pqn import Samples
from lightning_rl.functional.returns import bootstrapped_returns
from lightning_rl.model.optimizers import RAdam
from tests.algorithms.parts import assert_near, built, fix_output, floats, measured, rollout_of
from tests.helpers import fit, tiny
from tests.test_learning import miss


def test_returns_worked_by_hand():
    agent = built(PQN, actions=Discrete(2), gae_lambda=0.5)
    agent.q = nn.Identity()
    states = floats([9, 7], [2, 1], [-1, 4])[:, None]  # so v = (2, 4)
    ones, memory = torch.ones(2, 1), torch.zeros(2, 1, 0)
    rollout = Rollout(states[:2], ones.long(), ones, ones / 2, states[1:], ones < 0, memory, memory)
    assert_near(agent.lambda_returns(rollout), [[2.25], [3]])


def test_lambda_goes_from_one_step_to_whole_returns():
    agent = built(PQN, actions=Discrete(3), gae_lambda=0.0)
    rollout = rollout_of(agent)
    ahead = agent.q(rollout.next_obs).amax(dim=-1).detach()
    torch.testing.assert_close(agent.lambda_returns(rollout), rollout.reward + rollout.discount * ahead)
    agent.gae_lambda = 1.0
    whole = bootstrapped_returns(rollout.reward, rollout.discount, rollout.end, ahead)
    torch.testing.assert_close(agent.lambda_returns(rollout), whole)


def test_the_loss_is_half_the_squared_error_and_acting_is_epsilon_greedy():
    agent, obs = built(PQN, actions=Discrete(3), epsilon=0.3), torch.zeros(20_000, 2)
    fix_output(agent.q, 1, 3, 2)
    batch = Samples(obs[:2], torch.tensor([0, 2]), floats(4, 1))
    assert measured(agent, batch) == pytest.approx({"loss/q": (4.5 + 0.5) / 2, "pqn/q": 1.5})
    assert_near(agent.act(obs, explore=True).bincount() / len(obs), (0.1, 0.8, 0.1), 0.01)


def test_the_values_that_acting_keeps_are_those_of_a_second_pass():
    variant = type("Variant", (PQN,), {})
    data = (EnvData("CartPole-v1", steps=120, num_envs=3, eval_episodes=0) for _ in range(2))
    ours, theirs = (fit(tiny(kind, lr=0.01), next(data)) for kind in (PQN, variant))
    assert [list(each.run.stream.collector.noted) for each in (ours, theirs)] == [["value"], []]
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("betas", [(0.9, 0.999), (0.0, 0.9)])
def test_radam_steps_as_torchs_does(betas):
    torch.manual_seed(0)
    ours, theirs = (nn.Parameter(torch.zeros(5)) for _ in range(2))
    own, stock = RAdam([{"params": [ours]}], lr=0.1, betas=betas), torch.optim.RAdam([theirs], lr=0.1, betas=betas)
    own.prepare({})
    for _ in range(30):  # the first five are not rectified
        theirs.grad = torch.randn(5)
        own.descend({ours: theirs.grad})
        stock.step()
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


def test_it_learns():
    data = EnvData("Target-v0", steps=2048, num_envs=8, env_kwargs={"discrete": True}, eval_episodes=0)
    assert miss(fit(PQN(gamma=0.5, lr=3e-3, batch_size=32, epsilon=0.5), data), discrete=True) < 0.1
