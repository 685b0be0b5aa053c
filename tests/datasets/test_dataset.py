import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from lightning_rl.data.datasets import read_dataset
from lightning_rl.utils.errors import InputError
from tests.datasets.logs import NEXT_OBSERVATIONS, small_log

PLANE = Box(-np.inf, np.inf, (2,))


def test_episode_returns():
    dataset = read_dataset(small_log(next_observations=NEXT_OBSERVATIONS))
    assert dataset.episode_returns().tolist() == [3, 12, 13]
    assert dataset.episode_lengths().tolist() == [3, 3, 2]


@pytest.mark.parametrize("listed", [False, True])
def test_subsample_keeps_whole_episodes(listed):
    episode = np.repeat(np.arange(33), np.arange(33) + 2)
    steps = np.arange(len(episode))
    log = {"observations": steps, "actions": steps, "rewards": episode, "episode": episode}
    full = read_dataset(log | ({"next_observations": steps + 1} if listed else {}))
    part = full.subsample(4, seed=0)
    chosen = part.rewards[part.ends].astype(int)
    assert len(set(chosen)) == len(chosen) == 8
    assert np.array_equal(part.episode_lengths(), full.episode_lengths()[chosen])
    assert np.array_equal(part.observations[part.rows], part.actions)
    assert np.array_equal(part.successors[part.successor_rows], part.actions + 1)
    assert (part.successors is part.observations) != listed
    assert len(part.observations) == np.isin(episode, chosen).sum()
    assert part.fingerprint() == full.subsample(4, seed=0).fingerprint() != full.subsample(4, seed=1).fingerprint()
    assert full.subsample(1.1, seed=0).ends.sum() == 30
    for ratio in (0.5, 34):
        with pytest.raises(InputError, match="number of episodes, 33"):
            full.subsample(ratio, seed=0)


@pytest.mark.parametrize("key", ["observations", "next_observations", "actions", "rewards", "terminals", "timeouts"])
def test_fingerprint_notices_one_changed_row(key):
    log = small_log(next_observations=NEXT_OBSERVATIONS.copy())
    before = read_dataset(log).fingerprint()
    log[key][{"timeouts": 4, "observations": 0}.get(key, 7)] = 1
    assert read_dataset(log).fingerprint() != before


@pytest.mark.parametrize(
    ("observation_space", "action_space", "message"),
    [
        (Box(0, 1, (3,)), Box(0, 60, (1,)), r"observations has shape \(2,\)"),
        (PLANE, Box(0, 60, (2,)), r"actions has shape \(1,\)"),
        (PLANE, Box(0, 59, (1,)), r"actions, row 6 .*\[60.\]"),
        (PLANE, Box(5, np.inf, (1,)), "actions, row 0"),
        (PLANE, Discrete(40), "actions, row 4"),
        (Dict(position=PLANE), Box(0, 60, (1,)), "observations .* do not match"),
    ],
)
def test_an_env_that_does_not_match(observation_space, action_space, message):
    dataset = read_dataset(small_log())
    dataset.check_against(PLANE, Box(0, 59.99, (1,)))
    dataset.check_against(PLANE, Discrete(61))
    with pytest.raises(InputError, match=message):
        dataset.check_against(observation_space, action_space)


def test_discrete_observations_must_be_in_range_and_whole():
    for observations, message in (
        (np.arange(8), "next_observations, row 6"),
        (np.arange(8) / 2, "^observations, row 1"),
    ):
        with pytest.raises(InputError, match=message):
            read_dataset(small_log(observations=observations)).check_against(Discrete(7), Discrete(61))


def test_spaces_without_an_env():
    dataset = read_dataset(small_log(actions=np.c_[np.arange(8), np.full(8, 5)]))
    observation_space, action_space = dataset.infer_spaces()
    assert observation_space == PLANE
    assert action_space.low == pytest.approx([0, 4.995]) and action_space.high == pytest.approx([6, 5.005])
    assert dataset.infer_spaces((0, [10, 20]))[1].high.tolist() == [10, 20]
    for action_range, message in (((0, 5), "actions, row 6"), ((9, 0), "low < high"), ((0, [1, 2, 3]), "of shape")):
        with pytest.raises(InputError, match=message):
            dataset.infer_spaces(action_range)
