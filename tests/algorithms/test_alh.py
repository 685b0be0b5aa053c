import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lightning_rl import ALH, ALHDDPG, EnvData
from lightning_rl.algorithms.alh import local_weights, mean_of, unit
from tests.algorithms.parts import (
    assert_near,
    box,
    built,
    changed,
    fix_output,
    floats,
    measured,
    steps_of,
    transitions,
    weights_of,
)
from tests.helpers import fit, tiny
from tests.toy_envs import Counter

STATE = np.float32([0.5])


def with_known_codes(**settings):
    """The prior is (1, 0), and every row's code is (0, 1)."""
    agent = built(ALH, observations=box(1), hypothesis_size=2, **settings)
    fix_output(agent.row_encoder, 0, 5)
    agent.prior.data.copy_(floats(1, 0))
    return agent


def hypotheses(policy, steps, reward=0.0):
    seen = []
    for _ in range(steps):
        policy(STATE, reward)
        seen.append(policy.memory[0, 1:3])
    return np.array(seen)


def test_unit_length_has_a_floor():
    assert_near(unit(floats((3, 4), (0.003, 0), (0, 0))), [[0.6, 0.8], [0.1, 0], [0, 0]])


@pytest.mark.parametrize(("rule", "explore"), [("adaptive", True), ("adaptive", False), ("greedy", False)])
def test_watching_and_forgetting(rule, explore):
    policy = with_known_codes(acting_rule=rule).policy(explore=explore)
    assert_near(hypotheses(policy, 3), [[1, 0], [0.7071, 0.7071], [0.3827, 0.9239]], 1e-4)
    policy.reset()
    assert_near(hypotheses(policy, 1), [[1, 0]])


def test_the_greedy_variant_collects_with_the_prior():
    assert_near(hypotheses(with_known_codes(acting_rule="greedy").policy(explore=True), 3), [[1, 0]] * 3)


@pytest.mark.parametrize(("normalize_reward", "seen"), [(False, 3.0), (True, 0.75)])
def test_it_watches_the_earlier_state_the_noisy_action_and_the_reward_as_it_learns_it(normalize_reward, seen):
    agent = built(ALH, observations=box(1), hidden=[8], exploration_noise=0.5, normalize_reward=normalize_reward)
    if normalize_reward:
        agent.reward_scaler.scale.fill_(0.25)
    policy = agent.policy(explore=True, seed=0)
    [action] = policy(STATE)
    policy(-STATE, reward=3.0)
    assert_close(torch.tensor(policy.memory[0, 1:5]), agent.codes(floats(0.5, action, seen)).detach())


def test_a_set_code_is_a_plain_mean():
    codes, chosen = floats((1, 0), (9, 9), (0, 1)), floats(1, 0, 1).bool()[:, None]
    assert_near(mean_of(codes, chosen), (0.5, 0.5))
    assert_near(mean_of(codes.flip(0), chosen), (0.5, 0.5))


def test_local_sets_hold_their_own_row():
    torch.manual_seed(0)
    assert torch.equal(local_weights(6, 1, "cpu"), torch.eye(6))
    for size in (2, 3, 20):
        weights = local_weights(6, size, "cpu")
        assert (weights.diagonal() >= 1 / size).all()
        assert_near(weights.sum(dim=1), [1] * 6)


@pytest.mark.parametrize("local_size", [1, 4])
def test_state_and_successor_get_the_same_local_hypothesis(local_size):
    agent, batch, seen = built(ALH, local_size=local_size), transitions(), []
    agent.critic_loss = lambda given: seen.append(given) or torch.zeros(())
    measured(agent, batch, actor_due=False)
    local = seen[0].obs[:, 2:]
    own = agent.codes(torch.cat([batch.obs, batch.action, batch.reward[:, None]], dim=-1))
    assert torch.equal(local, seen[0].next_obs[:, 2:])
    assert not local.requires_grad
    assert (local.norm(dim=-1) <= 1 + 1e-6).all()
    assert torch.allclose(local, own) == (local_size == 1)


def test_the_diversity_term():
    assert_near(built(ALH, hypothesis_size=64).diversity(unit(torch.ones(64))), -1 / 64)


