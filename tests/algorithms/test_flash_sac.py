"""FlashSAC and XQC."""

import math

import pytest
import torch

from lightning_rl import XQC, EnvData, FlashSAC, InputError
from lightning_rl.functional.distributional import onto_atoms
from lightning_rl.model.schedules import value_at
from lightning_rl.networks.distributions import HeldNoise
from lightning_rl.networks.reward_scalers import BoundedRewardScaler
from lightning_rl.networks.unit_layers import BatchNorm, Linear, RMSNorm, project, running_statistics
from tests.algorithms.parts import assert_near, box, built, changed, floats, steps_of, transitions, weights_of
from tests.helpers import fit, tiny

ATOMS = torch.linspace(-5, 5, 101)
both = pytest.mark.parametrize("kind", [FlashSAC, XQC])


@torch.no_grad()
def put_all_mass_on(critics, *values):
    critics.head.weight.zero_()
    critics.head.bias.copy_(-1e4 * (ATOMS - floats(*values).view(2, 1, 1)).abs())


def masses(distribution):
    return {round(float(atom), 1): float(mass) for atom, mass in zip(ATOMS, distribution, strict=True) if mass > 1e-4}


@pytest.mark.parametrize("critics", [(1, 3), (3, 1)])
def test_the_target_moves_the_lower_critics_distribution(critics):
    agent = built(FlashSAC, temperature=0.5)
    put_all_mass_on(agent.target_critics.network, *critics)
    batch = transitions(5, reward=floats(0.26, 0.26, 9, -9, 0), discount=floats(0.99, 0, 0.99, 0.99, 0.5))
    target = agent.target_distribution(batch, batch.action, floats(0, 0, 0, 0, -2))
    expected = [{1.2: 0.5, 1.3: 0.5}, {0.2: 0.4, 0.3: 0.6}, {5: 1}, {-5: 1}, {1: 1}]
    assert list(map(masses, target)) == [pytest.approx(each, abs=1e-4) for each in expected]


def test_projecting_onto_atoms_keeps_the_mass_and_the_mean():
    torch.manual_seed(0)
    probabilities, values = torch.randn(50, 101).softmax(dim=-1), torch.rand(50, 1) - 0.5 + 0.9 * ATOMS
    projected = onto_atoms(probabilities, values, 5)
    torch.testing.assert_close(projected.sum(dim=-1), torch.ones(50))
    torch.testing.assert_close(projected @ ATOMS, (probabilities * values).sum(dim=-1))


@both
def test_the_loss_is_the_cross_entropy_of_the_present_rows(kind):
    agent, batch = built(kind), transitions(reward=torch.full((8,), 0.26), discount=torch.zeros(8))
    put_all_mass_on(agent.critics, 0, 0)
    with torch.no_grad():
        agent.critics.head.bias.zero_()[1, 0, 53] = math.log(100)  # the second critic has half its mass on 0.3
    second = -0.6 * math.log(1 / 2) - 0.4 * math.log(1 / 200)
    assert_near(agent.critic_loss(batch), (math.log(101) + second) / 2, 1e-4)


@both
def test_weights_keep_their_norm(kind):
    agent = built(kind, lr=0.1)
    for _ in range(3):
        agent.optimize(transitions())
    layers = [*agent.actor.modules(), *agent.critics.modules()]
    norms = [layer.weight.norm(dim=-2) for layer in layers if isinstance(layer, Linear)]
    if kind is FlashSAC:
        norms += [each.gain.square().mean(dim=-1) for each in layers if isinstance(each, RMSNorm)]
        norms += [(each.scale**2 + each.shift**2).mean(dim=-1) for each in layers if isinstance(each, BatchNorm)]
    assert len(norms) == (24 if kind is FlashSAC else 6)
    for norm in norms:
        torch.testing.assert_close(norm, torch.ones_like(norm))
    before = weights_of(agent.critics)
    project(agent.critics)
    torch.testing.assert_close(agent.critics.state_dict(), before)


@both
def test_no_weight_has_a_gradient_that_is_only_rounding_error(kind):
    """Adam would make steps of it, and the self-check would then take a compiled update for a wrong one."""
    agent, batch = built(kind), transitions()
    (agent.critic_loss(batch) + agent.learning_outputs(batch).square().mean()).backward()
    weights = {**dict(agent.actor.named_parameters("actor")), **dict(agent.critics.named_parameters("critics"))}
    assert [name for name, weight in weights.items() if weight.grad.abs().max() < 1e-6] == []


def test_batch_norm_is_torchs_for_each_critic_apart():
    torch.manual_seed(0)
    norm, features = BatchNorm((2,), 3, 1e-3, projected=False), 2 + 3 * torch.randn(2, 500, 3)
    norm.passes.fill_(100)
    by_batch, by_running = norm(features, by_batch=True), norm(features, by_batch=False)
    for index, rows in enumerate(features):
        stock = torch.nn.BatchNorm1d(3, eps=1e-3, momentum=0.01)
        torch.testing.assert_close(by_batch[index], stock(rows))
        torch.testing.assert_close(by_running[index], stock.eval()(rows), rtol=1e-3, atol=1e-3)


