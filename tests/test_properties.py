"""Seeded property tests, each against a plain loop."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_rl.data.replay.pipeline import NStep
from lightning_rl.functional.returns import bootstrapped_returns, generalized_advantages
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.description import describe_space, rebuild_space
from lightning_rl.spaces.observations import Observations
from tests.helpers import assembled, buffer_for, rows_of

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)
seeds = st.integers(0, 2**32 - 1)


@quick
@given(
    seeds, st.integers(3, 12), st.integers(1, 3), st.integers(1, 4), st.lists(st.integers(1, 9), min_size=1, max_size=5)
)
def test_the_buffer_holds_the_newest_rows_and_sums_them_within_episodes(seed, capacity, envs, n_step, chunks):
    random, total = np.random.default_rng(seed), sum(chunks) * envs
    number, reward = torch.arange(total).float()[:, None], torch.tensor(random.random(total), dtype=torch.float32)
    end = torch.tensor(random.random(total) < 0.3)
    discount = 0.5 * ~(end & torch.tensor(random.random(total) < 0.5))
    no_pixels = torch.zeros(total, 0)
    rows = rows_of(number, no_pixels, -number, reward, discount, number + 0.5, no_pixels, envs=envs, end=end)

    def new_buffer():
        return buffer_for(capacity, spaces.Box(0, 1, (1,)), spaces.Box(0, 1, (1,)), envs, n_step)

    buffer = new_buffer()
    for chunk in torch.arange(total).split([envs * length for length in chunks]):
        buffer.add(rows.select(chunk))
        saved, buffer = buffer.state(), new_buffer()
        buffer.restore(saved)

    got = assembled(buffer, np.arange(len(buffer)), NStep(n_step))
    firsts = got.vector.flatten().long().tolist()
    assert sorted(firsts) == list(range(total))[-capacity:]
    for position, first in enumerate(firsts):
        summed, weight = 0, 1
        for last in range(first, min(total, first + n_step * envs), envs):
            summed, weight = summed + weight * reward[last], weight * discount[last]
            if end[last]:
                break
        found = [column[position].item() for column in (got.action, got.reward, got.discount, got.next_vector)]
        assert found == pytest.approx([-first, float(summed), float(weight), last + 0.5])


@quick
@given(seeds, st.integers(1, 40), st.floats(0, 1), st.floats(0, 1))
def test_returns_and_advantages_equal_their_recurrences(seed, length, gamma, gae_lambda):
    generator = torch.Generator().manual_seed(seed)
    reward, value, next_value, *draws = torch.rand(5, length, 2, generator=generator, dtype=torch.float64)
    end = draws[0] < 0.2
    discount = gamma * (~(end & (draws[1] < 0.5))).double()
    advantages, returns = torch.zeros(2, length + 1, 2, dtype=torch.float64)
    for time in reversed(range(length)):
        error = reward[time] + discount[time] * next_value[time] - value[time]
        advantages[time] = error + torch.where(end[time], 0, gamma * gae_lambda * advantages[time + 1])
        stop = end[time] | (time == length - 1)
        returns[time] = reward[time] + discount[time] * torch.where(stop, next_value[time], returns[time + 1])
    torch.testing.assert_close(
        generalized_advantages(reward, discount, end, value, next_value, gae_lambda), advantages[:-1]
    )
    torch.testing.assert_close(bootstrapped_returns(reward, discount, end, next_value), returns[:-1])


@st.composite
def action_spaces(draw):
    random, shape = np.random.default_rng(draw(seeds)), tuple(draw(st.lists(st.integers(1, 3), min_size=1, max_size=2)))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    low = random.uniform(-50, 50, shape).astype(dtype)
    return draw(
        st.sampled_from(
            [
                spaces.Box(low, (low + random.uniform(0.5, 100, shape)).astype(dtype), dtype=dtype),
                spaces.Discrete(random.integers(1, 6), start=random.integers(-9, 9)),
                spaces.MultiDiscrete(random.integers(1, 5, shape), start=random.integers(-9, 9, shape)),
                spaces.MultiBinary(shape),
            ]
        )
    )


@quick
@given(action_spaces(), seeds)
def test_actions_map_into_the_space_and_back(space, seed):
    torch.manual_seed(seed)
    actions = Actions(space)
    inner = actions.uniform(20)
    torch.testing.assert_close(actions.from_env(actions(inner)), inner, atol=1e-4, rtol=0)
    wild = inner if actions.choices else 3 * inner
    assert all(space.contains(action) for action in actions.cast(actions(wild).numpy()))
    if not actions.choices:
        ends = actions(torch.tensor([-1.0, 1.0])[:, None].expand(2, actions.size))
        np.testing.assert_allclose(ends, [space.low, space.high], atol=1e-4)


nested_spaces = st.recursive(
    action_spaces(),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)


@quick
@given(nested_spaces, seeds)
def test_packing_loses_nothing_and_a_described_space_comes_back_equal(space, seed):
    assert rebuild_space(describe_space(space)) == space
    space.seed(seed)
    obs, observations = space.sample(), Observations(space)
    vector, pixels, batched = observations.pack(obs)
    numbers = np.concatenate([np.ravel(leaf.take(obs)) for leaf in observations.leaves]).astype(np.float32)
    assert (sorted(vector[0]), pixels.size, batched) == (sorted(numbers), 0, False)
    assert all(
        value in choice for value, choice in zip(vector[0, len(observations.low) :], observations.choices, strict=True)
    )
