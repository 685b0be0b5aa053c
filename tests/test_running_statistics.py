"""A wrapper's running statistics would not be part of the policy, so only a run that already has them may."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv

from lightning_rl import PPO, TD3, EnvData, InputError, MultiAgentData, load
from lightning_rl.envs import making
from lightning_rl.runs.checkpoint import SECTION
from tests.helpers import assert_same_run, fit, run_cli, tiny, trainer_for

LAST = "run/checkpoints/last.ckpt"
pendulum = partial(gym.make, "Pendulum-v1")


class Centred(gym.ObservationWrapper):
    def __init__(self, env, rate=0.1, forgets=False):
        super().__init__(env)
        self.rate, self.forgets, self.obs_mean = rate, forgets, np.zeros(3, np.float32)

    def reset(self, **options):
        self.obs_mean *= not self.forgets
        return super().reset(**options)

    def observation(self, obs):
        self.obs_mean += self.rate * (obs - self.obs_mean)
        return obs - self.obs_mean


class Scaled(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.variance = 2.0

    def reward(self, reward):
        self.variance += 0.1 * (reward**2 - self.variance)
        return reward / self.variance**0.5


class Stretched(gym.ObservationWrapper):
    """By the largest values so far, under no telling name."""

    top = 1e-3

    def observation(self, obs):
        self.top = np.maximum(self.top, abs(obs))
        return obs / self.top


class Smoothed(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.std = 1.0

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        self.std += 0.01 * (abs(reward) - self.std)
        return obs, reward / self.std, *rest


class Watched(Smoothed):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 0.0, *rest


class Noisy(gym.ObservationWrapper):
    def observation(self, obs):
        return obs + np.random.default_rng().normal(size=3).astype(np.float32)


class CentredBatch(gym.vector.VectorObservationWrapper):
    middle = 0

    def observations(self, obs):
        self.middle += 0.1 * (obs.mean(axis=0) - self.middle)
        return obs - self.middle


def normalized():
    return wrappers.NormalizeObservation(pendulum())


def frozen():
    env = normalized()
    env.update_running_mean = False
    return env


@pytest.mark.parametrize(
    "options",
    [
        {"env": "Pendulum-v1", "wrappers": ["NormalizeObservation"]},
        {"env": "Pendulum-v1", "wrappers": ["NormalizeReward"]},
        {"env": "Pendulum-v1", "wrappers": [Centred]},
        {"env": "Pendulum-v1", "wrappers": [Scaled]},
        {"env": "Pendulum-v1", "wrappers": [Stretched]},
        {"env": "Pendulum-v1", "wrappers": [Smoothed]},
        {"env": lambda: wrappers.TransformReward(pendulum(), Scaled(pendulum()).reward)},
        {"env": "CartPole-v1", "vectorized": True, "wrappers": [CentredBatch]},
        {"env": "Pendulum-v1", "eval_env": normalized},
        {"env": normalized()},
        {"env": "CartPole-v1", "vectorized": True, "wrappers": ["NormalizeReward"]},
        {"env": lambda num_envs: SyncVectorEnv([normalized] * num_envs), "vectorized": True},
    ],
)
def test_a_new_run_is_refused(options):
    with pytest.raises(InputError, match=r"keeps running statistics.*normalize_obs or normalize_reward"):
        fit(tiny(PPO), EnvData(**options))


@pytest.mark.filterwarnings("error:The wrapper")
@pytest.mark.parametrize(
    "env", [frozen, lambda: Centred(pendulum(), rate=0), lambda: Centred(pendulum(), forgets=True)]
)
def test_statistics_that_are_fixed_or_last_one_episode_are_fine(env):
    assert EnvData(env).spaces()[0].shape == (3,)


@pytest.mark.parametrize("wrapper", [Watched, Noisy])
def test_noise_and_statistics_that_change_no_output_are_fine(wrapper):
    assert EnvData("Pendulum-v1", wrappers=[wrapper]).spaces()[0].shape == (3,)


def test_the_wrapper_of_a_team_is_refused_too():
    class TeamScaler(pytest.importorskip("pettingzoo.utils").BaseParallelWrapper):
        size = 1.0

        def step(self, actions):
            obs, rewards, *rest = self.env.step(actions)
            self.size += 0.1 * (sum(map(abs, rewards.values())) - self.size)
            return obs, {agent: reward / self.size for agent, reward in rewards.items()}, *rest

    pytest.importorskip("mpe2")
    with pytest.raises(InputError, match="TeamScaler keeps running statistics"):
        MultiAgentData("mpe2.simple_spread_v4:parallel_env", wrappers=[TeamScaler]).spaces()


def test_a_new_policy_is_not_tested_through_one():
    fit(tiny(TD3), EnvData("Pendulum-v1", 10, eval_episodes=0), "run")
    outcome = run_cli("test", "--ckpt_path", LAST, "--data.wrappers", "[NormalizeReward]")
    assert outcome.status == 2
    assert "NormalizeReward keeps running statistics" in outcome.err


@pytest.mark.filterwarnings("ignore:The wrapper", "error:.*differs from an unbroken")
@pytest.mark.parametrize("options", [{"env": "CartPole-v1"}, {"env": "CartPole-v1", "vectorized": True}])
def test_a_stored_run_that_has_them_is_tested_and_resumes_exactly(options, monkeypatch):
    data = partial(EnvData, **options, wrappers=["NormalizeObservation", "NormalizeReward"], eval_episodes=0)
    agent = partial(tiny, PPO, rollout_steps=10)
    with monkeypatch.context() as released:
        released.setattr(making, "check_wrappers", lambda *_, **__: None)
        fit(agent(), data(steps=60), "whole")
        fit(agent(), data(steps=20), "run")
    checkpoint = torch.load(LAST)
    del checkpoint[SECTION]["data"]["allows_statistics"]
    torch.save(checkpoint, LAST)
    fit(agent(), data(steps=40), "run", ckpt_path=LAST)
    assert run_cli("fit", "--resume", "run", "--data.steps", 60).status == 0
    assert_same_run("whole", "run")
    assert trainer_for().test(load(LAST), data(eval_episodes=1), verbose=False)
    with pytest.raises(InputError, match="keeps running statistics"):
        fit(load(LAST), data())
