"""Every online algorithm on batched envs: training, exact resume, and what happens where that cannot be."""

import itertools
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from examples.torch_pendulum import TorchPendulum
from lightning_rl import DQN, PPO, TD3, EnvData, load
from tests.batched.envs import FORMS, MODES, Counters
from tests.batched.test_transitions import assert_true_transitions, batch
from tests.helpers import assert_same_run, fit, sampled, tiny
from tests.test_contract import ACTIONS, KINDS, OBSERVATIONS, break_move_and_resume
from tests.toy_envs import Sampled

pytestmark = pytest.mark.filterwarnings("error:.*differs from an unbroken")
ONLINE = [name for name, kind in KINDS.items() if kind.data_kind is EnvData]
OPTIONS = {"steps": 120, "num_envs": 3, "vectorized": True, "eval_every": 60, "eval_episodes": 4}


def assert_resumes_exactly(make_agent, make_data, folder):
    assert fit(make_agent(), make_data(), folder / "whole").progress.updates > 0
    assert_same_run(folder / "whole", break_move_and_resume(make_agent, make_data, folder / "broken", (3,)))


@pytest.mark.parametrize("name", ONLINE)
@pytest.mark.parametrize("env", ["torch", "next step"])
def test_every_online_algorithm_resumes_exactly(name, env, tmp_path):
    discrete = "Discrete" in KINDS[name].action_spaces
    if env == "torch":
        data = partial(batch, "torch", MODES[1], discrete=True)
        if "Box" in KINDS[name].action_spaces:
            data = partial(EnvData, TorchPendulum, max_episode_steps=7, **OPTIONS)
    else:
        data = partial(EnvData, "CartPole-v1", **OPTIONS) if discrete else partial(batch, "torch", MODES[0])
    assert_resumes_exactly(partial(tiny, KINDS[name]), data, tmp_path)


@pytest.mark.parametrize(("form", "mode"), list(itertools.product(FORMS, MODES)))
def test_each_mode_resumes_exactly(form, mode, tmp_path):
    assert_resumes_exactly(partial(tiny, TD3, n_step=2, noise_correlation=0.5), partial(batch, form, mode), tmp_path)


def test_gymnasiums_stateful_vector_wrappers_resume_exactly(tmp_path):
    wrappers = ["RecordEpisodeStatistics", "DictInfoToList"]
    assert_resumes_exactly(partial(tiny, PPO), partial(EnvData, "CartPole-v1", wrappers=wrappers, **OPTIONS), tmp_path)


@pytest.mark.parametrize(
    ("observations", "actions", "mode"), list(zip([*OBSERVATIONS, "vector"], ACTIONS, 2 * MODES, strict=True))
)
def test_every_kind_of_space_can_be_batched(observations, actions, mode, tmp_path):
    def env(num_envs):
        one = partial(Sampled, OBSERVATIONS[observations], ACTIONS[actions])
        return gym.vector.VectorWrapper(SyncVectorEnv([one] * num_envs, autoreset_mode=mode))

    assert_resumes_exactly(partial(tiny, PPO, encoder="mlp"), partial(EnvData, env, **OPTIONS), tmp_path)


@pytest.mark.parametrize("mode", MODES)
def test_without_state_hooks_open_episodes_restart_and_one_line_says_so(mode):
    def run(steps, checkpoint=None):
        data = EnvData(Counters, steps, num_envs=4, vectorized=True, env_kwargs={"mode": mode, "discrete": True})
        return fit(tiny(DQN, gamma=0.5, n_step=2, update_every=8), data, "run", ckpt_path=checkpoint)

    first = run(32)
    with pytest.warns(UserWarning, match="Counters has no state_dict.*open episodes start again") as caught:
        agent = run(64, "run/checkpoints/last.ckpt")
    assert len([each for each in caught if "unbroken" in str(each.message)]) == 1
    buffer = agent.run.stream.buffer
    rows = buffer.gather(np.arange(64))
    assert_true_transitions(rows.vector, rows.reward, rows.discount, rows.next_vector)
    assert rows.vector[32:36, 1].tolist() == [0] * 4
    summed = sampled(agent, *range(64))  # never across the restart
    assert (summed.next_vector[:, 1] > summed.vector[:, 1]).all()
    assert agent.progress.episodes[: len(first.progress.episodes)] == list(first.progress.episodes)


def test_an_async_vector_env_trains_and_is_evaluated():
    def env(num_envs):
        return AsyncVectorEnv([partial(gym.make, "CartPole-v1")] * num_envs)

    fit(tiny(PPO), EnvData(env, 40, num_envs=2, vectorized=True, eval_episodes=2), "run")
    assert load("run/checkpoints/last.ckpt").progress.evaluations[-1].mean >= 8
