import math

import pytest
import torch
from gymnasium.spaces import Discrete
from torch import nn

from lightning_rl import BC, BTR, EnvData, InputError
from lightning_rl.functional.distributional import quantile_huber, quantiles_around_mean
from lightning_rl.networks.quantiles import NoisyLinear
from lightning_rl.spaces.layout import Layout
from tests.algorithms.parts import assert_near, box, built, floats, measured, transitions
from tests.helpers import fit, tiny
from tests.test_learning import miss
from tests.toy_envs import Sampled


@torch.no_grad()
def with_quantiles(*values, **settings):
    """Every quantile of each action has its value, in both networks."""
    agent = built(BTR, actions=Discrete(len(values)), **settings)
    for stream, bias in ((agent.q.value, floats(*values).mean()), (agent.q.advantages, floats(*values))):
        for parameter in stream.parameters():
            parameter.zero_()
        stream.layers[-1].bias.copy_(bias)
    agent.target_q.follow()
    return agent


def two_rows(*actions):
    return transitions(2, action=torch.tensor(actions), reward=floats(1, 1), discount=floats(0.99, 0))


def target_of(agent, batch):
    return agent.quantile_target(batch, agent.q.quantiles(batch.obs, agent.draw_fractions(batch)))


def test_the_target_keeps_its_bonus_after_a_termination():
    assert_near(target_of(with_quantiles(2, 2), two_rows(0, 1)), [[2.98187, 0.98129]] * 8)


def test_the_bonus_is_clipped_and_comes_from_the_online_network():
    agent = with_quantiles(0, 5)
    agent.target_q = with_quantiles(3, 0).target_q
    assert_near(target_of(agent, two_rows(0, 1)), [[1 - 0.9 + 0.99 * 3, 1]] * 8)


def test_forbidden_actions_have_no_part_in_the_target():
    agent = with_quantiles(2, 100, 2)
    agent.observations.layout, allowed = Layout(mask=3), floats([1, 0, 1], [1, 0, 1])
    agent.q.trunk = agent.target_q.network.trunk = nn.Linear(3, 8)
    batch = two_rows(0, 2)._replace(obs=allowed, next_obs=allowed)
    assert_near(target_of(agent, batch), [[2.98187, 0.98129]] * 8)


def test_the_quantile_loss():
    assert_near(quantile_huber(floats([[2, -2, 0.5]]), floats([0.25] * 3)), (0.375, 1.125, 0.03125))
    errors = floats([[2], [-2]], [[4], [0]])  # summed over fractions, and averaged over targets
    assert_near(quantile_huber(errors, floats([0.25], [0.5])), [0.75 + 0.875])


def test_only_the_squared_error_moves_the_mean_of_the_quantiles():
    errors = floats([[100], [-20]], [[4], [0]]).requires_grad_()
    quantiles_around_mean(errors, floats([0.25], [0.5])).sum().backward()
    of_huber = floats([[0.125], [-0.375]], [[0.25], [0]])  # their mean is 0
    assert_near(errors.grad, (of_huber + 21 / 4).tolist())


def test_the_papers_loss_and_the_priorities():
    agent, seen = with_quantiles(2, 2, quantiles=2, use_huber=True), []
    agent.draw_fractions = lambda batch: floats([0.25, 0.25], [0.5, 0.5])
    agent.prioritized_mean = lambda batch, losses, errors: seen.append(errors) or losses.mean()
    loss = (0.75 * 0.98187**2 / 2 + 1.25 * (1.01871 - 0.5)) / 2
    assert measured(agent, two_rows(0, 1)) == pytest.approx({"loss/q": loss, "dqn/q": 2}, abs=1e-4)
    assert_near(seen[0], (2 * 0.98187, 2 * 1.01871), 1e-4)


def test_noise_is_factorised_and_only_for_exploring():
    torch.manual_seed(0)
    layer, inputs = NoisyLinear(4, 3), torch.cat([torch.zeros(1, 4), torch.eye(4)])
    noise = torch.stack([layer(inputs, True) - layer(inputs, False) for _ in range(2000)]).detach()
    on_weights = noise[:, 1:] - noise[:, :1]
    assert torch.linalg.matrix_rank(on_weights, atol=1e-5).unique().tolist() == [1]
    assert float(on_weights.std()) == pytest.approx(0.25 * math.sqrt(2 / math.pi), rel=0.05)

    agent, obs = built(BTR, actions=Discrete(3), epsilon=0.0), torch.zeros(1, 2)
    assert [len({int(agent.act(obs, explore=each)) for _ in range(30)}) > 1 for each in (False, True)] == [False, True]


def test_it_refuses_to_start_from_an_offline_run():
    built(BC, actions=Discrete(3)).save("cloned.ckpt")
    with pytest.raises(InputError, match=r"BTR cannot start from this BC.*with DQN"):
        tiny(BTR, normalize_obs=False).init_from("cloned.ckpt").prepare(EnvData(lambda: Sampled(box(2), Discrete(3))))


def test_it_learns():
    data = EnvData("Target-v0", steps=400, env_kwargs={"discrete": True}, eval_episodes=0)
    agent = BTR(trunk=[16], hidden=[16], gamma=0.5, lr=0.01, batch_size=32, warmup_steps=200, updates=25)
    assert miss(fit(agent, data), discrete=True) < 0.1
