from pathlib import Path

import gymnasium
import numpy as np
import pytest

from lightning_rl.envs.d4rl_scores import normalized_score

LOGS = Path(__file__).parents[3] / "shared" / "data"


def make(task):
    pytest.importorskip("mujoco")
    env = gymnasium.make(f"lightning_rl/{task}D4RL-v0").unwrapped
    env.reset(seed=0)
    return env


@pytest.mark.parametrize(
    ("task", "masses"),
    [
        ("Hopper", [3.5343, 3.9270, 2.7143, 5.0894]),
        ("Walker2d", [3.5343] + [3.9270, 2.7143, 2.9405] * 2),
        ("HalfCheetah", [6.3603, 1.5352, 1.5809, 1.0692, 1.4256, 1.1789, 0.8499]),
    ],
)
def test_body_masses(task, masses):
    assert make(task).model.body_mass[1:] == pytest.approx(masses, abs=1e-4)


def test_half_cheetah_prints_and_writes_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    make("HalfCheetah")
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("task", ["Hopper", "Walker2d"])
def test_alive_bonus_is_paid_on_the_fall(task):
    env, terminated = make(task), False
    while not terminated:
        _, reward, terminated, _, info = env.step(np.zeros(env.action_space.shape))
    assert reward - info["x_velocity"] == pytest.approx(1)


@pytest.mark.parametrize("task", ["Hopper", "HalfCheetah", "Walker2d"])
def test_logged_actions_lead_to_logged_states(task):
    paths = sorted(LOGS.glob(f"{task.lower()}-*.hdf5"))
    if not paths:
        pytest.skip("needs D4RL logs")
    h5py = pytest.importorskip("h5py")
    env = make(task)
    positions = env.model.nq - 1  # x is not observed
    errors = []
    for path in paths:
        with h5py.File(path) as file:
            log = {key: file[key][()] for key in file}
        usable = ~log["terminals"]
        if task != "HalfCheetah":  # a clipped velocity hides the state
            usable &= np.abs(log["observations"][:, positions:]).max(axis=1) < 10
        for row in np.random.default_rng(0).choice(np.flatnonzero(usable), 300, replace=False):
            state = log["observations"][row]
            env.set_state(np.r_[0, state[:positions]], state[positions:])
            observation, reward, *_ = env.step(log["actions"][row])
            errors.append(
                [np.abs(observation - log["next_observations"][row]).max(), abs(reward - log["rewards"][row])]
            )
    assert np.median(errors, axis=0).max() < 1e-5
    assert np.quantile(errors, 0.95, axis=0).max() < 1e-4


@pytest.mark.parametrize(
    ("env_id", "episode_return", "score"),
    [
        ("lightning_rl/HopperD4RL-v0", 3234.3, 100),
        ("lightning_rl:lightning_rl/HalfCheetahD4RL-v0", -280.178953, 0),
        ("lightning_rl/Walker2dD4RL-v0", 3409, 74.2),
        ("Hopper-v5", 1327, 41.4),
        ("HalfCheetah", 4866, 41.45),
        ("Walker2d-v4", 1.629008, 0),
        ("HopperBulletEnv-v0", 1, None),
        ("mine/Hopper-v0", 1, None),
        ("Pendulum-v1", 1, None),
    ],
)
def test_normalized_score(env_id, episode_return, score):
    assert normalized_score(env_id, episode_return) == pytest.approx(score, abs=0.05)
