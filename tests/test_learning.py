"""Short runs that must learn."""

from functools import partial

import numpy as np
import pytest
import torch

import lightning_rl
from lightning_rl import DDPG, PPO, EnvData, OfflineData
from tests.helpers import fit
from tests.toy_envs import Counter, Target

QUICK_REPLAY = {"warmup_steps": 200, "batch_size": 32, "lr": 3e-3}


def miss(agent, discrete):
    """The mean error of a step: about 0.33 at random, or 0.67 with choices."""
    env, policy = Target(discrete), agent.policy(seed=0)
    obs, reward, errors = env.reset(seed=1)[0], 0.0, []
    for _ in range(100):
        obs, reward, *_ = env.step(policy(obs, reward))
        errors.append(-reward)
    return np.mean(errors)


@pytest.mark.parametrize(
    ("name", "discrete", "steps"),
    [
        ("PPO", False, 8000),
        ("PPO", True, 4000),
        ("DQN", True, 1500),
        ("DDPG", False, 1400),
        ("TD3", False, 1400),
        ("SAC", False, 2200),
    ],
)
def test_the_defaults_learn_an_env_with_odd_bounds_and_offsets(name, discrete, steps):
    data = EnvData("Target-v0", steps=steps, env_kwargs={"discrete": discrete}, eval_episodes=0)
    assert miss(fit(getattr(lightning_rl, name)(), data), discrete) < 0.1


@pytest.mark.parametrize(
    ("name", "discrete", "steps", "settings"),
    [
        *((name, discrete, 4500, {"rollout_steps": 300}) for name in ("TRPO", "NPG") for discrete in (False, True)),
        *(("DAC", discrete, 2500, {"rollout_steps": 250, "lr": 3e-3}) for discrete in (False, True)),
        *(("OptionCritic", discrete, 5000, {"rollout_steps": 20, "lr": 3e-3}) for discrete in (False, True)),
        *((name, False, 600, QUICK_REPLAY | {"updates": 50, "tau": 0.1}) for name in ("FlashSAC", "XQC")),
        ("TD7", False, 600, QUICK_REPLAY | {"normalize_obs": True, "copy_every": 20}),
        ("SGEE", False, 600, {"warmup_steps": 200, "updates": 10, "warmup_action": "uniform", "lr": 3e-3}),
        *(
            (
                name,
                False,
                600,
                {"warmup_steps": 200, "batch_size": 64, "hypothesis_hidden": [8], "hypothesis_size": 2, "lr": 3e-3},
            )
            for name in ("ALH", "ALHDDPG")
        ),
    ],
)
def test_the_other_online_algorithms_learn_it(name, discrete, steps, settings):
    data = EnvData("Target-v0", steps=steps, env_kwargs={"discrete": discrete}, eval_episodes=0)
    assert miss(fit(getattr(lightning_rl, name)(hidden=[32, 32], gamma=0.5, **settings), data), discrete) < 0.1


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("TD3BC", {"alpha": 10}),
        ("IQL", {"beta": 10}),
        ("ALHBC", {"alpha": 10, "hypothesis_size": 2}),
    ],
)
def test_offline_algorithms_beat_the_random_policy_that_logged_their_data(name, settings):
    random = np.random.default_rng(0)
    shares, chosen = random.random((2, 2000, 1))
    log = {
        "observations": 1000 + 10 * shares,
        "actions": 20 + 40 * chosen,
        "rewards": -abs(chosen - shares),
        "timeouts": np.arange(2000) % 10 == 9,
    }
    agent = getattr(lightning_rl, name)(hidden=[32, 32], batch_size=64, gamma=0, lr=3e-3, **settings)
    assert miss(fit(agent, OfflineData(log, steps=500, action_range=(20, 60))), discrete=False) < 0.1


def test_cloning_needs_no_env_and_acts_in_the_datas_units(capsys):
    shares = np.random.default_rng(0).random((500, 1))
    log = {
        "observations": 1000 + 10 * shares,
        "actions": 20 + 40 * shares,
        "rewards": np.zeros(500),
        "timeouts": np.arange(500) % 10 == 9,
    }
    agent = fit(lightning_rl.BC(hidden=[32], lr=0.01), OfflineData(log, steps=300, eval_every=100), "run")
    assert agent.policy()([1002.5]) == pytest.approx([30], abs=1)
    assert 0 < agent.trainer.callback_metrics["held_out/actor"] < 0.01
    assert "best.ckpt holds the final weights: nothing was evaluated in an env" in capsys.readouterr().err


@pytest.mark.parametrize(("terminate", "value"), [(False, 10), (True, 1)])
def test_values_bootstrap_through_truncation_and_not_through_termination(terminate, value):
    data = partial(EnvData, partial(Counter, limit=1, terminate=terminate, constant=True), eval_episodes=0)
    shared, state = {"gamma": 0.9, "hidden": [8], "lr": {"start": 0.05, "end": 0}, "batch_size": 8}, torch.zeros(1, 1)
    ppo = fit(PPO(rollout_steps=8, passes=2, normalize_reward=False, max_grad_norm=None, **shared), data(steps=1200))
    ddpg = fit(DDPG(warmup_steps=0, tau=0.5, **shared), data(steps=1000))
    assert ppo.value(state).item() == pytest.approx(value, rel=0.05)
    assert ddpg.critics.first(state, ddpg.actor(state)).item() == pytest.approx(value, rel=0.05)
