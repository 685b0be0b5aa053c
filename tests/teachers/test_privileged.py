"""Critics read privileged keys. A policy, its memory and its export never do."""

from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import lightning_rl
from lightning_rl import DQN, MAPPO, PPO, SAC, EnvData, InputError, MultiAgentData, OfflineData, load
from lightning_rl.experiments.export import export_policy
from lightning_rl.experiments.policies import play_episodes
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint, write_checkpoint
from lightning_rl.spaces.kinds import Masked
from tests.agents.envs import Twins
from tests.helpers import fit, run_cli, tiny
from tests.toy_envs import Sampled

# The privileged key lies between others, and has numbers and a choice.
SECRET = spaces.Dict(wind=spaces.Box(-1, 1, (3,)), season=spaces.Discrete(4))
SPACE = spaces.Dict(angle=spaces.Box(-5, 5, (2,)), critic=SECRET, gear=spaces.Discrete(3), speed=spaces.Box(0, 1, (1,)))
IMAGE = spaces.Box(0, 255, (9, 9), np.uint8)
ACTIONS = {"Box": spaces.Box(-1, 1, (2,)), "Discrete": spaces.Discrete(5)}
WITHOUT_CRITIC = ("DQN", "BTR", "PQN", "BC", "CQL", "TSRL", "DAgger")


def variants(space, key="critic", count=4):
    """Runs of observations that differ only in the key: as drawn, drawn anew, NaN, and absent."""
    space.seed(0)
    drawn = [space.sample() for _ in range(count)]
    blank = {"wind": np.full(3, np.nan), "season": 0} if space[key] is SECRET else np.full(space[key].shape, np.nan)
    absent = [{name: part for name, part in obs.items() if name != key} for obs in drawn]
    return drawn, [obs | {key: space[key].sample()} for obs in drawn], [obs | {key: blank} for obs in drawn], absent


def played(agent, observations):
    policy = agent.policy(seed=0)
    return [policy(obs, reward=1.0) for obs in observations], policy.memory


def assert_only_values_depend_on_the_key(agent, space, *, has_critic=True):
    agent.act_on_host(False)
    drawn, other, blank, absent = variants(space)
    for observations in (other, blank, absent):
        np.testing.assert_equal(played(agent, observations), played(agent, drawn))
    first, second, of_blank, of_absent = (agent.policy().inspect(each[0]) for each in (drawn, other, blank, absent))
    differing = {name for name in first if not np.array_equal(first[name], second[name])}
    assert differing == ({"value", "option_values"} & first.keys() if has_critic else set())
    assert ("value" in differing) == has_critic
    np.testing.assert_equal(of_absent, {name: first[name] for name in first.keys() - differing})
    assert of_blank.keys() == of_absent.keys()


def log_of(space, actions):
    space.seed(0), actions.seed(0)
    rows = [space.sample() for _ in range(30)]
    columns = {key: np.array([obs[key] for obs in rows]) for key in space}
    taken = np.array([actions.sample() for _ in rows])
    columns |= {f"action_{index}": column for index, column in enumerate(taken.reshape(30, -1).T)}
    roles = {"observations": list(space), "actions": [name for name in columns if name not in space.spaces]}
    return pd.DataFrame(columns | {"rewards": 1.0, "timeouts": np.arange(30) % 10 == 9}), roles


@pytest.mark.parametrize("name", [name for name in lightning_rl.ALGORITHMS if name not in ("MAPPO", "TDM", "VAE")])
def test_every_algorithm_learns_with_the_keys_and_acts_without_them(name):
    kind = getattr(lightning_rl, name)
    actions, space = ACTIONS[kind.action_spaces[0]], SPACE
    settings = {"tdm_steps": 2, "hypothesis_every": 2, "teacher": lambda obs: obs["critic"]["wind"][:2]}
    agent = tiny(kind, **{key: value for key, value in settings.items() if key in kind.setting_types})
    agent.act_on_host(False)
    if issubclass(kind, lightning_rl.OfflineAgent):
        space = spaces.Dict({key: spaces.Box(-1, 1, ()) for key in ("angle", "critic", "speed")})
        log, roles = log_of(space, actions)
        data = OfflineData(log, 4, columns=roles, env=partial(Sampled, space, actions), eval_episodes=0)
    else:
        data = EnvData(partial(Sampled, space, actions), 50, eval_episodes=0)
    assert fit(agent, data).progress.updates
    assert_only_values_depend_on_the_key(agent, space, has_critic=name not in WITHOUT_CRITIC)


@pytest.mark.parametrize("kind", [PPO, SAC, DQN])
def test_with_memory_images_and_a_batched_env(kind):
    space = spaces.Dict(angle=SPACE["angle"], camera=IMAGE, critic=SECRET)
    make = partial(Sampled, space, ACTIONS[kind.action_spaces[0]])
    agent = tiny(kind, recurrent=4, recurrent_steps=4, encoder={"name": "cnn", "layers": [[2, 3, 3]]})
    fit(
        agent,
        EnvData(lambda num_envs: SyncVectorEnv([make] * num_envs), 40, vectorized=True, num_envs=2, eval_episodes=2),
    )
    assert_only_values_depend_on_the_key(agent, space, has_critic=kind is not DQN)


def test_with_a_mask_a_large_choice_and_a_privileged_image():
    own = spaces.Dict(a=spaces.Discrete(2000), critic=IMAGE, place=spaces.Discrete(3000), speed=SPACE["speed"])
    agent = tiny(PPO)
    agent.build_for(Masked(own, 5), ACTIONS["Discrete"])
    assert agent.preprocessor.indexes == {1: 2000, 2: 3000}
    obs, mask, policy = own.sample(), np.arange(5) == 3, agent.policy()
    assert policy({key: obs[key] for key in ("a", "place", "speed")}, action_mask=mask) == 3
    first, second = (policy.inspect(obs | {"critic": IMAGE.sample()}, action_mask=mask) for _ in range(2))
    assert first["value"] != second["value"]


