"""`policy.inspect`: what each algorithm shows, in which units, and that looking changes nothing."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from torch import nn

import lightning_rl
from examples.a2c import A2C
from lightning_rl import ALH, DAC, DQN, PPO, SAC, TD3, TSRL, InputError, OptionCritic
from lightning_rl.algorithms.random_baseline import RandomBaseline
from tests.algorithms.parts import assert_near, box, built, changed, fix_critics, fix_output, floats, weights_of

TORQUE = Box(1, 5, (1,), np.float32)
ACTOR_CRITIC = {"value": (), "action_mean": (1,)}
GAUSSIAN = ACTOR_CRITIC | {"action_std": (1,)}
OPTIONS = GAUSSIAN | {"option": (), "option_values": (4,), "termination_probabilities": (4,)}
SHOWN = {
    "DQN": {"value": (), "q_values": (3,)},
    "BC": {"action_mean": (1,)},
    "OptionCritic": OPTIONS,
    "DAC": OPTIONS | {"option_probabilities": (4,)},
    **dict.fromkeys(("DDPG", "TD3", "SGEE", "TD3BC", "TSRL"), ACTOR_CRITIC),
    **dict.fromkeys(("ALH", "ALHDDPG", "ALHBC"), ACTOR_CRITIC | {"hypothesis": (4,)}),
    **dict.fromkeys(("SAC", "PPO", "NPG", "TRPO", "IQL"), GAUSSIAN),
}
OBS = np.array([[0.5, -0.25], [0.1, 0.9], [-1, 0]], np.float32)


@pytest.mark.parametrize("name", SHOWN)
def test_each_algorithm_shows_what_it_acted_on(name):
    policy = built(getattr(lightning_rl, name), actions=Discrete(3) if name == "DQN" else TORQUE).policy(seed=0)
    assert {key: each.shape for key, each in policy.inspect(OBS[0]).items()} == SHOWN[name]
    for obs in (OBS, OBS[::-1]):
        action = policy(obs, reward=1.0)
        found = policy.inspect(obs)
        assert {key: each.shape for key, each in found.items()} == {key: (3, *s) for key, s in SHOWN[name].items()}
        assert_near(found["q_values"].argmax(axis=1) if name == "DQN" else found["action_mean"], action)


def test_observations_are_normalised_and_values_are_in_the_envs_units():
    agent = built(PPO, actions=TORQUE, hidden=[], normalize_obs=True, initial_log_std=-1.0)
    agent.preprocessor.observe(floats([8, 0], [12, 2]))
    agent.reward_scaler.update(floats([-4, 0], [6, 0]))
    fix_output(agent.critic, 0).weight.data[0, 0] = 1
    found = agent.policy().inspect([16.0, 1.0])
    assert_near(found["value"], 1 + 3 * 5)
    assert_near(found["action_std"], [2 / np.e])


@pytest.mark.parametrize("kind", [TD3, SAC])
def test_the_value_is_the_lower_critics(kind):
    agent = built(kind)
    fix_critics(agent.critics, 7, 4)
    assert agent.policy().inspect(OBS[0])["value"] == 4


def test_tsrl_values_the_latents():
    agent = built(TSRL)
    fix_output(agent.dynamics.encoder, 1, 2, 3)
    expected = agent.critics(floats([1, 2]), floats([3])).min().item()
    assert_near(agent.policy().inspect(OBS)["value"], [expected] * 3)


def test_probabilities_of_several_choices_follow_one_another():
    agent = built(PPO, actions=MultiDiscrete([2, 3]))
    fix_output(agent.actor, *np.log([1, 3, 2, 2, 6]))
    assert_near(agent.policy().inspect(OBS[0])["action_probabilities"], [0.25, 0.75, 0.2, 0.2, 0.6])
    uniform = built(RandomBaseline, actions=MultiDiscrete([2, 4])).policy().inspect(OBS[0])
    assert_near(uniform["action_probabilities"], [0.5] * 2 + [0.25] * 4)


def test_the_option_counts_from_zero_and_lasts():
    agent = built(OptionCritic, actions=Discrete(2), options=3)
    fix_output(agent.heads.values, 9, 1, 2)
    fix_output(agent.heads.terminations, -50, 0, 50)
    policy = agent.policy()
    assert policy.inspect(OBS[0])["option"] == 0
    policy(OBS[0])
    fix_output(agent.heads.values, 1, 2, 9)
    found = policy.inspect(OBS)  # one memory serves a whole batch of questions
    assert found["option"].tolist() == [0, 0, 0]
    assert_near(found["value"], [1, 1, 1])
    assert_near(found["termination_probabilities"][0], [0, 0.5, 1])
    policy.reset()
    assert policy.inspect(OBS[0])["option"] == 2


def test_an_algorithm_of_your_own_shows_its_greedy_action():
    policy = built(A2C, actions=Discrete(3, start=5)).policy()
    assert {name: each.tolist() for name, each in policy.inspect(OBS).items()} == {
        "greedy_action": policy(OBS).tolist()
    }


@pytest.mark.parametrize("kind", [DAC, ALH, SAC])
def test_looking_changes_nothing(kind):
    layers = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
    agent = built(kind, **{} if kind is ALH else {"encoder": layers})
    watched, left_alone = (agent.policy(explore=True, seed=1) for _ in range(2))
    weights, modes, state = weights_of(agent), [each.training for each in agent.modules()], torch.get_rng_state()
    for obs in OBS:
        for array in watched.inspect(obs).values():
            array[...] = 7
        assert watched(obs) == left_alone(obs)
    assert not changed(agent, weights)
    assert [each.training for each in agent.modules()] == modes
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
def test_an_observation_that_is_not_finite_is_named(number):
    policy = built(DQN, Dict(gear=Discrete(2), speed=box(2)), Discrete(2)).policy()
    for ask in (policy, policy.inspect):
        with pytest.raises(InputError, match=rf"obs\['speed'\]\[1\] is {number}"):
            ask({"gear": 0, "speed": [0, number]})
        with pytest.raises(InputError, match="in row 1 of the batch"):
            ask({"gear": [0, 1], "speed": [[0, 0], [number, 0]]})
