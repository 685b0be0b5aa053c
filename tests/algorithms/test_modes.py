"""BatchNorm and dropout in users' networks, and parts that are frozen."""

from functools import partial

import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

from examples.a2c import A2C
from lightning_rl import DAC, DQN, NPG, PPO, SGEE, TD3, TRPO, OptionCritic, load
from lightning_rl.callbacks import OptionUsage
from lightning_rl.networks.target import Target
from tests.algorithms.networks import Normed, Pretrained, data_for
from tests.algorithms.parts import box, built, changed, logged, rollout_of, weights_of
from tests.helpers import assert_same_weights, fit, tiny


def batches_seen(network):
    [norm] = [each for each in network.modules() if isinstance(each, nn.BatchNorm1d)]
    return int(norm.num_batches_tracked)


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        # 6 rollouts of 10 rows, in 2 passes. Each leaves one row over from a minibatch of 9.
        (PPO, {"batch_size": 9, "target_kl": 1e9}, {"features": 12}),
        (TRPO, {"batch_size": 9}, {"actor": 6, "critic": 12}),
        (NPG, {"batch_size": 9}, {"actor": 6, "critic": 12}),
        (DAC, {"batch_size": 9}, {"heads": 24}),
        (OptionCritic, {}, {"heads": 6, "target_heads": 6}),
    ],
)
def test_batch_norm_learns_its_statistics_from_updates_alone(kind, settings, expected):
    watching = [OptionUsage(every=10)] if "heads" in expected else []
    agent = fit(tiny(kind, encoder=Normed, **settings), data_for(kind), callbacks=watching)
    assert {name: batches_seen(getattr(agent, name)) for name in expected} == expected
    assert all(each.training for name, each in agent.named_modules() if not name.startswith("target"))


def test_an_algorithm_of_your_own_bootstraps_from_a_single_row():
    assert batches_seen(fit(tiny(A2C, encoder=Normed, batch_size=10), data_for(A2C)).actor) == 12


def test_sgees_filter_leaves_the_statistics_alone():
    agent = fit(tiny(SGEE, encoder=Normed, filter_prob=1.0), data_for(SGEE))
    assert batches_seen(agent.actor) == agent.progress.updates // 2 > 0


def test_ppo_compares_with_the_policy_as_it_acted():
    agent, given = built(PPO, box(3), encoder=Normed), []
    rollout = rollout_of(agent.eval(), states=3)
    acted = agent.distribution(agent.features(rollout.obs.flatten(0, 1))).log_prob(rollout.action.flatten(0, 1))
    agent.minibatches = lambda samples: given.append(samples) or []
    agent.train().learn(rollout)
    torch.testing.assert_close(given[0].log_prob.flatten(), acted)


class Attending(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.embed, self.attend = nn.Linear(1, 8), nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        self.norm, self.never_used = nn.BatchNorm1d(8), nn.Linear(2, 2)

    def forward(self, obs):
        return self.norm(self.attend(self.embed(obs[..., None])).mean(dim=1))


def test_trpo_steps_within_its_limit_through_dropout_attention_and_unused_weights():
    agent = built(TRPO, Box(-1, 1, (2,)), extractor=Attending)
    before = weights_of(agent.actor)
    agent.learn(rollout_of(agent))
    found = logged(agent)
    assert found["trpo/rejected"] == 0
    assert 0 < found["trpo/kl"] <= agent.max_kl
    assert {name.rpartition(".")[2] for name in changed(agent.actor, before, 5)} >= {"embed", "attend", "norm"}


@pytest.mark.parametrize(
    ("kind", "setting"), [(PPO, "encoder"), (TRPO, "extractor"), (TD3, "extractor"), (OptionCritic, "encoder")]
)
def test_a_frozen_part_stays_as_given(kind, setting):
    given = Pretrained()
    make_agent = partial(tiny, kind, **{setting: given})
    first = fit(make_agent(), data_for(kind, steps=30), "run")
    resumed = fit(make_agent(), data_for(kind), "run", ckpt_path="run/checkpoints/last.ckpt")
    for agent in (first, resumed, load("run", **{setting: given}).eval().train()):
        copies = {name: each for name, each in agent.named_modules() if isinstance(each, Pretrained)}
        assert copies
        for name, each in copies.items():
            assert_same_weights(each.backbone.state_dict(), given.backbone.state_dict())
            assert not any(part.training for part in each.backbone.modules())
            assert each.top.training != name.startswith("target")
            assert not torch.equal(each.top.weight, given.top.weight)
        assert all(each.requires_grad for optimizer in agent.configure_optimizers() for each in optimizer.state)


def test_finding_the_number_of_features_disturbs_nothing():
    encoder = built(DQN, box(3), data_for(DQN).spaces()[1], extractor=Normed).q[0]
    assert (encoder.size, batches_seen(encoder)) == (5, 0)
    assert all(each.training for each in encoder.modules())


def test_a_target_keeps_constants_and_counts_right():
    source, mask = nn.BatchNorm1d(2), torch.tensor([0, -torch.inf])
    source.register_buffer("mask", mask.clone())
    source.frozen_mask = nn.Parameter(mask.clone(), requires_grad=False)
    source.order = nn.Parameter(torch.tensor([1, 0]), requires_grad=False)
    target = Target(source)
    source(torch.randn(4, 2))
    nn.init.constant_(source.weight, 3)
    target.follow(0.25)
    assert_same_weights(target.network.state_dict(), source.state_dict() | {"weight": torch.full((2,), 1.5)})


def test_a_target_may_have_no_weights():
    source = nn.BatchNorm1d(2, affine=False)
    target = Target(source)
    source(torch.randn(4, 2))
    target.follow(0.25)
    assert_same_weights(target.network.state_dict(), source.state_dict())
