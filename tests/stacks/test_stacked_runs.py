"""Runs in a stack are the runs that they would be alone, and do not depend on each other."""

import random
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from lightning import Callback
from torch import nn

from lightning_rl import DQN, PPO, SAC, TD3, EnvData
from lightning_rl.compiler import stack
from tests.helpers import AtStep, assert_same_run, fit, tiny
from tests.stacks.helpers import log_of, stacked, together, weights
from tests.test_contract import KINDS, cases, data_for

ON_GPU = torch.cuda.is_available()
DEVICE = {"accelerator": "cuda", "devices": 1} if ON_GPU else {}
FIRST_CASES = {name: (name, *spaces) for name, *spaces in reversed(list(cases()))}
CHECKED = list(KINDS) if ON_GPU else ["PPO", "PQN", "DQN", "SAC", "TD3", "TSRL"]


def run(kind, seed=0, *, env="Pendulum-v1", steps=60, options=None, **settings):
    data = partial(EnvData, env, steps, eval_every=30, eval_episodes=1, max_episode_steps=9)
    return lambda folder: fit(tiny(kind, **settings), data(), folder, seed=seed, **DEVICE | (options or {}))


def assert_close(ours, theirs):
    torch.testing.assert_close(weights(ours), weights(theirs), atol=2e-5, rtol=1e-3)


@pytest.fixture
def calls(monkeypatch):
    """How many runs each call of a stacked graph served."""
    found, original = [], stack._Shared.run
    monkeypatch.setattr(stack._Shared, "run", lambda shared, lanes: [found.append(len(lanes)), original(shared, lanes)])
    return found


