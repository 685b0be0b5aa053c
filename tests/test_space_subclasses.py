"""An env may declare subclasses of Gymnasium's spaces, and a checkpoint then holds the stock kinds."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightning_rl import BC, DQN, PPO, SAC, EnvData, OfflineData, load
from lightning_rl.experiments.export import export_policy
from lightning_rl.experiments.record import record
from tests.helpers import assert_same_run, fit, tiny
from tests.toy_envs import Sampled


class Torques(spaces.Box):
    def __init__(self, joints):
        super().__init__(-2, 2, (joints,))
        self.joints = joints


class Gear(spaces.Discrete):
    pass


class Dials(spaces.MultiDiscrete):
    pass


class Switches(spaces.MultiBinary):
    pass


class Sensors(spaces.Dict):
    pass


class Pair(spaces.Tuple):
    pass


NESTED = Sensors(arm=Pair([Torques(2), Gear(3)]), dials=Dials([2, 3]), switches=Switches(2))


@pytest.mark.parametrize(
    ("kind", "actions"), [(SAC, Torques(2)), (DQN, Gear(3)), (PPO, Dials([2, 3])), (PPO, Switches(2))]
)
def test_they_train_resume_and_load(kind, actions):
    data = partial(EnvData, partial(Sampled, NESTED, actions), 40, eval_episodes=1)
    fit(tiny(kind), data(), "broken", max_steps=3)
    fit(tiny(kind), data(), "broken", max_steps=4, ckpt_path="broken/checkpoints/last.ckpt")
    fit(tiny(kind), data(), "whole", max_steps=4)
    assert_same_run("broken", "whole")
    assert load("whole").policy()(NESTED.sample()) in actions


@pytest.mark.parametrize("actions", [Torques(2), Gear(3)])
def test_they_are_recorded_learned_from_and_exported(actions):
    pytest.importorskip("minari")
    env = partial(Sampled, Torques(3), actions)
    data = EnvData(env, 10, eval_episodes=0)
    record(fit(tiny(PPO), data), data, "log", episodes=2, steps=None, seed=0, explore=True)
    agent, obs = fit(tiny(BC), OfflineData("log", 2, env=env, eval_episodes=1)), np.ones((2, 3), np.float32)
    export_policy(agent, "policy.pt2")
    exported = torch.export.load("policy.pt2").module()(torch.from_numpy(obs))
    np.testing.assert_allclose(exported, agent.policy()(obs), atol=1e-6)
