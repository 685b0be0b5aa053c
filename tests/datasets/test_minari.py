import json
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple

from lightning_rl import BC, OfflineData, load
from lightning_rl.data.datasets import read_dataset
from lightning_rl.utils.errors import InputError
from tests.datasets.logs import pairs
from tests.helpers import assert_same_weights, fit, run_cli, tiny
from tests.toy_envs import Sampled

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
        assert dataset.env_id == "Walk-v0"
        assert dataset.infer_spaces() == (LINE, LINE)


def test_discrete_spaces(record):
    dataset = read_dataset(record([episode([4, 2, 0], actions=[1, 0])], Discrete(5), Discrete(2)))
    assert dataset.observations.tolist() == [[4], [2], [0]]
    assert dataset.actions.tolist() == [1, 0] and dataset.actions.dtype == np.int64
    assert dataset.reference_scores is None
    dataset.check_against(Discrete(5), Discrete(2))
    with pytest.raises(InputError, match=r"actions \(Discrete\(2\)\)"):
        dataset.check_against(Discrete(5), Discrete(3))


def test_nested_observations_are_packed_as_the_policy_packs_them(record):
    space = Dict(arm=Tuple([Discrete(3, start=1), LINE]), camera=Box(0, 255, (8, 8, 1), np.uint8), speed=LINE)
    frames = np.arange(3 * 64, dtype=np.uint8).reshape(3, 8, 8, 1)
    obs = {"arm": (np.array([3, 1, 2]), walk(0, 1, 2)), "camera": frames, "speed": walk(5, 6, 7)}
    folder = record([episode(obs), episode(obs)], space)
    for env in (None, partial(Sampled, space, LINE)):
        rows, _ = OfflineData(folder, env=env, subsample=2).split(0.99)
        batch, (vector, pixels, _) = rows.gather(np.arange(2)), rows.observations.pack(obs)
        assert batch.vector.tolist() == vector[:2].tolist() == [[0, 5, 3], [1, 6, 1]]
        assert batch.next_vector.tolist() == vector[1:].tolist()
        assert np.array_equal(batch.pixels, pixels[:2]) and np.array_equal(batch.next_pixels, pixels[1:])
    with pytest.raises(InputError, match="do not match"):
        OfflineData(folder, env=partial(Sampled, Dict(speed=LINE), LINE)).split(0.99)


def test_text_parts_are_labels(record):
    orders = {"go left": -50.0, "go right": 50.0}
    episodes = [
        episode({"order": [order] * 3, "place": walk(0, 1, 2)}, actions=np.full((2, 1), push))
        for order, push in orders.items()
    ]
    data = OfflineData(record(episodes, Dict(order=Text(20), place=LINE)), steps=100)
    policy = fit(tiny(BC, lr=0.02), data).policy()
    assert policy({"order": "go left", "place": [1]}) < -30 < 30 < policy({"order": "go right", "place": [1]})
    with pytest.raises(InputError, match="'jump', which the policy's log never had"):
        policy({"order": "jump", "place": [1]})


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
    folder = record([episode(walk(0, 1, 2), actions={"push": walk(0, 1)})], action_space=Dict(push=LINE))
    for source, message in (
        (folder, "Dict space"),
        ("tests/run-v0", "minari download"),
        (tmp_path, "no data/metadata"),
    ):
        with pytest.raises(InputError, match=message):
            read_dataset(source)
    with pytest.raises(InputError, match="describes itself"):
        read_dataset(folder, columns={"rewards": "gains"})


def test_numbers_that_float32_merges_are_kept(record):
    dataset = read_dataset(record([episode(1.7e9 + walk(0, 1, 2)), episode(1.7e9 + walk(3, 4, 5))]))
    assert (dataset.observations - 1.7e9).ravel().tolist() == [0, 1, 2, 3, 4, 5]


FIT = ["fit", "--model", "BC", "--model.hidden", "[8]", "--data.dataset", "log", "--data.eval_episodes", 1]
FIT += ["--data.steps", 100, "--trainer.accelerator", "cpu"]


@pytest.fixture
def claim():
    """Records CartPole in `log`, and gives a way to change what the dataset says of its env."""
    assert run_cli("record", "--random", "--data.env", "CartPole-v1", "--episodes", 2, "--out", "log").status == 0
    path = Path("log/data/metadata.json")
    metadata = json.loads(path.read_text())

    def claim(**changes):
        path.write_text(json.dumps(metadata | {"env_spec": json.dumps(json.loads(metadata["env_spec"]) | changes)}))

    return claim


def test_the_recorded_env_adds_evaluations_and_changes_nothing_else(claim):
    assert "Evaluating in CartPole-v1" in run_cli(*FIT, "--data.steps", 200, "--out", "whole").err
    assert load("whole/checkpoints/last.ckpt").progress.evaluations
    claim(id="Gone-v0")
    assert run_cli(*FIT, "--out", "broken").status == 0
    assert not load("broken/checkpoints/last.ckpt").progress.evaluations
    claim()
    outcome = run_cli("fit", "--resume", "broken", "--data.steps", 200)
    assert outcome.status == 0, outcome.err
    whole, broken = (load(f"{run}/checkpoints/last.ckpt") for run in ("whole", "broken"))
    assert_same_weights(whole.state_dict(), broken.state_dict())
    assert whole.progress.evaluations == broken.progress.evaluations
    claim(id="Gone-v0")
    assert run_cli("fit", "--resume", "whole", "--data.steps", 300).status == 0


@pytest.mark.parametrize(
    ("changes", "env"),
    [
        ({"entry_point": "trap:Env"}, "CartPole-v1"),
        ({"kwargs": {"render_mode": "human"}}, "CartPole-v1"),
        ({"id": "trap:CartPole-v1"}, None),
        ({"id": "Gone-v0", "entry_point": "trap:Env"}, None),
        ({"id": "Machine-v0"}, None),
        ({"id": "Acrobot-v1"}, None),
        ({"id": 3}, None),
        ({"additional_wrappers": [{"name": "Wrap", "entry_point": "trap:Wrap", "kwargs": {}}]}, None),
        ({"kwargs": {"sutton_barto_reward": True}}, None),
        ({"kwargs": "none"}, None),
        ({"max_episode_steps": 20}, None),
    ],
)
def test_only_the_same_simulator_is_used_and_nothing_named_is_imported(claim, monkeypatch, tmp_path, changes, env):
    Path("trap.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(gym.registry, "Machine-v0", gym.envs.registration.EnvSpec("Machine-v0", "trap:Env"))
    claim(**changes)
    data = OfflineData("log")
    data.spaces()
    assert data.env == env
    assert "trap" not in sys.modules


def test_a_given_env_wins_with_a_warning(claim):
    claim(id="CartPole-v0")
    with pytest.warns(UserWarning, match="recorded in 'CartPole-v0', but is evaluated in CartPole-v1"):
        OfflineData("log", env="CartPole-v1").split(0.99)