@pytest.mark.parametrize("name", [each for each in CHECKED if each not in ("TRPO", "NPG")])
def test_a_stacked_run_equals_a_lone_one_up_to_rounding(name, calls, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    kind, (_, observations, actions) = KINDS[name], FIRST_CASES[name]
    settings = {"tdm_steps": 4, "tdm_warmup_steps": 2, "dropout": 0.1} if name == "TSRL" else {}

    def train(seed, folder):
        data = data_for(kind, observations, actions)
        data.steps = 10 if name == "TSRL" else 40
        fit(tiny(kind, **settings), data, folder, seed=seed, **DEVICE)

    stacked(first=partial(train, 1), second=partial(train, 2))
    train(2, "alone")
    assert_close("second", "alone")
    assert calls.count(2) >= 4


def test_the_others_in_a_stack_change_nothing_whatever_their_settings_or_fate(calls):
    spoil = AtStep(40, lambda agent: next(agent.critics.parameters()).detach().fill_(torch.nan))
    stacked(alone=run(TD3, 5))
    calls.clear()
    statuses = together(
        diverging=run(TD3, 1, options={"callbacks": [spoil]}),
        short=run(TD3, 2, steps=30),
        other=run(TD3, 3, tau=0.3, lr=0.01, gamma=0.5, policy_delay=3),
        ours=run(TD3, 5),
    )
    assert statuses == {"diverging": 1, "short": 0, "other": 0, "ours": 0}
    assert "became NaN" in log_of("diverging") and "NaN" not in log_of("ours")
    assert 4 in calls
    assert_same_run("ours", "alone")
    run(TD3, 3, tau=0.3, lr=0.01, gamma=0.5, policy_delay=3)("other_alone")
    assert_close("other", "other_alone")
    size = Path("ours/checkpoints/last.ckpt").stat().st_size
    assert size < 1.1 * Path("other_alone/checkpoints/last.ckpt").stat().st_size


def test_a_stopped_run_resumes_exactly_in_another_stack_and_goes_on_alone():
    workers = []
    stop = AtStep(40, lambda _: workers[0].stop(Path("ours")))
    statuses = together(on_start=workers.append, ours=run(SAC, options={"callbacks": [stop]}), whole=run(SAC))
    assert statuses == {"ours": 143, "whole": 0}
    resume = {"ckpt_path": "ours/checkpoints/last.ckpt"}
    run(SAC, options=resume)("alone")
    stacked(another=run(SAC, 7), ours=run(SAC, options=resume))
    assert_same_run("ours", "whole")
    assert_close("alone", "whole")


class GloballyRandom(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (3,), np.float64), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(3), {}

    def step(self, action):
        obs = np.array([random.gauss(0, 1), np.random.mtrand._rand.normal(), torch.randn(())])  # as SciPy draws
        return obs, float(obs.sum()), False, False, {}


class Capricious(PPO):
    def optimize(self, batch, **flags):
        if random.random() < 0.8 and np.random.normal() < 1:
            super().optimize(batch, **flags)


def test_envs_and_algorithms_draw_from_the_process_wide_generators_as_they_would_alone():
    own = run(Capricious, 3, env=GloballyRandom, rollout_steps=9)
    stacked(other=run(Capricious, 4, env=GloballyRandom), ours=own)
    own("alone")
    assert Path("ours/episodes.csv").read_text() == Path("alone/episodes.csv").read_text()
    assert_close("ours", "alone")


class Samples(DQN):
    def q_loss(self, batch):
        values = self.q(batch.obs)
        choice = torch.distributions.Categorical(logits=values, validate_args=False).sample()
        target = torch.distributions.Normal(values, values.exp(), validate_args=False).sample()
        return (values - target).gather(1, choice[:, None]).square().mean()


def test_torch_s_own_distributions_draw_as_they_would_alone():
    stacked(ours=run(Samples, env="CartPole-v1", steps=30))
    run(Samples, env="CartPole-v1", steps=30)("alone")
    assert_close("ours", "alone")


class KeepsItsOwn(DQN):
    """It counts in a tensor that no module knows, and reads a weight through a view that is older than the stack."""

    def build(self):
        super().build()
        self.count, self.gain = torch.zeros(()), nn.Parameter(torch.ones(2))
        self.gain_optimizer, self.first_gain = self.adam(self.gain), self.gain.detach()[:1]

    def update(self, batch):
        super().update(batch)
        self.count.add_(1)
        self.minimize((self.gain * batch.reward.mean()).sum(), self.gain_optimizer, name="gain")


def test_tensors_outside_the_stack_are_still_the_run_s_own():
    agents, own = [], run(KeepsItsOwn, env="CartPole-v1")
    stacked(short=run(KeepsItsOwn, 1, env="CartPole-v1", steps=30), ours=lambda folder: agents.append(own(folder)))
    [agent] = agents
    assert agent.count == agent.progress.updates == 20
    assert agent.gain[0] != 1 and (ON_GPU or agent.first_gain == agent.gain[0])  # `to` leaves a view behind


class ReadsValues(DQN):
    def update(self, batch):
        if batch.reward.mean() > 0:
            super().update(batch)


@pytest.mark.filterwarnings("ignore:The update runs eagerly")
def test_what_cannot_be_stacked_is_the_lone_run_and_says_why():
    own = run(ReadsValues, env="CartPole-v1")
    statuses = together(other=run(DQN, 1, env="CartPole-v1"), ours=own, handed_back=own)
    assert statuses == {"other": 0, "ours": 0, "handed_back": None}
    assert "Updates are not stacked, because it reads a tensor's value" in log_of("ours")
    assert "not stacked" not in log_of("other")
    own("alone")
    assert_same_run("ours", "alone")


class NotesModes(Callback):
    def __init__(self):
        self.seen = set()

    def on_train_batch_end(self, trainer, agent, *_):
        self.seen.add((torch.is_grad_enabled(), torch.is_autocast_enabled(agent.device.type)))


def test_mixed_precision_stays_with_its_run():
    modes, mixed = NotesModes(), {"precision": "bf16-mixed"}
    stacked(mixed=run(SAC, options=mixed), plain=run(SAC, options={"callbacks": [modes]}))
    stacked(only_mixed=run(SAC, options=mixed))
    assert modes.seen == {(True, False)}
    assert_same_run("mixed", "only_mixed")
