"""TSRL and its dynamics model."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lightning_rl import TDM, TSRL, OfflineData
from lightning_rl.algorithms.tdm import DynamicsModel, total_loss, with_tangent
from lightning_rl.networks.mlp import MLP
from tests.algorithms.parts import (
    assert_near,
    built,
    changed,
    fix_critics,
    floats,
    linear_critics,
    logged,
    measured,
    transitions,
    weights_of,
)
from tests.helpers import curves, fit, tiny
from tests.test_contract import data_for

A, B = floats((1, 0.5), (-0.25, 2)), floats((0.5,), (-1,))


@torch.no_grad()
def exact_model():
    """For s′ = As + Ba: the encoder and decoders are identities, f is the change, and g undoes it."""
    model, eye = DynamicsModel(2, 1, [], []), torch.eye(2)
    weights = {
        model.encoder: torch.eye(3),
        model.state_decoder: eye,
        model.action_decoder: torch.eye(1),
        model.ahead: torch.cat([A - eye, B], dim=1),
        model.behind: torch.cat([A.inverse() - eye, -A.inverse() @ B], dim=1),
    }
    for network, weight in weights.items():
        network[0].weight.copy_(weight)
        network[0].bias.zero_()
    return model


def linear_batch():
    torch.manual_seed(0)
    batch = transitions()
    return batch._replace(next_obs=batch.obs @ A.T + batch.action @ B.T)


def second_stage(**settings):
    agent = built(TSRL, **settings)
    agent.progress.updates = agent.tdm_steps
    agent.latent_std.fill_(1)
    agent.asymmetry_limit.fill_(agent.dynamics.asymmetry(*agent.dynamics.encode(*transitions(99)[:2])).median().item())
    return agent


def logged_data(rows=400, **settings):
    """Episodes of 10 steps, which end by termination and by timeout in turn."""
    random, numbers = np.random.default_rng(0), np.arange(rows)
    columns = {name: random.normal(size=(rows, 2)) for name in ("observations", "next_observations")}
    columns |= {"actions": random.uniform(-1, 1, (rows, 1)), "rewards": np.ones(rows)}
    return OfflineData(
        columns | {"terminals": numbers % 20 == 9, "timeouts": numbers % 20 == 19}, held_out=0, **settings
    )


def test_the_tangent_equals_the_explicit_jacobian_product_in_value_and_gradient():
    torch.manual_seed(0)
    network, points, tangents = MLP(3, [8, 8], 4), torch.randn(5, 3), torch.randn(5, 3, requires_grad=True)
    jacobians = torch.stack([torch.autograd.functional.jacobian(network, each, create_graph=True) for each in points])
    expected = (jacobians @ tangents[..., None]).squeeze(-1)
    outputs, ours = with_tangent(network, points, tangents)
    assert_close((outputs, ours), (network(points), expected))
    inputs = [tangents, *network.parameters()]
    assert_close(
        *(torch.autograd.grad(each.square().sum(), inputs, materialize_grads=True) for each in (ours, expected))
    )


def test_the_exact_model_has_no_loss_but_its_l1_norm():
    terms = exact_model().terms(linear_batch())
    assert_near(terms.pop("l1"), 3.25 + 35 / 17)
    assert_near(torch.stack(list(terms.values())), [0] * 7)


@pytest.mark.parametrize(
    ("network", "wrong_terms", "total", "warm_up_total"),
    [
        ("behind", {"latent_reverse", "decoded_reverse", "cycle", "antisymmetry"}, 1.3, 1.2),
        ("action_decoder", {"reconstruction"}, 1, 1),
        ("state_decoder", {"reconstruction"}, 1, 1),
    ],
)
def test_an_offset_shows_in_the_terms_that_use_it(network, wrong_terms, total, warm_up_total):
    model = exact_model()
    getattr(model, network)[0].bias.data += floats(0.5) if network == "action_decoder" else floats(0.3, -0.4)
    terms = model.terms(linear_batch())
    del terms["l1"]
    assert_near(torch.stack(list(terms.values())), [0.25 * (name in wrong_terms) for name in terms])
    assert_near(total_loss(terms, warming_up=False), 0.25 * total)
    assert_near(total_loss(terms, warming_up=True), 0.25 * warm_up_total)


def test_the_weights_of_the_forward_terms_and_the_l1_norm():
    terms = {"latent_forward": torch.tensor(10.0), "decoded_forward": torch.tensor(20.0), "l1": torch.tensor(4e5)}
    assert_near(total_loss(terms, warming_up=False), 1 + 20 + 4)
    assert_near(total_loss(terms, warming_up=True), 20 + 4)


@pytest.mark.parametrize("form", ["cycle", "asymmetry"])
def test_the_constraints_under_the_exact_model(form):
    agent, batch = built(TSRL, dropout=0, symmetry_form=form, action_weight=2, symmetry_weight=3), linear_batch()
    agent.dynamics = exact_model()
    fix_critics(agent.critics, 4, 5)
    values, error = measured(agent, batch), agent.actor(batch.obs).detach() - batch.action
    cloning = float(error.square().mean())
    symmetry = float((error @ B.T).square().mean()) if form == "cycle" else 0
    assert values["loss/cloning"] == pytest.approx(cloning, abs=1e-5)
    assert values["loss/symmetry"] == pytest.approx(symmetry, abs=1e-5)
    assert values["loss/actor"] == pytest.approx(-2.5 + 2 * cloning + 3 * symmetry, abs=1e-5)
    assert_near(agent.dynamics.asymmetry(batch.obs, batch.action), [0] * 8)


def test_what_a_log_holds_after_a_terminal_row_does_not_steer_the_actor():
    """In D4RL's files, that is the start of another episode."""
    agent, batch = second_stage(max_leeway=None), transitions(2, discount=floats(0.99, 0))

    def gradient(*shifts):
        torch.manual_seed(1)
        loss = agent.actor_loss(batch._replace(next_obs=batch.next_obs + floats(*shifts)[:, None]))
        return torch.cat([each.flatten() for each in torch.autograd.grad(loss, agent.actor_optimizer.parameters)])

    assert torch.equal(gradient(0, 5), gradient(0, 0))
    assert not torch.equal(gradient(5, 0), gradient(0, 0))


