"""`actor_weight_decay` shrinks the actor by a share that follows the learning rate, and touches nothing else."""

import pytest
import torch
from torch.testing import assert_close

from lightning_rl import BC, ReBRAC
from tests.algorithms.parts import built, transitions, weights_of

KINDS = [(BC, {}), (ReBRAC, {"critic_penalty": 0})]


def after_an_update(kind, settings, **flags):
    agent = built(kind, lr=0.01, **settings)
    next(agent.actor.parameters()).requires_grad_(False)
    agent.updater.measure(transitions(), flags)
    return agent


@pytest.mark.parametrize(("kind", "settings"), KINDS)
def test_only_the_actors_learning_weights_shrink(kind, settings):
    plain, decayed = (after_an_update(kind, settings | {"actor_weight_decay": decay}) for decay in (0, 20))
    for (name, before), after in zip(plain.named_parameters(), decayed.parameters(), strict=True):
        shrinks = name.startswith("actor.") and before.requires_grad
        assert_close(after, before * (0.8 if shrinks else 1))


def test_rebracs_actor_keeps_its_weights_between_its_updates():
    before = weights_of(built(ReBRAC).actor)
    agent = after_an_update(ReBRAC, {"critic_penalty": 0, "actor_weight_decay": 20}, actor_due=False)
    assert all(torch.equal(before[name], weight) for name, weight in agent.actor.state_dict().items())