def test_running_statistics_begin_as_a_plain_average():
    norm = BatchNorm((), 1, 1e-3, projected=False)
    for rows in (floats(999, 1001), floats(1007, 1013)):
        norm(rows[:, None], by_batch=True)
    assert (norm.mean.item(), norm.variance.item()) == (1005, 5)


@both
def test_the_target_uses_the_statistics_of_both_halves_and_no_running_ones(kind):
    agent, batch = built(kind), transitions()
    target = agent.target_distribution(batch, batch.action, torch.zeros(8))
    for statistic in running_statistics(agent):
        statistic.add_(3)
    assert torch.equal(agent.target_distribution(batch, batch.action, torch.zeros(8)), target)
    shifted = batch._replace(obs=batch.obs + 1)
    assert not torch.allclose(agent.target_distribution(shifted, batch.action, torch.zeros(8)), target)


@both
def test_the_gradient_reaches_the_second_half_through_the_statistics(kind):
    agent, batch = built(kind), transitions()
    batch.next_obs.requires_grad_()
    assert torch.autograd.grad(agent.critic_loss(batch), batch.next_obs)[0].abs().sum() > 0


@both
def test_each_step_moves_its_own_networks_and_statistics(kind):
    agent = built(kind)
    for step, parts in [
        (agent.train_actor, {"actor", "log_temperature"}),
        (agent.train_critics, {"critics", "target_critics"}),
    ]:
        before = weights_of(agent)
        step(transitions())
        assert changed(agent, before) == parts
    assert all(each.ne(0).any() and each.ne(1).any() for each in running_statistics(agent.critics))


@pytest.mark.parametrize(("kind", "critic_steps", "actor_steps"), [(FlashSAC, 30, 15), (XQC, 60, 20)])
def test_the_published_rhythm(kind, critic_steps, actor_steps):
    agent = fit(tiny(kind, updates=None), EnvData("Pendulum-v1", steps=40, eval_episodes=0))
    assert (steps_of(agent.critic_optimizer), steps_of(agent.actor_optimizer)) == (critic_steps, actor_steps)


@both
def test_an_action_does_not_depend_on_the_other_rows(kind):
    agent, obs = built(kind), torch.randn(5, 2)
    torch.testing.assert_close(agent.act(obs, explore=False)[:1], agent.act(obs[:1], explore=False))


@pytest.mark.parametrize(("kind", "wanted"), [(FlashSAC, -0.478181), (XQC, -0.5)])
def test_the_temperature_loss(kind, wanted):
    assert_near(built(kind, actions=box(3)).temperature_loss(torch.tensor(1.0)), 0.01 * (1 - 3 * wanted))


@pytest.mark.parametrize("returns", [floats(-1, 1, 3), floats(*[10] * 99, 11)])
def test_scaled_rewards_ignore_their_unit_and_returns_fit_the_atoms(returns):
    scaled = []
    for unit in (1, 1000):
        scaler = BoundedRewardScaler(5)
        for part in returns.flip(0).chunk(3):
            scaler.update(unit * part[:, None])
        scaled.append(scaler(unit * returns))
    torch.testing.assert_close(*scaled)
    torch.testing.assert_close(scaled[0], returns / max(returns.std(correction=0), returns.max() / 5))


def test_each_env_holds_its_noise_for_its_own_number_of_steps():
    torch.manual_seed(0)
    noise, memory = HeldNoise(16), torch.zeros(40_000, 2)
    values = torch.stack([(memory := noise(memory))[:, 0] for _ in range(17)])
    held = (values == values[0]).sum(dim=0).float()
    assert ((held == 1).float().mean(), held.mean(), held.max()) == pytest.approx((0.631, 2.134, 16), rel=0.015)


def test_exploration_uses_the_held_noise():
    agent, obs, memory = built(FlashSAC), torch.zeros(1, 2), floats(0.7, 3)[None]
    action, memory = agent.act_with_memory(obs, memory, torch.zeros(1), "explore")
    assert_near(action, [[math.tanh(0.7 * math.exp(-4))]])
    assert_near(memory, [[0.7, 2]])


def test_the_cosine_schedule():
    rates = [value_at({"start": 3, "end": 1, "shape": "cosine"}, steps, 60) for steps in (0, 20, 30, 60, 90)]
    assert rates == pytest.approx([3, 2.5, 2, 1, 1])


def test_unequal_blocks_are_refused():
    with pytest.raises(InputError, match="equal widths"):
        built(FlashSAC, hidden=[8, 4])
