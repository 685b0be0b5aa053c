"""Batched envs from the command line, EnvPool, and the refusals."""

import json
import re
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from PIL import Image

from lightning_rl import BC, DQN, PPO, SAC, EnvData, InputError, OfflineData, RunError
from tests.batched.envs import LIMITS, MODES, Counters, Numbered
from tests.helpers import assert_same_weights, curves, fit, run_cli, sampled, tiny

SMALL = [
    "--model",
    "PPO",
    "--model.hidden",
    "[8]",
    "--model.rollout_steps",
    8,
    "--data.steps",
    64,
    "--data.num_envs",
    4,
]


def succeed(*arguments):
    outcome = run_cli(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


@pytest.mark.parametrize("env", [["CartPole-v1", "--data.vectorized", "true"], ["envpool:CartPole-v1"]])
def test_test_repeats_the_runs_evaluation_and_films_it(env):
    succeed("fit", *SMALL, "--data.env", *env, "--data.eval_episodes", 6, "--out", "run")
    summary = json.loads(Path("run/summary.json").read_text())
    printed = succeed(
        "test", "--ckpt_path", "run", "--episodes", 6, "--seed", summary["evaluation_seed"], "--gif", "a.gif"
    )
    assert re.findall(r"episode (\d)", printed) == list("123456")
    assert f"mean return {summary['last_evaluation']['mean']:.2f}" in printed
    assert Image.open("a.gif").n_frames > 1
    assert "over 2 episodes" in succeed("test", "--ckpt_path", "run", "--episodes", 2, "--data.env", "CartPole-v0")


@pytest.mark.parametrize("mode", MODES)
def test_record_writes_whole_episodes_with_their_true_last_observations(mode):
    env = ["--data.env", "tests.batched.envs:Counters", "--data.vectorized", "true", "--data.num_envs", 4]
    succeed(
        "record",
        "--random",
        *env,
        "--data.env_kwargs",
        f"{{mode: {mode.value}, tensors: true}}",
        "--episodes",
        6,
        "--out",
        "log",
    )
    episodes = list(minari.MinariDataset("log/data"))
    assert [each.observations.tolist() for each in episodes] == [
        [[env, count] for count in range(LIMITS[env] + 1)] for env in (0, 1, 2, 3, 0, 1)
    ]
    assert [(each.terminations[-1], each.truncations[-1]) for each in episodes] == [(False, True), (True, False)] * 3


def test_a_batched_model_can_be_judged_in_an_ordinary_env():
    class Plant(Numbered):
        def __init__(self, **_):
            super().__init__(1)

    data = EnvData(Counters, 40, num_envs=4, vectorized=True, eval_env=Plant, eval_episodes=2)
    assert fit(tiny(PPO), data).progress.evaluations[-1].mean == 6


def test_a_vector_env_object_needs_no_other_setting():
    agent = fit(tiny(PPO), EnvData(gym.make_vec("CartPole-v1", 3), 30, eval_episodes=2))
    assert (agent.progress.steps, len(agent.progress.evaluations)) == (30, 1)


def test_envpool_stores_true_transitions_and_follows_the_seed():
    def run(seed):
        data = EnvData("envpool:CartPole-v1", 120, num_envs=4, max_episode_steps=5, eval_episodes=0)
        return fit(tiny(DQN, update_every=12), data, seed=seed)

    agent = run(0)
    rows, plain = sampled(agent, *range(120)), gym.make("CartPole-v1").unwrapped
    for obs, action, next_obs in zip(rows.vector.numpy(), rows.action.tolist(), rows.next_vector.numpy(), strict=True):
        plain.state = obs.astype(float)
        np.testing.assert_allclose(plain.step(action)[0], next_obs, atol=1e-5)
    assert (rows.reward == 1).all() and (rows.discount > 0).all()
    assert [episode.length for episode in agent.progress.episodes] == [5] * 24
    assert_same_weights(agent.state_dict(), run(0).state_dict())
    assert not sampled(run(1), 0).vector.equal(rows.vector[:1])


@pytest.mark.parametrize(("kind", "task"), [(SAC, "HalfCheetah-v5"), (DQN, "Pong-v5")])
def test_envpool_has_mujoco_and_atari(kind, task):
    data = EnvData(f"envpool:{task}", 40, num_envs=2, max_episode_steps=8, eval_episodes=2)
    agent = fit(tiny(kind), data)
    assert (agent.progress.updates, len(agent.progress.episodes), len(agent.progress.evaluations)) == (12, 4, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["Pendulum-v1", "--data.vectorized", "true"], "Pendulum-v1 has no vector_entry_point"),
        (["tests.batched.envs:Numbered", "--data.vectorized", "true"], "takes no argument num_envs"),
        (["tests.batched.envs:Counters"], "Say so with vectorized"),
        (["CartPole-v1", "--data.num_envs", 5000], "need a batched env"),
        (["envpool:CartPole-v1", "--data.num_envs", 70_000], "less than or equal to 65536"),
        (["envpool:CartPole-v1", "--data.subprocesses", "true"], "subprocesses is for ordinary envs"),
        (["envpool:CartPol-v1"], "Did you mean CartPole-v1"),
        (["envpool:CartPole-v1", "--data.env_kwargs", "{batch_size: 2}"], "batch_size cannot be set"),
        (["envpool:CartPole-v1", "--data.wrappers", "[TimeLimit]"], "no wrapper 'TimeLimit' for batched envs"),
        (["tests.batched.envs:Counters", "--data.vectorized", "true", "--data.max_episode_steps", 5], "own time limit"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(options, message):
    outcome = run_cli("fit", *SMALL, "--out", "run", "--data.env", *options)
    assert (outcome.status, Path("run").exists()) == (2, False)
    assert message in outcome.err


def test_a_batch_of_another_size_is_refused():
    with pytest.raises(InputError, match=r"num_envs is 4, but .* made a batch of 2"):
        fit(tiny(PPO), EnvData(lambda num_envs: Counters(2), 40, num_envs=4, vectorized=True))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda obs, reward, *rest: (obs[:, :1], reward, *rest), r"obs has the shape \(4, 1\)"),
        (lambda obs, reward, *rest: (obs, 1.0, *rest), "as `reward`, which needs one value for each of 4 envs"),
        (lambda obs, reward, *rest: (obs, reward * np.nan, *rest), "reward that is NaN or infinite at step 1"),
        (lambda *result: (*result[:4], {}), r'without giving its last observation in info\["final_obs"\]'),
        (lambda *result: result[:4], "old Gym interface"),
    ],
)
def test_a_faulty_batch_is_named(spoil, message):
    class Spoilt(Counters):
        def step(self, actions):
            return spoil(*super().step(actions))

    with pytest.raises(RunError, match=message):
        fit(tiny(PPO), EnvData(Spoilt, 40, num_envs=4, vectorized=True, env_kwargs={"mode": "SameStep"}))


