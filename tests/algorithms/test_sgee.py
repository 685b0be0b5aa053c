from types import SimpleNamespace

import pytest
import torch

from lightning_rl import SGEE, EnvData
from lightning_rl.data.batches import Rows
from tests.algorithms.parts import assert_near, box, built, floats, linear_critics, logged, steps_of
from tests.helpers import fit, rows_of, tiny
from tests.toy_envs import Counter


def sgee(**settings):
    """Q₁(s, a) = s, so that an episode's states spell out its values."""
    defaults = {"hidden": [], "gamma": 0.5, "filter_prob": 1, "warmup_steps": 0}
    agent = built(SGEE, observations=box(1), **defaults | settings)
    linear_critics(agent.critics, (1, 0, 0), (0, 0, -50))
    return agent


def episode(reward=(1, 0, 2, 4), q=(3, 1, 4, 5), final_q=None):
    """It terminates, or with `final_q` it is truncated. The action is the step's number."""
    states, no_pixels = floats(*q[: len(reward)], final_q or 99)[:, None], torch.zeros(len(reward), 0)
    discount = floats(*[0.5] * (len(reward) - 1), 0.5 if final_q else 0)
    numbers = torch.arange(len(reward)).float()[:, None]
    rows = rows_of(states[:-1], no_pixels, numbers, floats(*reward), discount, states[1:], no_pixels)
    return Rows(rows, filter_weight=torch.ones(len(reward)))


def admitted(agent, rows):
    return agent.admit(rows).nonzero().flatten().tolist()


def store(stream, rows):
    return stream.store(Rows(rows, end=torch.arange(rows.count) == rows.count - 1))


def stored(stream, column="action"):
    return stream.buffer.columns[column][: len(stream.buffer)].flatten().tolist()


def test_advantage_after_a_termination_admits_ties():
    agent = sgee()
    assert admitted(agent, episode()) == [1, 2]
    assert logged(agent) == {"sgee/admitted": 0.5}


@pytest.mark.parametrize(("final_q", "returns"), [(None, (2, 2, 4, 4)), (8, (2.5, 3, 6, 8))])
def test_the_threshold_is_the_discounted_return(final_q, returns):
    assert admitted(sgee(), episode(q=returns, final_q=final_q)) == [0, 1, 2, 3]
    assert admitted(sgee(), episode(q=[each + 0.001 for each in returns], final_q=final_q)) == []


def test_a_truncated_episode_bootstraps_and_is_stored_as_not_terminal():
    stream = sgee().make_stream(EnvData(Counter))
    store(stream, episode(final_q=8))
    assert stored(stream) == [1, 2, 3]
    assert stored(stream, "discount") == [0.5, 0.5, 0.5]


@pytest.mark.parametrize("q", [(3, 1, 4, 5), (1e6, -1e6, 0, 0)])
@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ((1, 0, 2, 4), [0, 1, 2]),
        ((1, 1, 1, 1), [0, 1]),
        ((1, 1, 1, -100), [0, 1]),
        ((-1, -1, -1, -1), [2, 3]),
        ((0, 0, 0, -100), [0, 1, 2, 3]),
        ((-0.3,), [0]),
    ],
)
def test_the_reference_rule_ignores_the_critic(reward, expected, q):
    assert admitted(sgee(admission="reference"), episode(reward, q)) == expected


@pytest.mark.parametrize(("q", "expected"), [(1e6, []), (-1e6, [0, 1, 2, 3])])
def test_a_constant_critic_admits_all_or_nothing(q, expected):
    stream = sgee().make_stream(EnvData(Counter))
    assert store(stream, episode(q=[q] * 4)) == 4  # the updates are earned either way
    assert stored(stream) == expected


def test_the_filter_is_drawn_once_for_each_episode():
    assert admitted(sgee(filter_prob=0), episode(q=[1e6] * 4)) == [0, 1, 2, 3]
    agent, rows = sgee(admission="reference", filter_prob=0.6), episode((1, 1, 1, 1))
    counts = torch.stack([agent.admit(rows).sum() for _ in range(1500)])
    assert counts.unique().tolist() == [2, 4]
    assert_near(counts.float().mean() / 4, 0.7, 0.02)


def test_poor_steps_weigh_as_much_in_the_critics_loss_as_if_none_were_dropped():
    agent = sgee(filter_prob=0.75, buffer_size=2000)
    stream = agent.make_stream(EnvData(Counter))
    for _ in range(400):
        store(stream, episode())
    steps, weights = (floats(*stored(stream, name)) for name in ("action", "filter_weight"))
    assert_near(steps.long().bincount(weights) / 400, (1, 1, 1, 1), 0.2)
    batch = SimpleNamespace(filter_weight=floats(4, 1))
    assert_near(agent.prioritized_mean(batch, floats(1, 2), floats(1, 2)), 3)


def test_the_prefill_is_unfiltered_and_admitted_steps_wrap_around_in_time_order():
    stream = sgee(buffer_size=5, warmup_steps=8).make_stream(EnvData(Counter))
    assert [store(stream, episode((-7,) * 4, q=[1e6] * 4)) for _ in range(2)] == [0, 0]
    assert (stream.buffer.written % 5, stored(stream, "reward")) == (3, [-7] * 5)
    store(stream, episode(final_q=8))
    assert (stream.buffer.written % 5, stored(stream, "reward")) == (1, [4, -7, -7, 0, 2])


def test_episodes_of_several_envs_are_put_together_across_cycles():
    stream = sgee(filter_prob=0).make_stream(EnvData(Counter, num_envs=2))
    env = torch.tensor([0, 1, 0, 1])
    assert stream.store(Rows(episode((10, 20, 11, 21)), env=env, end=floats(0, 1, 0, 0).bool())) == 4
    assert stream.store(Rows(episode((12, 22, 13, 23)), env=env, end=floats(1, 0, 0, 1).bool())) == 8
    assert stored(stream, "reward") == [20, 10, 11, 12, 21, 22, 23]
    assert [(rows.env.tolist(), rows.reward.tolist()) for rows in stream.pending] == [([0], [13])]


def test_one_episode_earns_200_updates():
    class Watched(SGEE):
        def build(self):
            super().build()
            self.averaged = []
            self.target_actor.follow = self.target_critics.follow = self.averaged.append

    agent = tiny(Watched, hidden=[], warmup_steps=0, updates=SGEE.updates, filter_prob=0)
    fit(agent, EnvData(lambda: Counter(limit=30), steps=30, eval_episodes=0))
    assert (steps_of(agent.critic_optimizer), steps_of(agent.actor_optimizer)) == (200, 100)
    assert agent.averaged == [0.005] * 2 * 100
    assert [rows.count for rows in agent.run.stream.pending] == [0]
