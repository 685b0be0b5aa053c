import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from lightning_rl import PPO, EnvData, load
from lightning_rl.data.datasets import read_dataset
from tests.helpers import fit, run_cli, tiny
from tests.toy_envs import Counter

minari = pytest.importorskip("minari")

COUNTER = ("--random", "--data.env", "tests.toy_envs:Counter-v0")


class Overwriting(Counter):
    def __init__(self):
        super().__init__()
        self.shown = np.zeros(1, np.float32)

    def observe(self):
        self.shown[0] = self.count
        return self.shown


gym.register("Overwriting-v0", Overwriting)


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))


def record(*arguments, out="log"):
    outcome = run_cli("record", *arguments, "--out", out)
    assert outcome.status == 0, outcome.err
    return outcome


def test_a_checkpoint_is_recorded_under_an_id_that_minari_can_replay():
    fit(tiny(PPO), EnvData("Pendulum-v1", 20, max_episode_steps=6, eval_episodes=0), "run")
    assert "(12 steps in 2 episodes)" in record("--ckpt_path", "run", "--episodes", 2, out="swing/ppo-v0").out
    assert list(minari.list_local_datasets()) == ["swing/ppo-v0"]
    assert minari.namespace.list_local_namespaces() == ["swing"]
    dataset, policy = minari.load_dataset("swing/ppo-v0"), load("run").policy()
    env = dataset.recover_environment()
    for episode, facts in zip(dataset, dataset.storage.get_episode_metadata([0, 1]), strict=True):
        assert np.array_equal(env.reset(seed=facts["seed"])[0], episode.observations[0])
        for time, action in enumerate(episode.actions):
            assert np.array_equal(policy(episode.observations[time]), action)
            obs, reward, _, truncated, _ = env.step(action)
            assert np.array_equal(obs, episode.observations[time + 1])
            assert (reward, truncated) == (episode.rewards[time], episode.truncations[time])
    assert len(read_dataset("swing/ppo-v0")) == 12


@pytest.mark.parametrize(
    ("wrappers", "limit", "length"),
    [
        ("[{MaxAndSkipObservation: {skip: 4}}]", 60, 60),
        ("[{MaxAndSkipObservation: {skip: 4}}]", "null", 50),
        ("[{TimeLimit: {max_episode_steps: 12}}, {MaxAndSkipObservation: {skip: 4}}]", 9, 3),
        ("[{MaxAndSkipObservation: {skip: 2}}, {TimeLimit: {max_episode_steps: 7}}]", "null", 7),
    ],
)
def test_the_recovered_env_has_the_recorded_length_when_frames_are_skipped(wrappers, limit, length):
    options = ("--data.env", "Pendulum-v1", "--data.wrappers", wrappers, "--data.max_episode_steps", limit)
    record("--random", *options, "--episodes", 1, "--seed", 3)
    dataset = minari.MinariDataset("log/data")
    env, episode = dataset.recover_environment(), dataset[0]
    env.reset(seed=3)
    steps = [env.step(action) for action in episode.actions]
    assert [step[3] for step in steps] == [False] * (length - 1) + [True]
    assert np.array_equal(steps[-1][0], episode.observations[-1])


def test_a_count_of_steps_cuts_the_last_episode_short():
    record(*COUNTER, "--data.env_kwargs", "{terminate: true}", "--steps", 8, out="my logs/día 1")
    episodes = list(minari.MinariDataset("my logs/día 1/data"))
    assert [each.observations.ravel().tolist() for each in episodes] == [[0, 1, 2, 3], [0, 1, 2, 3], [0, 1, 2]]
    assert [(each.terminations[-1], each.truncations[-1]) for each in episodes] == [(1, 0), (1, 0), (0, 1)]
    assert read_dataset("my logs/día 1").episode_lengths().tolist() == [3, 3, 2]


def test_an_env_that_reuses_its_array_is_recorded_as_it_was():
    record("--random", "--data.env", "Overwriting-v0", "--episodes", 1)
    assert read_dataset("log").observations.ravel().tolist() == [0, 1, 2, 3]


def test_images_lose_nothing():
    options = ("--data.env", "lightning_rl/FourRooms-v0", "--data.wrappers", "[RenderedObservation]")
    record("--random", *options, "--steps", 3, "--seed", 5)
    dataset = minari.MinariDataset("log/data")
    first, _ = dataset.recover_environment().reset(seed=5)
    assert first.shape == (104, 104, 3)  # large enough that Minari would make it a JPEG
    assert np.array_equal(dataset[0].observations[0], first)
    assert np.array_equal(read_dataset("log").observations[0], first)


def test_dict_observations_are_recorded_and_read_back():
    record("--random", "--data.env", "tests.pixels.envs:LampAndSwitch-v0", "--episodes", 1)
    assert "lamp" in read_dataset("log").observation_space.spaces
    assert minari.MinariDataset("log/data")[0].observations["lamp"].shape == (2, 8, 8, 1)


@pytest.mark.parametrize("out", ["log", "ours/log-v0"])
def test_nothing_is_overwritten(out):
    record(*COUNTER, "--steps", 2, out=out)
    outcome = run_cli("record", *COUNTER, "--steps", 5, "--out", out)
    assert outcome.status == 2
    assert "exists already" in outcome.err
    assert len(read_dataset(out)) == 2


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((), "--out"),
        (("--out", "a/log-v0"), "namespace"),
        (("--out", "log.csv"), "folder"),
        (("--out", "file/log"), "Cannot write"),
    ],
)
def test_a_bad_destination_is_refused_before_the_first_step(arguments, complaint):
    Path("file").touch()
    faulty = ("--data.env", "tests.toy_envs:Faulty-v0", "--data.env_kwargs", "{fault: raise, at: 1}")
    outcome = run_cli("record", "--random", *faulty, *arguments)
    assert outcome.status == 2
    assert complaint in outcome.err


def test_a_failure_leaves_no_half_dataset():
    faulty = ("--data.env", "tests.toy_envs:Faulty-v0", "--data.env_kwargs", "{fault: raise, at: 10}")
    outcome = run_cli("record", "--random", *faulty, "--out", "logs/log")
    assert "the valve is stuck" in outcome.err
    assert list(Path("logs").iterdir()) == []


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    assert '"offline" extra' in run_cli("record", *COUNTER, "--out", "log").err