def test_with_hindsight():
    class Goals(Sampled):
        def compute_reward(self, achieved, desired, info):
            return (achieved - desired).sum(axis=-1)

        def step(self, action):
            obs, _, _, truncated, info = super().step(action)
            return obs, self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info), False, truncated, info

    space = spaces.Dict(achieved_goal=SPACE["angle"], critic=SECRET, desired_goal=SPACE["angle"])
    agent = fit(tiny(SAC, hindsight=4), EnvData(partial(Goals, space, ACTIONS["Box"]), 40, eval_episodes=0))
    assert_only_values_depend_on_the_key(agent, space)


def test_mappos_critic_reads_the_keys_beside_the_state():
    space = spaces.Dict(critic=SECRET["wind"], own=SPACE["angle"])
    env = partial(Twins, partial(Sampled, space, ACTIONS["Box"]))
    agent = fit(tiny(MAPPO), MultiAgentData(env, 20, eval_episodes=1))
    assert agent.preprocessor.layout.privileged == agent.privileged_size() + 3
    assert agent.policy()({"own": np.zeros((4, 2))}, agent="A").shape == (4, 2)


class Windfall(gym.Env):
    """One step. Naming the cue pays 1, and a windfall of ±5 comes on top. `sensor` says how that is shown."""

    action_space = spaces.Discrete(2)

    def __init__(self, sensor="sound"):
        self.sensor = sensor
        parts = {"cue": spaces.Discrete(2)} | ({} if sensor == "absent" else {"windfall": spaces.Box(-5, 5, ())})
        self.observation_space = parts["cue"] if sensor == "bare" else spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.windfall = self.np_random.integers(2), self.np_random.choice([-5.0, 5.0])
        shown = {"sound": {"windfall": self.windfall}, "broken": {"windfall": np.nan}}.get(self.sensor, {})
        self.obs = self.cue if self.sensor == "bare" else {"cue": self.cue} | shown
        return self.obs, {}

    def step(self, action):
        return self.obs, self.windfall + (action == self.cue), True, False, {}


def test_the_critic_learns_the_windfall_and_the_policy_only_the_cue():
    agent = PPO(hidden=[16], lr=0.02, rollout_steps=64, passes=6, normalize_reward=False)
    fit(agent, EnvData(Windfall, 1024, privileged=["windfall"], eval_episodes=0))
    obs = {"cue": np.array([0, 0, 1, 1, 1]), "windfall": np.array([-5, 5, -5, 5, np.nan])}
    np.testing.assert_allclose(agent.policy().inspect(obs)["value"], [-4, 6, -4, 6, np.nan], atol=0.3)
    assert agent.policy()(np.array([0, 1])).tolist() == [0, 1]
    for sensor in ("broken", "absent", "bare"):
        episodes = play_episodes(agent, EnvData(Windfall, env_kwargs={"sensor": sensor}), 6)
        assert {episode.total_reward for episode in episodes} <= {-4, 6}
    inputs, _ = export_policy(agent, "policy.pt2")
    assert [port.name for port in inputs] == ["obs.cue"]
    assert torch.export.load("policy.pt2").module()(torch.tensor([0, 1, 1])).tolist() == [0, 1, 1]


def test_a_run_from_before_there_were_privileged_keys_goes_on_reading_them():
    data = partial(EnvData, partial(Sampled, SPACE, ACTIONS["Box"]), eval_episodes=0)
    whole = fit(tiny(PPO), data(40, privileged=[]))
    fit(tiny(PPO), data(20, privileged=[]), "old")
    checkpoint = read_checkpoint(path := "old/checkpoints/last.ckpt")
    del checkpoint[SECTION]["input_form"]["privileged"], checkpoint[SECTION]["data"]["settings"]["privileged"]
    write_checkpoint(checkpoint, path)
    drawn, other, *_ = variants(SPACE)
    assert not np.array_equal(played(load(path), drawn)[0], played(load(path), other)[0])
    with pytest.warns(UserWarning, match=r"reads \['critic'\], as it was trained to"):
        tiny(PPO).init_from(path).prepare(data(20))
    with pytest.raises(InputError, match="cannot change to"):
        tiny(PPO).init_from(path).prepare(data(20, privileged=["critic"]))
    resumed = fit(tiny(PPO), data(40), "old", ckpt_path=path)
    np.testing.assert_equal(played(resumed, drawn), played(whole, drawn))


def test_the_command_says_what_is_hidden_and_refuses_wrong_keys():
    wrapper = "[{HideEntries: {entries: [1, 3], privileged: true}}]"
    command = ["fit", "--model", "PPO", "--model.rollout_steps", 16, "--data.env", "CartPole-v1", "--data.steps", 16]
    command += ["--data.wrappers", wrapper, "--data.eval_episodes", 0]
    for keys, message in (("[privilege]", "Did you mean privileged"), ("[privileged, observation]", "policy none")):
        outcome = run_cli(*command, "--data.privileged", keys)
        assert (outcome.status, message in outcome.err) == (2, True)
    assert "never reads the privileged keys ['privileged']" in run_cli(*command, "--out", "run").err
    assert run_cli("fit", "--resume", "run", "--data.steps", 32).status == 0
    blind = ["--data.wrappers", "[{HideEntries: {entries: [1, 3]}}]", "--trace", "steps.csv", "--episodes", 1]
    assert run_cli("test", "--ckpt_path", "run", *blind).status == 0
