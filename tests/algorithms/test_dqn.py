from itertools import pairwise

import pytest
import torch
from gymnasium.spaces import Discrete

from lightning_rl import DQN, EnvData
from tests.algorithms.parts import assert_near, built, changed, fix_output, floats, measured, transitions, weights_of
from tests.helpers import fit, tiny
from tests.toy_envs import Counter


def disagreeing(**settings):
    """The online network prefers action 1, and the target network action 2."""
    agent = built(DQN, actions=Discrete(3), **settings)
    fix_output(agent.q, 1, 3, 2)
    fix_output(agent.target_q, 10, 20, 30)
    return agent, transitions(2, action=torch.tensor([0, 2]), reward=floats(1, 1.5), discount=floats(0.5, 0))


@pytest.mark.parametrize(("double", "expected"), [(True, (11, 1.5)), (False, (16, 1.5))])
def test_the_target(double, expected):
    agent, batch = disagreeing(double_q=double)
    assert_near(agent.td_target(batch), expected)


@pytest.mark.parametrize(("settings", "of_ten"), [({}, 50), ({"use_huber": True}, 9.5)])
def test_the_loss_is_on_the_taken_action(settings, of_ten):
    assert measured(*disagreeing(**settings)) == pytest.approx({"loss/q": (of_ten + 0.125) / 2, "dqn/q": 1.5})


def test_an_update_moves_only_the_taken_actions_values():
    agent, batch = disagreeing(lr=0.1)
    before = weights_of(agent)
    agent.optimize(batch)
    assert changed(agent, before) == {"q"}
    assert_near(agent.q[1][-1].bias, (1.1, 3, 1.9))


def test_duelling_centres_the_advantages():
    agent = built(DQN, actions=Discrete(3), duelling=True)
    fix_output(agent.q, 10, 1, 2, 6)
    assert_near(agent.q(torch.zeros(1, 2)), [[8, 9, 13]])


def test_acting_is_epsilon_greedy_only_while_exploring():
    agent, _ = disagreeing(epsilon=0.3)
    obs = torch.zeros(20_000, 2)
    assert_near(agent.act(obs, explore=True).bincount() / len(obs), (0.1, 0.8, 0.1), 0.01)
    assert agent.act(obs, explore=False).unique().tolist() == [1]


def test_the_target_is_copied_at_multiples_of_its_period():
    copied_at = []

    class Watched(DQN):
        def optimize(self, batch):
            if torch.equal(self.q[1][-1].bias, self.target_q.network[1][-1].bias):
                copied_at.append(self.progress.steps)
            super().optimize(batch)

    fit(tiny(Watched, target_every=25), EnvData(lambda: Counter(discrete=True), steps=100, eval_episodes=0))
    assert copied_at == [20, 30, 50, 80, 100]  # the first update, then the cycles that pass 25, 50, 75 and 100


@pytest.mark.parametrize(("updates", "moves"), [(10, [0.005] * 10), (5, [1 - 0.995**2] * 5), (20, [0.005] * 10)])
def test_the_target_moves_once_for_every_interval_however_long_a_round_is(updates, moves):
    events = []

    class Noting(DQN):
        def build(self):
            super().build()
            self.target_q.follow = events.append

        def update(self, batch):
            events.append(None)
            super().update(batch)

    agent = tiny(Noting, target_every=1, tau=0.005, update_every=10, updates=updates, warmup_steps=0)
    fit(agent, EnvData("CartPole-v1", steps=10, eval_episodes=0))
    assert [each for each in events if each] == pytest.approx(moves)
    assert all(earlier is None or later is None for earlier, later in pairwise(events))  # spread among the updates
