"""Offline learning where only a critic that bootstraps can tell which action was good."""

import numpy as np
import pytest

from lightning_rl import TSRL, OfflineData, ReBRAC
from tests.helpers import fit

FIRST_STAGE = {"tdm_steps": 200, "tdm_hidden": [16], "tdm_dynamics_hidden": [16], "tdm_batch_size": 64, "tdm_lr": 0.01}


def delayed_log(rows=2000):
    """Random actions. An observation holds a goal and the previous action's error, and the reward comes a step late."""
    goal, chosen = np.random.default_rng(0).random((2, rows))
    error = np.roll(chosen - goal, 1)
    return {
        "observations": np.c_[1000 + 10 * goal, error],
        "actions": 20 + 40 * chosen[:, None],
        "rewards": -abs(error),
        "timeouts": np.arange(rows) % 10 == 9,
    }


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(TSRL, {"action_weight": 0.1, "symmetry_weight": 0.1, **FIRST_STAGE}), (ReBRAC, {"actor_penalty": 0.02})],
)
def test_a_late_reward_teaches_the_action_that_earned_it(kind, settings):
    agent = kind(hidden=[32, 32], batch_size=64, gamma=0.5, tau=0.1, lr=3e-3, **settings)
    fit(agent, OfflineData(delayed_log(), steps=500, action_range=(20, 60)))
    goal = np.linspace(0, 1, 50)
    chosen = (agent.policy()(np.c_[1000 + 10 * goal, np.zeros(50)])[:, 0] - 20) / 40
    assert np.abs(chosen - goal).mean() < 0.1  # cloning, or γ = 0, cannot get below 0.25
