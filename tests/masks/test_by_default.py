"""Masks are used when they are offered, unless the agent was trained without. `Gated` fails on a forbidden action."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightning_rl import (
    BC,
    BTR,
    CQL,
    DAC,
    DQN,
    MAPPO,
    PPO,
    PQN,
    VAE,
    EnvData,
    InputError,
    MultiAgentData,
    OfflineData,
    RunError,
    compare,
    load,
)
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from tests.agents.envs import Crowd
from tests.helpers import assert_same_run, assert_same_weights, fit, tiny, trainer_for
from tests.masks.envs import Gated, TorchGated, gated_batch
from tests.masks.test_commands import ENVS, succeed

SHORT = {"steps": 40, "eval_every": 40, "eval_episodes": 1, "max_episode_steps": 9}
LAST = "run/checkpoints/last.ckpt"
taxi = partial(EnvData, "Taxi-v4", **SHORT)


def has_masks(agent):
    return bool(agent.observations.layout.mask)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (partial(Gated, "obs"), {}),
        (partial(Gated, "method", "Dict"), {}),
        (partial(Gated, "parts", "MultiDiscrete"), {"subprocesses": True}),
        (Gated(), {}),
        (gated_batch, {"vectorized": True}),
        (partial(gated_batch, source="method"), {"vectorized": True}),
        (TorchGated, {"vectorized": True}),
    ],
)
def test_an_envs_masks_are_obeyed(env, options):
    assert has_masks(fit(tiny(PPO), EnvData(env, steps=20, eval_episodes=1, **options)))


@pytest.mark.parametrize("masks", ["obs", "info", None])
def test_each_agents_masks_are_obeyed(masks):
    assert has_masks(fit(tiny(MAPPO), MultiAgentData(partial(Crowd, masks), **SHORT))) == bool(masks)


@pytest.mark.parametrize("batched", [False, True])
def test_masks_that_only_step_gives_are_not_ignored(batched):
    class Late(gym.Wrapper):
        def reset(self, **options):
            return self.env.reset(**options)[0], {}

    def env(num_envs=None):
        return gym.vector.SyncVectorEnv([env]) if num_envs else Late(gym.make("Taxi-v4"))

    with pytest.raises(RunError, match=r"from `step`, but none from `reset`.*action_masks=False"):
        fit(tiny(PPO), EnvData(env, 20, vectorized=batched))


def test_amounts_have_no_masks():
    class Amounts(Gated):
        def __init__(self):
            super().__init__("method")
            self.action_space = spaces.Box(0, 1)

    assert EnvData(Amounts).spaces()[0] == spaces.Box(0, 1, (2,))


def test_masks_in_only_one_of_two_envs_are_refused():
    with pytest.raises(InputError, match=r"Only the evaluation env offers.*action_masks=False"):
        EnvData(partial(Gated, "none"), eval_env=Gated).spaces()


def test_a_run_without_masks_goes_on_without():
    fit(tiny(DQN), taxi(steps=80, action_masks=False), "whole")
    fit(tiny(DQN), taxi(action_masks=False), "run")
    data = taxi(steps=80)
    assert trainer_for().test(load("run"), data, verbose=False)
    assert trainer_for("tested").test(tiny(DQN), taxi(), ckpt_path=LAST, verbose=False)
    fit(tiny(DQN), data, "run", ckpt_path=LAST)
    assert_same_run("whole", "run")
    assert read_checkpoint(LAST)[SECTION]["data"]["settings"]["action_masks"] is False
    assert has_masks(fit(tiny(DQN), data))
    for agent in (load("run"), tiny(DQN).init_from("run")):
        assert has_masks(fit(agent, taxi()))


@pytest.mark.parametrize(
    ("source", "kind", "settings"),
    [
        *((kind, kind, {}) for kind in (PPO, PQN, BTR, DAC)),
        (DQN, DQN, {"recurrent": 4, "warmup_steps": 0}),
        (BC, DQN, {}),
        (CQL, DQN, {}),
    ],
)
def test_a_start_from_weights_that_never_met_masks_obeys_them_and_keeps_its_preferences(source, kind, settings):
    unmasked = taxi(action_masks=False)
    if source is not kind:
        log = {"observations": np.arange(6), "actions": np.arange(6), "rewards": np.ones(6), "terminals": np.ones(6)}
        unmasked = OfflineData(log | {"timeouts": np.zeros(6)}, 10, env="Taxi-v4", action_masks=False, eval_episodes=0)
    earlier, agent = fit(tiny(source, **settings), unmasked, "run"), tiny(kind, **settings).init_from(LAST)
    agent.prepare(taxi())
    states = np.arange(50)
    assert (agent.policy(seed=0)(states, action_mask=np.ones((50, 6))) == earlier.policy(seed=0)(states)).all()
    assert agent.policy()(np.zeros(6, int), action_mask=np.eye(6)).tolist() == list(range(6))


def test_runs_with_and_without_masks_are_compared_as_they_were_trained():
    for name, masks in (("off", False), ("on", "auto")):
        fit(tiny(PPO), taxi(action_masks=masks), name)
    returns = compare(["off", "on", "random"], out="page", episodes=3).values["return"]
    assert (returns["on"] == -9).all()  # a forbidden pick-up would cost 10
    assert (returns["random"] == -9).all()


@pytest.mark.parametrize("kind", [BC, CQL])
def test_a_recordings_masks_are_obeyed(kind):
    succeed("record", "--random", "--data.env", "Taxi-v4", "--steps", 20, "--out", "log")
    agent = fit(tiny(kind), OfflineData("log", steps=10, eval_episodes=1), "offline")
    assert agent.progress.evaluations[-1].mean == -200  # in the env that the recording names
    assert agent.policy()(np.zeros(6, int), action_mask=np.eye(6)).tolist() == list(range(6))
    assert has_masks(fit(tiny(DQN).init_from("offline"), EnvData("Taxi-v4", 20, dataset="log", eval_episodes=0)))


def test_a_recordings_masks_can_be_turned_off():
    succeed("record", "--random", "--data.env", "Taxi-v4", "--steps", 9, "--out", "log")
    on, off = (OfflineData("log", env="Taxi-v4", action_masks=masks).transitions for masks in ("auto", False))
    np.testing.assert_equal(off.observations.ravel(), on.observations[:, 0])


def test_a_tables_masks_are_obeyed():
    log = {"observations": [0.0, 1], "actions": [0, 1], "rewards": [0, 0], "terminals": [1, 1], "timeouts": [0, 0]}
    data = partial(OfflineData, log | {"action_mask_a": [1, 0], "action_mask_b": [0, 1]}, steps=10)
    assert fit(tiny(BC), data()).policy()([0.0], action_mask=[0, 1]) == 1
    assert not has_masks(fit(tiny(CQL), data(action_masks=False)))


def test_a_vae_learns_from_a_log_with_masks():
    frames = np.random.default_rng(0).integers(256, size=(9, 8, 8), dtype=np.uint8)
    log = {"observations": frames, "actions": np.arange(9) % 2, "rewards": np.zeros(9), "timeouts": np.arange(9) == 8}
    plain, masked = (
        fit(tiny(VAE), OfflineData(log | more, 9, action_choices=True))
        for more in ({}, {"action_masks": np.ones((9, 2))})
    )
    assert_same_weights(plain.posterior.state_dict(), masked.posterior.state_dict())


def test_a_log_without_the_masks_of_its_env_is_refused():
    succeed("record", "--random", "--data.env", "Taxi-v4", "--data.action_masks=false", "--steps", 9, "--out", "log")
    for kind, source in ((DQN, EnvData), (CQL, OfflineData)):
        data = partial(source, env="Taxi-v4", dataset="log", steps=9)
        with pytest.raises(InputError, match=r"no part action_mask.*action_masks=False"):
            fit(tiny(kind), data())
        assert not has_masks(fit(tiny(kind), data(action_masks=False, eval_episodes=0)))
    assert not has_masks(fit(tiny(BC), OfflineData("log", 9, eval_episodes=1)))  # the log names the env


def test_the_commands_need_no_option():
    env = "--data.env", f"{ENVS}:Gated"
    succeed("fit", "--model", "DQN", "--model.hidden", "[8]", *env, "--data.steps", 20, "--out", "run")
    succeed("fit", "--resume", "run", "--data.steps", 40)
    succeed("test", "--ckpt_path", "run", "--policy", f"{ENVS}:last_allowed", "--episodes", 2)
    assert "warning" not in succeed("check", *env)


class Wide(gym.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(5001)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[::4]

    def step(self, action):
        obs = self.np_random.random(1, np.float32)
        return obs, 1.0, False, False, {"action_mask": self.mask_at(obs)}

    @staticmethod
    def mask_at(obs):
        return np.arange(5001) % (2 + int(20 * obs[0])) == 0


def test_replay_keeps_a_large_mask_as_bits_and_resumes_from_numbers():
    data = partial(EnvData, Wide, eval_episodes=0)
    buffer = fit(tiny(DQN), data(30), "run").run.stream.buffer
    rows, checkpoint = buffer.gather(np.arange(30)), torch.load(LAST)
    for vector in torch.cat([rows.vector, rows.next_vector]).numpy():
        assert (vector[1:] == Wide.mask_at(vector)).all()
    columns = checkpoint[SECTION]["run"]["ranks"][0]["stream"]["buffer"]["columns"]
    assert sum(column.nbytes for column in columns.values()) / 30 < 1300
    del columns["mask"], columns["next_mask"]
    columns |= rows.only(("vector", "next_vector"))  # as format 2 has them
    torch.save(checkpoint, LAST)
    fit(tiny(DQN), data(40), "run", ckpt_path=LAST)
    fit(tiny(DQN), data(40), "whole")
    assert_same_run("whole", "run")