def test_timeouts_bootstrap_and_terminals_do_not():
    agent = tiny(TSRL)
    rows = agent.prepare(logged_data()).rows.gather(np.array([0, 19, 9]))
    fix_critics(agent.target_critics.network, 3, 5)
    assert_near(agent.td_target(agent.transitions(rows)), (3.97, 3.97, 1))


def test_the_model_never_sees_terminal_rows_and_the_critics_do_unless_they_are_dropped():
    stream = tiny(TSRL).prepare(logged_data())
    assert (len(stream.pretraining[0]), len(stream.rows)) == (380, 400)
    assert len(tiny(TSRL, drop_terminals=True).prepare(logged_data()).rows) == 380
    assert len(tiny(TDM).prepare(logged_data()).rows) == 380


def test_the_scale_of_the_critics_leaves_the_actors_gradient_alone():
    agent, batch = second_stage(action_weight=0, symmetry_weight=0), transitions()

    def gradient():
        torch.manual_seed(1)
        return torch.autograd.grad(agent.actor_loss(batch), agent.actor_optimizer.parameters)

    before = gradient()
    agent.critics.weights[-1].data *= 37
    agent.critics.biases[-1].data *= 37
    assert before[-1].abs().max() > 1e-3
    assert_close(gradient(), before)


@pytest.mark.parametrize(("accepted", "expected"), [((0, 0), -2.5 * 2 / 4), ((1, 0), -2.5 * 5 / 7), ((0, 1), 0.0)])
def test_only_accepted_rows_enter_the_value_term(accepted, expected):
    agent = built(TSRL, hidden=[])
    linear_critics(agent.critics, (1, 0, 0, 1), (1, 0, 0, 0))  # the lower one is z_s[0]
    agent.perturbation = lambda state: floats((0, 0), (-1, 0))
    agent.accepts = lambda state, action: floats(*accepted).bool()
    assert_near(agent.augmented_value_loss(floats((3, 0), (-1, 0)), torch.zeros(2, 1)), expected)


