import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from lightning_rl.data.datasets import read_dataset
from lightning_rl.utils.errors import InputError
from tests.datasets.logs import pairs

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")
LINE = Box(-99, 99, (1,), np.float64)


def episode(observations, *, steps=2, terminated=False, rewards=None, actions=None):
    last = np.arange(steps) == steps - 1
    return minari.data_collector.EpisodeBuffer(
        observations=observations,
        actions=np.ones((steps, 1)) if actions is None else actions,
        rewards=rewards or [1.0] * steps,
        terminations=last & terminated,
        truncations=last & (not terminated),
    )


def walk(*positions):
    return np.float64(positions)[:, None]


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def record(episodes, observation_space=LINE, action_space=LINE, **metadata):
        minari.create_dataset_from_buffers(
            "tests/walk-v0", episodes, observation_space=observation_space, action_space=action_space
        )
        path = tmp_path / "tests/walk-v0/data/metadata.json"
        merged = json.loads(path.read_text()) | metadata
        path.write_text(json.dumps({key: value for key, value in merged.items() if value is not None}))
        return tmp_path / "tests/walk-v0"

    return record


def test_by_id_or_path_without_building_the_env(record):
    folder = record(
        [episode(walk(0, 1, 2)), episode(walk(10, 11, 12), terminated=True), episode(walk(20, 21), steps=1)],
        env_spec=json.dumps({"id": "Walk-v0", "entry_point": "not_installed:Walk"}),
        ref_min_score=-1,
        ref_max_score=4,
    )
    for source in ("tests/walk-v0", folder, folder / "data", folder / "data/main_data.hdf5"):
        dataset = read_dataset(source)
        assert pairs(dataset) == [(0, 1), (1, 2), (10, 11), (11, None), (20, 21)]
        assert dataset.episode_returns().tolist() == [2, 2, 1]
        assert dataset.successors is dataset.observations
        assert dataset.observations.dtype == dataset.actions.dtype == dataset.rewards.dtype == np.float32
        assert dataset.reference_scores == (-1, 4)
        assert dataset.infer_spaces() == (LINE, LINE)


def test_discrete_spaces(record):
    dataset = read_dataset(record([episode([4, 2, 0], actions=[1, 0])], Discrete(5), Discrete(2)))
    assert dataset.observations.tolist() == [[4], [2], [0]]
    assert dataset.actions.tolist() == [1, 0] and dataset.actions.dtype == np.int64
    assert dataset.reference_scores is None
    dataset.check_against(Discrete(5), Discrete(2))
    with pytest.raises(InputError, match=r"actions \(Discrete\(2\)\)"):
        dataset.check_against(Discrete(5), Discrete(3))


def test_images_stay_bytes(record):
    frames = np.full((3, 32, 32, 3), 128, np.uint8)
    dataset = read_dataset(record([episode(frames)], Box(0, 255, (32, 32, 3), np.uint8)))
    assert dataset.observations.dtype == np.uint8 and np.array_equal(dataset.observations, frames)


@pytest.mark.parametrize(
    ("second", "metadata", "message"),
    [
        ({"observations": walk(0, 1)}, {}, "Episode 1 has 2 rewards and so needs 3 observations"),
        ({"rewards": [0, np.nan]}, {}, "rewards, episode 1, step 1"),
        ({}, {"total_steps": 3}, "counts 3 steps"),
        ({}, {"total_steps": 5}, "counts 5 steps"),
        ({}, {"data_format": "tape"}, "Minari cannot read"),
    ],
)
def test_damaged_datasets(record, second, metadata, message):
    folder = record([episode(walk(0, 1, 2)), episode(**{"observations": walk(0, 1, 2)} | second)], **metadata)
    with pytest.raises(InputError, match=message):
        read_dataset(folder)


def test_spaces_are_not_recovered_from_the_env(record):
    folder = record([episode(walk(0, 1, 2))])
    (folder / "data/metadata.json").write_text(json.dumps({"env_spec": json.dumps({"id": "CartPole-v1"})}))
    with pytest.raises(InputError, match="does not state the observation and action spaces"):
        read_dataset(folder)


def test_refusals(record, tmp_path):
    folder = record([episode({"position": walk(0, 1, 2)})], Dict(position=LINE))
    for source, message in (
        (folder, "Dict space"),
        ("tests/run-v0", "minari download"),
        (tmp_path, "no data/metadata"),
    ):
        with pytest.raises(InputError, match=message):
            read_dataset(source)
    with pytest.raises(InputError, match="describes itself"):
        read_dataset(folder, columns={"rewards": "gains"})