def test_denoising_one_row():
    agent, inputs = with_known_codes(), []
    fix_output(agent.row_decoder, 0, 0, 0)
    agent.row_decoder.register_forward_pre_hook(lambda _, given: inputs.extend(given))
    loss = agent.denoising_loss(floats((1, 2, 3), (50, 50, 50)), agent.prior, torch.tensor([[True], [False]]))
    assert_near(loss, 14 / 3)
    assert_near(inputs[0][0], (1, 2, 3, 1, 0))  # no range, so no noise


def test_the_noise_is_a_fifth_of_each_columns_range():
    agent, inputs, rows = with_known_codes(), [], floats((0, 5, -10), (1, 5, 10)).repeat(5000, 1)
    agent.row_decoder.register_forward_pre_hook(lambda _, given: inputs.extend(given))
    agent.denoising_loss(rows, agent.prior, torch.ones(len(rows), 1, dtype=torch.bool))
    assert_near((inputs[0][:, :3] - rows).std(dim=0), (0.2, 0, 4), 0.06)


def test_the_hypothesis_losses_on_three_rows():
    """The cut can only be k = 1. Then h₁ = (1, 0), and h₂ = N((0, 1) + h₁)."""
    agent = built(ALH, observations=box(1), hypothesis_size=2, hypothesis_hidden=[])
    fix_output(agent.row_encoder, 0, 0).weight.data.copy_(floats((1, 0, 0), (0, 0, 1)))
    fix_output(agent.row_decoder, 0, 0, 0).weight.data[0, 3] = 1  # it restores (h[0], 0, 0)
    batch = transitions(3, 1, obs=floats((2,), (0,), (0,)), action=torch.zeros(3, 1), reward=floats(0, 3, 3))
    values = measured(agent, batch, hypothesis_due=True)
    whole = ((2 - 0.707107) ** 2 + 2 * 0.5 + 2 * 9) / 9
    assert values["loss/hypothesis"] == pytest.approx(1 / 3 + whole - 0.5 - 0.5, abs=1e-5)
    assert values["loss/prior"] == pytest.approx(22 / 9)


@pytest.mark.parametrize(("kind", "actor_steps"), [(ALH, 10), (ALHDDPG, 20)])
def test_the_schedule_of_twenty_updates(kind, actor_steps):
    agent = built(kind)
    before = weights_of(agent)
    for update in range(1, 21):
        agent.optimize(transitions())
        model = changed(agent, before) & {"row_encoder", "row_decoder", "prior"}
        assert len(model) == (0 if update < 10 else 3)
    optimizers = agent.critic_optimizer, agent.actor_optimizer, agent.model_optimizer, agent.prior_optimizer
    assert list(map(steps_of, optimizers)) == [20, actor_steps, 2, 2]


def test_evaluation_leaves_the_collectors_hypothesis_alone():
    def memory_after(eval_episodes):
        data = EnvData(lambda: Counter(limit=7), steps=30, eval_every=10, eval_episodes=eval_episodes)
        return fit(tiny(ALH), data).run.stream.collector.policy.memory

    memory = memory_after(2)
    assert np.linalg.norm(memory[0, 1:5]) == pytest.approx(1)
    assert np.array_equal(memory, memory_after(0))


def test_the_hard_warm_up_stands_still():
    agent = tiny(ALH, warmup_steps=250, warmup_action="zero")
    buffer = fit(agent, EnvData("lightning_rl/MultiNormHard-v0", steps=250, eval_episodes=0)).run.stream.buffer
    rows = buffer.gather(np.arange(250))
    assert not rows.action.any()
    assert torch.equal(rows.vector, rows.next_vector)
    assert 200 <= rows.vector.min() < rows.vector.max() <= 260


def test_the_published_parameter_counts():
    agent = ALH()
    agent.build_for(box(17), box(6))
    networks = agent.row_encoder, agent.row_decoder, agent.actor, agent.critics
    counts = [sum(each.numel() for each in network.parameters()) for network in networks]
    assert counts == [88_640, 94_744, 88_326, 177_154]
