"""What cannot work with several agents says so, and why."""

from functools import partial

import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from lightning_rl import MAPPO, PPO, EnvData, InputError, MultiAgentData, RunError
from tests.agents.envs import Crowd, Scripted
from tests.helpers import fit, tiny

SPREAD = "mpe2.simple_spread_v4"


class Unlisted(Scripted):
    def __init__(self):
        super().__init__()
        del self.possible_agents


@pytest.mark.parametrize(
    ("kind", "data", "env", "message"),
    [
        (PPO, EnvData, "openspiel:kuhn_poker", "is a game with players.*--data MultiAgentData"),
        (PPO, MultiAgentData, Unlisted, "lists no possible_agents"),
        (PPO, MultiAgentData, "CartPole-v1", "A Gymnasium id goes to EnvData"),
        (PPO, MultiAgentData, CartPoleEnv, "Give it to EnvData"),
        (PPO, MultiAgentData, Scripted(), "give MultiAgentData the function"),
        (PPO, EnvData, Scripted(), "give MultiAgentData the function"),
        (PPO, EnvData, f"{SPREAD}:parallel_env", "PettingZoo env.*--data MultiAgentData"),
        (MAPPO, EnvData, "CartPole-v1", "MAPPO learns from a MultiAgentData.*--data MultiAgentData"),
    ],
)
def test_it_is_refused_before_training(kind, data, env, message):
    with pytest.raises(InputError, match=message):
        fit(tiny(kind), data(env, steps=10))


class Faulty(Scripted):
    """Spoils the results of its second step."""

    def __init__(self, spoil):
        super().__init__()
        self.spoil = spoil

    def step(self, actions):
        results = super().step(actions)
        return (self.time == 2 and self.spoil(self, results)) or results


def lose(part):
    return lambda _, results: results[part].__delitem__("B")


def replace_state(state):
    return lambda env, _: setattr(env, "state", state)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lose(0), "no observation for B at step 3"),
        (lose(1), "no reward for B at step 3"),
        (lambda _, results: results[:4], "not 5 dicts keyed by agent"),
        (lambda _, results: results[1].update(B=np.nan), "a reward that is NaN or infinite at step 3"),
        (lambda _, results: results[0].update(B=np.zeros(2)), r"has the shape \(2,\).*at step 3"),
        (lambda env, _: env.agents.append("Z"), "'Z', which is not among its possible_agents"),
        (replace_state(lambda: 1 / 0), "ZeroDivisionError.*Set global_state to `observations`"),
        (replace_state(lambda: np.zeros(2)), "state of 2 numbers, and not 1"),
        (replace_state(lambda: [np.nan]), r"`state\(\)` that is NaN"),
    ],
)
def test_a_fault_of_the_env_is_named(spoil, message):
    with pytest.raises(RunError, match=message):
        fit(tiny(MAPPO), MultiAgentData(partial(Faulty, spoil), steps=10, num_envs=2, eval_episodes=0))


class NothingAllowed(Crowd):
    def mask(self, name):
        return np.zeros(3, np.int8)


@pytest.mark.parametrize(
    ("env", "message"),
    [(Crowd, "gave A no action mask"), (partial(NothingAllowed, "info"), "gave A an action mask that allows nothing")],
)
def test_an_agent_that_must_act_needs_a_mask_that_allows_something(env, message):
    with pytest.raises(RunError, match=message):
        fit(tiny(PPO), MultiAgentData(env, steps=10, action_masks=True))


def test_a_trained_critic_refuses_another_state():
    agent = fit(tiny(MAPPO), MultiAgentData(Scripted, steps=10, eval_episodes=0))
    with pytest.raises(InputError, match="global state of 1 numbers, but this env's has 2"):
        fit(agent, MultiAgentData(Scripted, steps=10, global_state="observations"))