def test_a_wrong_mode_is_refused_where_it_shows():
    def mislabelled(num_envs):
        env = gym.vector.VectorWrapper(Counters(num_envs, "SameStep"))
        env.metadata = {"autoreset_mode": "NextStep"}
        return env

    with pytest.raises(RunError, match="as in autoreset mode SAME_STEP"):
        fit(tiny(PPO), EnvData(mislabelled, 40, num_envs=4, vectorized=True))


def test_options_that_a_wrapper_gives_to_reset_reach_the_envs_and_the_object_is_left_as_it_was():
    class Tilted(gym.vector.VectorWrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed, options={"low": 0.11, "high": 0.12})

    envs = gym.make_vec("CartPole-v1", 2, "sync")
    inner = list(envs.envs)
    first = sampled(fit(tiny(DQN), EnvData(Tilted(envs), 10, eval_episodes=0)), 0, 1).vector
    assert ((first > 0.1) & (first < 0.13)).all() and envs.envs == inner


def test_gymnasiums_wrappers_scale_envpools_rewards_as_they_do_their_own(monkeypatch):
    monkeypatch.setattr("lightning_rl.envs.making.check_wrappers", lambda *_, **__: None)  # as for a stored run

    def mean_reward(env):
        data = EnvData(
            env,
            2560,
            num_envs=64,
            vectorized=True,
            eval_episodes=0,
            wrappers=["NormalizeObservation", "NormalizeReward"],
        )
        return float(sampled(fit(tiny(DQN, warmup_steps=9999), data), *range(1280, 2560)).reward.mean())

    assert mean_reward("envpool:CartPole-v1") == pytest.approx(mean_reward("CartPole-v1"), rel=0.2)


def test_one_number_in_info_counts_for_the_whole_batch():
    class Levelled(Counters):
        def step(self, actions):
            return *super().step(actions)[:4], {"level": 0.5}

    fit(tiny(PPO), EnvData(Levelled, 40, num_envs=4, vectorized=True, log_info=["level"]), "run")
    assert curves("run")["train/level"] == curves("run")["eval/level"] == [(40, 0.5)]


def test_an_offline_run_can_be_judged_in_a_batched_env():
    log = {"observations": np.ones((9, 2)), "actions": np.zeros((9, 1)), "rewards": np.ones(9), "timeouts": np.ones(9)}
    data = OfflineData(
        log | {"next_observations": np.ones((9, 2))}, 10, env="tests.batched.envs:Counters", eval_episodes=2
    )
    assert fit(tiny(BC), data).progress.evaluations[-1].mean == 1
