import pytest
import torch

from lightning_rl import TD7, EnvData, load
from tests.algorithms.parts import assert_near, built, changed, fix_output, floats, transitions, weights_of
from tests.helpers import assert_same_weights, fit, tiny


def fix_values(critics, *values):
    for network, value in zip(critics.networks, values, strict=True):
        fix_output(network, value)


def test_a_states_embedding_has_a_mean_size_of_one():
    assert_near(built(TD7).live_embeddings(100 * torch.randn(3, 2)).abs().mean(dim=-1), [1, 1, 1])


def test_the_next_value_is_clipped_to_the_targets_from_before_the_last_copy():
    agent, batch = built(TD7), transitions(2, reward=floats(-1, 4), discount=floats(0.5, 0.5))
    fix_values(agent.critics, 7, 9)
    agent.target_critics.follow()
    assert_near(agent.td_target(batch), [-1, 4])
    agent.copy_networks()
    assert_near(agent.td_target(batch), [1, 6])
    assert_near(agent.td_target(batch), [1, 6])
    for _ in range(2):
        agent.copy_networks()
        target = agent.td_target(batch)
    assert_near(target, [2.5, 7.5])  # at last the lower critic's own value
    assert_near(agent.value_range, [-1, 7])


@pytest.mark.parametrize(
    ("settings", "errors"), [({}, (0.125, 4.5, 3.125, 0.5)), ({"use_huber": True}, (0.125, 2.5, 2, 0.5))]
)
def test_the_losses(settings, errors):
    agent, batch = built(TD7, **settings), transitions(2, reward=floats(0.5, 4))
    fix_values(agent.critics, 1, 3)
    state = agent.fixed_embeddings(batch.obs)
    assert_near(agent.critic_loss(batch, state), sum(errors) / 2)
    assert_near(agent.actor_loss(batch, state), -2)
    assert_near(agent.replay_priority(floats(0.1, 32)), [1, 4])


def test_the_copies_of_the_embeddings_trail_each_other():
    agent = built(TD7, copy_every=2)
    for _ in range(3):
        before = weights_of(agent)
        agent.optimize(transitions())
    assert changed(agent, before) - {"seen_range"} == {"live_embeddings", "critics"}
    fixed = weights_of(agent.fixed_embeddings)
    agent.optimize(transitions())
    assert_same_weights(agent.old_embeddings.network.state_dict(), fixed)
    assert_same_weights(agent.fixed_embeddings.state_dict(), agent.live_embeddings.state_dict())
    assert_same_weights(agent.target_actor.network.state_dict(), agent.actor.state_dict())


def test_only_its_own_loss_moves_an_embedding(monkeypatch):
    agent = built(TD7)
    monkeypatch.setattr(agent, "embedding_loss", lambda batch: 0 * TD7.embedding_loss(agent, batch))
    before = weights_of(agent)
    for _ in range(2):
        agent.optimize(transitions())
    assert changed(agent, before) == {"actor", "critics", "seen_range"}


def test_the_next_embedding_is_a_constant_and_the_actors_gradient_passes_through_g():
    agent, batch = built(TD7), transitions()
    assert torch.autograd.grad(agent.embedding_loss(batch), batch.next_obs.requires_grad_(), allow_unused=True) == (
        None,
    )
    for entry in agent.critics.entries:
        entry.weight.data.zero_()  # which leaves g as the only way from the action to Q
    loss = agent.actor_loss(batch, agent.fixed_embeddings(batch.obs))
    assert torch.autograd.grad(loss, agent.actor.entries[0].weight)[0].abs().sum() > 0


def test_a_saved_policy_keeps_the_embeddings_that_it_acts_with():
    agent = fit(tiny(TD7, copy_every=7, lr=0.1), EnvData("Pendulum-v1", steps=50, eval_episodes=0))
    agent.save("agent.ckpt")
    assert load("agent.ckpt").policy()([0, 1, 2]) == pytest.approx(agent.policy()([0, 1, 2]))