@pytest.mark.parametrize("quantile", [0.5, 0.7])
def test_the_dataset_passes_the_test_at_the_chosen_quantile(quantile):
    torch.manual_seed(0)
    agent = tiny(TSRL, augment_quantile=quantile)
    rows = agent.prepare(logged_data()).rows
    agent.calibrate(rows)
    state, action = agent.dynamics.encode(*agent.transitions(rows.gather(np.arange(400)))[:2])
    assert_near(agent.accepts(state, action).float().mean(), quantile, 1 / 400)
    noise = agent.perturbation(state.repeat(50, 1) + 100) / state.std(dim=0)
    assert_near(noise.mean(dim=0), (0, 0), 3e-4)
    assert_near(noise.std(dim=0), (0.01, 0.01), 3e-4)


def test_a_run_measures_the_latents_of_the_finished_model():
    agent = fit(tiny(TSRL, tdm_steps=5, tdm_lr=0.05), logged_data(steps=4, eval_every=100))
    state, action = agent.dynamics.encode(*agent.transitions(agent.run.stream.rows.gather(np.arange(400)))[:2])
    assert_near(agent.accepts(state, action).float().mean(), 0.7, 1 / 400)
    assert_close(agent.latent_std, state.std(dim=0, correction=0))


def test_each_stage_moves_its_own_networks():
    agent = built(TSRL, tdm_steps=3, tdm_warmup_steps=1, policy_delay=2)
    assert [agent.due(update).get("warming_up") for update in (1, 2)] == [True, False]
    even = {"critics", "actor", "target_actor", "target_critics"}
    for expected in [{"dynamics"}] * 3 + [{"critics"}, even] * 2:
        before = weights_of(agent)
        agent.optimize(transitions())
        assert changed(agent, before) == expected


@pytest.mark.filterwarnings("error:Nothing trains")
def test_a_shared_model_stays_as_it_was_without_a_warning():
    model = fit(tiny(TDM), data_for(TDM, "vector", "Box"), "tdm")
    agent = fit(tiny(TSRL, tdm="tdm"), data_for(TSRL, "vector", "Box"))
    assert not changed(agent.dynamics, weights_of(model.dynamics))


def test_it_trains_without_augmentation():
    agent = second_stage(augment=False)
    for _ in range(2):
        agent.optimize(transitions())
    assert logged(agent).keys() == {"loss/critic", "loss/actor", "loss/cloning", "loss/symmetry"}


def test_dropout_acts_only_in_the_actors_own_update():
    agent, obs = built(TSRL, dropout=0.5).train(), torch.randn(4, 2)
    assert not torch.equal(agent.actor(obs), agent.actor(obs))
    assert torch.equal(agent.target_actor(obs), agent.target_actor(obs))
    policy = agent.policy()
    assert np.array_equal(policy(obs.numpy()), policy(obs.numpy()))
    assert_close(torch.tensor(policy(obs.numpy())), agent.target_actor(obs))


def test_the_models_learning_rate_follows_its_schedule_through_the_first_stage():
    agent = tiny(TSRL, tdm_steps=200, tdm_lr={"start": 0.01, "end": 0.002})
    fit(agent, data_for(TSRL, "vector", "Box"), "run")
    assert curves("run")["schedule/tdm_lr"] == [(100, pytest.approx(0.006)), (200, pytest.approx(0.002))]
    assert float(agent.dynamics_optimizer.param_groups[0]["lr"]) == pytest.approx(0.002)
