"""Option-Critic and DAC."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.testing import assert_close

from lightning_rl import DAC, PPO, EnvData, InputError, OptionCritic, Rollout
from lightning_rl.algorithms.options import epsilon_greedy_value, option_log_probs
from lightning_rl.data.batches import merge_time
from lightning_rl.functional.objectives import standardize
from tests.algorithms.parts import (
    assert_near,
    box,
    built,
    changed,
    fix_output,
    floats,
    measured,
    rollout_of,
    weights_of,
)
from tests.helpers import fit, tiny
from tests.toy_envs import Counter

# Memories: the previous option is 0, it is 1, and the episode is starting.
MEMORIES = floats((1, 0), (2, 0), (0, 0))
MARGINALS = [[0.9, 0.1], [0.4, 0.6], [0.5, 0.5]]


def logit(probability):
    return math.log(probability / (1 - probability))


def two_options(**settings):
    """β = (0.2, 0.8), μ = (0.5, 0.5), Q = (1, 3), and uniform actions."""
    agent = built(DAC, actions=Discrete(2), options=2, **settings)
    fix_output(agent.heads.terminations, logit(0.2), logit(0.8))
    fix_output(agent.master, 0, 0)
    fix_output(agent.heads.values, 1, 3)
    fix_output(agent.policies, 0, 0, 0, 0)
    return agent


def scrambled(agent):
    """New heads give outputs near zero, under which every option looks the same."""
    for parameter in agent.parameters():
        parameter.data.normal_(std=0.5)
    return agent


def steps_with(option, previous, *, reward=(0, 1), discount=(0.9, 0.9), end=(False, False)):
    """Two steps of one env with discrete actions."""
    memory, next_memory = (floats(*((each + 1, 0) for each in options)) for options in (previous, option))
    obs, action = torch.zeros(2, 2), torch.zeros(2, dtype=torch.long)
    columns = obs, action, floats(*reward), floats(*discount), obs, torch.tensor(end), memory, next_memory
    return Rollout(*(column.unsqueeze(1) for column in columns))


def test_the_marginal_uses_the_previous_options_termination():
    agent, obs = two_options(), torch.zeros(3, 2)
    features, _, logits = agent.heads(obs)
    assert_near(agent.high_policy(features, logits, MEMORIES).exp(), MARGINALS)
    assert_near(agent.high_value(obs, MEMORIES), (1.2, 2.2, 2))


def test_marginals_sum_to_one_row_by_row_even_at_extreme_logits():
    torch.manual_seed(0)
    logits = floats(-200, 200, 0, 1, -3, 2).requires_grad_()
    columns = torch.randn(6, 4).log_softmax(dim=-1), logits, torch.tensor([0, 3, 1, 1, 2, 0]), torch.arange(6) > 3
    together = option_log_probs(*columns)
    assert_near(together.exp().sum(dim=-1), [1] * 6)
    assert_close(together, torch.stack([option_log_probs(*row) for row in zip(*columns, strict=True)]))
    assert torch.autograd.grad(together.sum(), logits)[0].isfinite().all()


@pytest.mark.parametrize("mode", ["explore", "greedy"])
@pytest.mark.parametrize(("row", "terminations"), [(0, 0.2), (1, 0.8), (2, 0)])
def test_two_stage_sampling_matches_the_marginal(row, terminations, mode):
    count = 20_000
    _, memory = two_options().act_with_memory(torch.zeros(count, 2), MEMORIES[row].expand(count, -1), None, mode)
    assert_near((memory[:, 0].long() - 1).bincount() / count, MARGINALS[row], 0.01)
    assert_near(memory[:, 1].mean(), terminations, 0.01)


def test_heads_start_neutral():
    agent = built(DAC)
    features, _, logits = agent.heads(torch.randn(1, 2))
    assert_near(logits.sigmoid(), [[0.5] * 4], 1e-3)
    assert_near(agent.policies(features, torch.tensor([2])).log_std.exp(), [[0.693147]])


@pytest.mark.parametrize("actions", [Discrete(3), box(17)])
@pytest.mark.parametrize("level", ["high", "low"])
def test_dac_ratios_are_one_before_any_update(level, actions):
    agent = scrambled(built(DAC, actions=actions, clip=1e-5))
    for batch in agent.minibatches(agent.samples(rollout_of(agent))):
        assert measured(agent, batch, high=level == "high")[f"dac/{level}_clip_fraction"] == 0


def test_dac_learns_from_densities_far_below_one():
    agent = built(DAC, actions=box(17))
    batch = merge_time(agent.samples(rollout_of(agent)))
    assert batch.action_log_prob.max() < math.log(1e-5)
    assert torch.autograd.grad(agent.low_loss(batch), agent.policies.raw_std)[0].abs().max() > 0.01


def test_dac_advantages_and_losses():
    agent = two_options(gae_lambda=0.5, entropy_weight=0.1, option_entropy_weight=0.1, termination_weight=0.2)
    batch = merge_time(agent.samples(steps_with(option=(0, 1), previous=(-1, 0))))
    # v̂ = (2, 1.2) and v̄ = (1, 3). Both end in v̂(s′, w = 1) = 2.2, so δ is (−0.92, 1.78) and (1.7, −0.02).
    assert_near(batch.high_target, (2 - 0.92 + 0.45 * 1.78, 2.98))
    assert_near(batch.low_target, (1 + 1.7 - 0.45 * 0.02, 2.98))
    assert_near(batch.high_advantage, (-0.707107, 0.707107))
    assert_near(batch.low_advantage, (0.707107, -0.707107))
    batch = batch._replace(high_advantage=floats(1, 3), low_advantage=floats(2, 6))
    assert_near(agent.high_loss(batch), -2 - 0.1 * 0.509115 + 0.2 * 0.5 + (0.119**2 + 1.78**2) / 4)
    assert_near(agent.low_loss(batch), -4 - 0.1 * 0.693147 + (1.691**2 + 0.02**2) / 4)


def test_each_level_leaves_the_others_networks_alone_despite_momentum():
    agent = built(DAC)
    batch = merge_time(agent.samples(rollout_of(agent)))
    moved = {
        True: {"master.0", "master.2", "master.4", "heads.terminations", "heads.values"},
        False: {"policies.network", "policies.raw_std", "heads.values"},
    }
    for high in (True, False, True, False):
        before = weights_of(agent)
        agent.optimize(batch, high=high)
        assert changed(agent, before, depth=2) == moved[high]


def test_dac_finishes_one_level_before_the_other_in_either_order():
    agent, levels = built(DAC), []
    agent.optimize = lambda batch, high: levels.append("H" if high else "L")
    rollout = rollout_of(agent)
    for _ in range(10):
        agent.learn(rollout)
    assert {"".join(levels[at : at + 12]) for at in range(0, 120, 12)} == {"HHHHHHLLLLLL", "LLLLLLHHHHHH"}


def test_dac_with_one_option_has_ppos_advantages():
    agent, flat = scrambled(built(DAC, options=1)), built(PPO)
    flat.critic.load_state_dict(agent.heads.values.state_dict())
    rollout = rollout_of(agent)
    ours, theirs = agent.samples(rollout), flat.samples(rollout)
    assert_close(ours.option_log_probs.exp(), torch.ones(12, 2, 1))
    for advantage, target in ((ours.high_advantage, ours.high_target), (ours.low_advantage, ours.low_target)):
        assert_close(advantage, standardize(theirs.advantage))
        assert_close(target, theirs.value_target)


def option_critic(**settings):
    """Q = Q̄ = (1, 3), β = 0.5, β̄ = (0.25, 0.9), and uniform actions."""
    agent = built(OptionCritic, actions=Discrete(2), options=2, epsilon=0.1, **settings)
    for heads, logits in ((agent.heads, (0, 0)), (agent.target_heads.network, (logit(0.25), logit(0.9)))):
        fix_output(heads.values, 1, 3)
        fix_output(heads.terminations, *logits)
    fix_output(agent.policies, 0, 0, 0, 0)
    return agent


@pytest.mark.parametrize(
    ("option", "ending", "expected"),
    [
        ((0, 0), {}, (2.115, 2.35)),  # U = 1.5
        ((1, 0), {}, (2.115, 2.35)),
        ((0, 0), {"discount": (0.9, 0), "end": (False, True)}, (0.9, 1)),
        ((1, 0), {"end": (True, False)}, (2.7, 2.35)),
    ],
    ids=["rollout cut", "across a switch", "terminated", "truncated"],
)
def test_option_critic_returns(option, ending, expected):
    agent = option_critic()
    fix_output(agent.heads.values, 50, 50)  # only the target copy counts
    assert_near(agent.returns(steps_with(option, (0, 0), **ending))[:, 0], expected)


def test_with_one_option_arrival_is_worth_its_value():
    agent = built(OptionCritic, actions=Discrete(2), options=1)
    fix_output(agent.target_heads.network.values, 2)
    assert_near(agent.returns(steps_with((0, 0), (-1, 0)))[:, 0], (2.52, 2.8))


@pytest.mark.parametrize(("row", "expected"), [(0, (-0.4725, 0)), (1, (0, 0.0275)), (2, (0, 0))])
def test_the_termination_gradient_reaches_only_the_previous_option(row, expected):
    values, logits = floats((1, 3)).requires_grad_(), floats((0, 0)).requires_grad_()
    assert_near(epsilon_greedy_value(values, 0.1), [2.9])
    option_critic().termination_loss(values, logits, MEMORIES[row : row + 1]).backward()
    assert_near(logits.grad, [expected])
    assert values.grad is None


def test_option_critic_losses():
    values = measured(option_critic(), steps_with(option=(0, 0), previous=(-1, 0)))
    expected = {
        "loss/critic": (1.115**2 + 1.35**2) / 4,
        "loss/actor": 0.693147 * (1.115 + 1.35) / 2 - 0.01 * 0.693147,
        "loss/termination": 0.5 * -1.89 / 2,
    }
    expected |= {"loss/total": sum(expected.values()), "options/termination_probability": 0.5}
    assert values == pytest.approx(expected, abs=1e-5)


def test_an_update_reaches_the_acting_options_policy_and_the_previous_ones_termination():
    agent = option_critic()
    before = weights_of(agent)
    agent.optimize(steps_with(option=(0, 0), previous=(1, -1)))
    assert (agent.policies.network[-1].bias != 0).tolist() == [True, True, False, False]
    assert (agent.heads.terminations[-1].bias != 0).tolist() == [False, True]
    assert (agent.heads.values[-1].bias != floats(1, 3)).tolist() == [True, False]
    assert changed(agent, before) == {"heads", "policies"}


@pytest.mark.parametrize(("mode", "expected"), [("explore", (0.05, 0.95)), ("greedy", (0, 1))])
def test_option_critic_picks_options_epsilon_greedily_only_in_training(mode, expected):
    _, memory = option_critic().act_with_memory(torch.zeros(10_000, 2), torch.zeros(10_000, 2), None, mode)
    assert_near((memory[:, 0].long() - 1).bincount() / 10_000, expected, 0.01)


@pytest.mark.parametrize(("steps", "stale"), [(20, {"values", "terminations"}), (30, set())])
def test_option_critic_copies_its_target_at_a_fixed_period(steps, stale):
    agent = fit(tiny(OptionCritic, target_every=30), EnvData(Counter, steps, eval_episodes=0))
    assert changed(agent.heads, agent.target_heads.network.state_dict()) == stale


def test_reset_clears_the_marked_rows_and_refuses_a_mask_of_another_length():
    agent = OptionCritic(hidden=[4])
    agent.build_for(Box(-1, 1, (2,)), Discrete(2))
    policy = agent.policy(seed=0)
    policy(np.zeros((3, 2), np.float32))
    with pytest.raises(InputError, match=r"shape \(2,\), but .* 3 rows"):
        policy.reset([True, False])
    policy.reset([True, False, True])
    assert policy.memory.any(axis=1).tolist() == [False, True, False]
