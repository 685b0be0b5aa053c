import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete

from lightning_rl import CQL, DQN, OfflineData
from tests.algorithms.parts import assert_near, built, fix_output, floats, measured, transitions
from tests.helpers import fit, tiny


def chain(actions):
    """Of two steps. Only the rarer first action leads to the state in which the rarer second one is rewarded."""
    first, second = np.random.default_rng(0).random((2, 500)) < 0.3
    return {
        "observations": np.column_stack([np.zeros(500), 2.0 * first - 1]).ravel(),
        "actions": np.take(actions, np.column_stack([first, second]).ravel().astype(int)),
        "rewards": np.column_stack([np.zeros(500), first & second]).ravel(),
        "terminals": np.arange(1000) % 2,
        "timeouts": np.zeros(1000),
    }


def test_the_loss_is_that_of_double_dqn_plus_the_penalty():
    agent = built(CQL, actions=Discrete(3), alpha=2, adapt_alpha=False)
    fix_output(agent.q, 1, 3, 2)
    fix_output(agent.target_q, 10, 20, 30)
    batch = transitions(2, action=torch.tensor([0, 2]), reward=floats(1, 1.5), discount=floats(0.5, 0))
    td, penalty = (50 + 0.125) / 2, math.log(math.e + math.e**3 + math.e**2) - 1.5
    expected = {"loss/td": td, "loss/penalty": penalty, "loss/q": td + 2 * penalty, "dqn/q": 1.5}
    assert measured(agent, batch) == pytest.approx(expected)


def test_equal_values_give_the_logarithm_of_their_count():
    batch = transitions(2, action=torch.tensor([0, 4]))
    assert_near(built(CQL, actions=Discrete(5)).penalty(batch, torch.full((2, 5), 7.0)), math.log(5))


def test_the_optimum_in_one_state():
    agent = built(CQL, actions=Discrete(3), alpha=0.5, adapt_alpha=False, lr=0.02)
    action, rewards, shares = torch.tensor([0] * 6 + [1] * 3 + [2]), floats(0, 0.5, 0.3), floats(0.6, 0.3, 0.1)
    batch = transitions(10, obs=torch.zeros(10, 2), action=action, reward=rewards[action], discount=torch.zeros(10))
    for _ in range(250):
        agent.optimize(batch)
    q = agent.q(batch.obs)[0]
    assert 0.1 < (q - rewards).abs().max() < 1
    assert_near(shares * (q - rewards) + 0.5 * (q.softmax(dim=0) - shares), (0, 0, 0), 1e-3)


def test_the_target_is_copied_at_multiples_of_its_period():
    copied_after = []

    class Watched(CQL):
        def optimize(self, batch):
            if torch.equal(self.q[1][-1].bias, self.target_q.network[1][-1].bias):
                copied_after.append(self.progress.updates)
            super().optimize(batch)

    fit(tiny(Watched, target_every=45), OfflineData(chain([0, 1]), steps=140, held_out=0))
    assert copied_after == [0, 45, 90, 135]


@pytest.mark.filterwarnings("error:The actions")
@pytest.mark.parametrize(("actions", "alpha", "best"), [(["wait", "go"], 0.1, 1), ([5, 20], 0.1, 1), ([5, 20], 30, 0)])
def test_it_finds_the_delayed_reward_unless_it_must_clone(actions, alpha, best):
    agent = tiny(CQL, alpha=alpha, hidden=[16], batch_size=64, lr=0.02)
    policy = fit(agent, OfflineData(chain(actions), steps=200, held_out=0)).policy()
    assert policy([[0], [1]]).tolist() == [actions[best]] * 2
    assert policy.inspect([0])["q_values"].argmax() == agent.actions.labels.index(actions[best])


def test_its_weights_are_those_of_a_dqn():
    ours, theirs = (built(kind, actions=Discrete(3), duelling=True).state_dict() for kind in (CQL, DQN))
    assert {name: each.shape for name, each in ours.items() if "q." in name} == {
        name: each.shape for name, each in theirs.items() if "q." in name
    }
    assert any(name.startswith("target_q.") for name in ours)
