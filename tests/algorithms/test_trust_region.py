import math

import pytest
import torch
from gymnasium.spaces import Discrete
from torch import nn

from lightning_rl import NPG, TRPO, EnvData
from lightning_rl.functional.trust_region import conjugate_gradient, flatten, hessian_product, natural_step
from lightning_rl.networks.distributions import Categorical, Gaussian
from tests.algorithms.parts import assert_near, built, changed, floats, logged, rollout_of, steps_of, weights_of
from tests.helpers import curves, fit, tiny


def matrix_of(product, size):
    return torch.stack([product(column) for column in torch.eye(size)])


def test_the_product_equals_the_explicit_hessian():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 3)).double()
    obs, named = torch.randn(5, 2, dtype=torch.float64), dict(network.named_parameters())
    old, start = Categorical(network(obs).detach()), flatten(named.values()).detach()

    def divergence(vector):
        parts = vector.split([each.numel() for each in named.values()])
        weights = {name: part.view_as(each) for (name, each), part in zip(named.items(), parts, strict=True)}
        return old.kl(Categorical(torch.func.functional_call(network, weights, obs))).mean()

    product, vector = hessian_product(old.kl(Categorical(network(obs))).mean(), [*named.values()]), start.cos()
    expected = torch.autograd.functional.hessian(divergence, start) @ vector
    torch.testing.assert_close(product(vector), expected, atol=1e-8, rtol=0)


def test_the_hessian_for_logits():
    logits = floats(0.2, 0.3, 0.5).log().requires_grad_()
    product = hessian_product(Categorical(logits.detach()).kl(Categorical(logits)), [logits])
    assert_near(matrix_of(product, 3), [[0.16, -0.06, -0.1], [-0.06, 0.21, -0.15], [-0.1, -0.15, 0.25]])


def test_the_hessian_and_the_step_for_a_gaussian():
    mean, log_std = floats(3).requires_grad_(), floats(math.log(2)).requires_grad_()
    product = hessian_product(Gaussian(mean.detach(), log_std.detach()).kl(Gaussian(mean, log_std)), [mean, log_std])
    assert_near(matrix_of(product, 2), [[0.25, 0], [0, 2]])
    assert_near(conjugate_gradient(product, floats(1, 1), 10), (4, 0.5))
    assert_near(natural_step(product, floats(1, 1), 0.01, 10), (0.26667, 0.03333))


def test_conjugate_gradient_solves_five_unknowns_in_five_steps():
    torch.manual_seed(0)
    root, target = torch.randn(5, 5, dtype=torch.float64), torch.randn(5, dtype=torch.float64)
    matrix = root @ root.T + torch.eye(5)
    torch.testing.assert_close(conjugate_gradient(matrix.mv, target, 5), torch.linalg.solve(matrix, target))


@pytest.mark.parametrize("curvature", [0, -1, math.nan])
def test_there_is_no_step_without_positive_curvature(curvature):
    assert natural_step(lambda vector: curvature * vector, floats(1, 1), 0.01, 10) is None


def step_at_the_mean(kind, advantage, **settings):
    agent, obs = built(kind, **{"damping": 0} | settings), torch.zeros(1, 2)
    before = weights_of(agent)
    agent.improve_actor(obs, agent.act(obs, explore=False).detach(), floats(advantage))
    return agent, before, {tag.partition("/")[2]: value for tag, value in logged(agent).items()}


@pytest.mark.parametrize(
    ("kind", "advantage", "log_std", "kl", "backtracks"),
    [(TRPO, -1, 0.1, 0.009365, 0), (TRPO, 1, -0.08, 0.006755, 1), (NPG, 1, -0.1, 0.010701, None)],
)
def test_the_line_search(kind, advantage, log_std, kl, backtracks):
    agent, before, values = step_at_the_mean(kind, advantage)
    assert changed(agent, before, depth=2) == {"head.log_std", "actor.1"}
    assert_near(agent.head.log_std, [log_std])
    assert values["kl"] == pytest.approx(kl, abs=1e-6)
    assert (values.get("backtracks"), values["rejected"]) == (backtracks, 0)


def test_damping_shortens_the_step():
    agent, _, _ = step_at_the_mean(NPG, -1, damping=6)
    assert_near(agent.head.log_std, [0.05])  # √(2δ / (2 + 6))


@pytest.mark.parametrize(("kind", "advantage", "settings"), [(NPG, 0, {}), (TRPO, 0, {}), (TRPO, 1, {"tries": 1})])
def test_zero_advantages_or_a_failed_search_leave_the_actor_as_it_was(kind, advantage, settings):
    agent, before, values = step_at_the_mean(kind, advantage, **settings)
    assert changed(agent, before) == set()
    assert values["rejected"] == 1


@pytest.mark.parametrize("actions", [None, Discrete(3)])
def test_a_rollout_gives_one_step_within_the_limit_and_then_fits_the_critic(actions):
    agent = built(TRPO, actions=actions)
    agent.learn(rollout_of(agent))
    values = logged(agent)
    assert 0.002 < values["trpo/kl"] <= 0.01
    assert values["trpo/surrogate_gain"] > 0
    assert steps_of(agent.critic_optimizer) == 6


def test_the_critic_is_fitted_when_the_actor_stays():
    agent = built(TRPO)
    rollout, before = rollout_of(agent), weights_of(agent)
    agent.take_step = lambda *_: False
    agent.learn(rollout)
    assert changed(agent, before) == {"critic"}


def test_a_subclass_keeps_the_names_of_its_metrics():
    class Mine(TRPO):
        pass

    fit(tiny(Mine), EnvData("CartPole-v1", steps=10, eval_episodes=0), "run")
    assert {tag.partition("/")[0] for tag in curves("run") if tag.endswith("/kl")} == {"trpo"}


@pytest.mark.parametrize("kind", [NPG, TRPO])
def test_the_layout_of_the_actors_weights_does_not_change_its_step(kind):
    plain, strided = built(kind), built(kind)
    first, *others = (layer.weight for layer in strided.actor.modules() if isinstance(layer, nn.Linear))
    first.data = first.data.repeat_interleave(2, dim=1)[:, ::2]
    for weight in others:
        weight.data = weight.data.T.contiguous().T
    rollout, before = rollout_of(plain), weights_of(plain)
    for agent in (plain, strided):
        agent.improve_actor(rollout.obs.flatten(0, 1), rollout.action.flatten(0, 1), rollout.reward.flatten())
    assert "actor" in changed(strided, before)
    assert not first.is_contiguous() and not others[0].is_contiguous()
    torch.testing.assert_close(strided.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("frozen", "learning"), [("actor", {"critic"}), ("critic", {"actor", "head"})])
@pytest.mark.filterwarnings("ignore:.*depends on none")
def test_a_wholly_frozen_network_stays_while_the_other_learns(frozen, learning):
    class Frozen(TRPO):
        def build(self):
            super().build()
            getattr(self, frozen).requires_grad_(False)

    agent = built(Frozen)
    rollout, before = rollout_of(agent), weights_of(agent)
    agent.learn(rollout)
    assert changed(agent, before) == learning
