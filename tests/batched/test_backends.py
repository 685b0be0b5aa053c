"""What a batched env leaves unsaid, or does by itself, changes neither returns nor transitions."""

import warnings
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from lightning import Callback

from lightning_rl import DQN, PPO, EnvData, InputError, RunError
from lightning_rl.callbacks.checkpoint import RunCheckpoint
from lightning_rl.envs.batched.recipe import BACKENDS, Backend
from tests.batched.envs import SavedCounters
from tests.helpers import fit, sampled, tiny
from tests.toy_envs import Counter


def collected(env, steps, callbacks=(), **options):
    data = EnvData(env, steps, vectorized=True, eval_episodes=0, **options)
    return fit(tiny(DQN, warmup_steps=10**6, buffer_size=steps, encoder="mlp"), data, callbacks=list(callbacks))


def test_one_entry_adds_a_simulator(monkeypatch):
    def make(task, num_envs, *, wrapped, **options):
        return gym.make_vec(f"{task}-v1", num_envs, **options)

    monkeypatch.setitem(BACKENDS, "toy", Backend("Toy", make, takes_options=False))
    data = EnvData("toy:CartPole", 40, num_envs=2, max_episode_steps=5, eval_episodes=3)
    agent = fit(tiny(PPO), data)
    assert data.is_batched and agent.progress.evaluation_returns == [5, 5, 5]
    with pytest.raises(InputError, match="Toy's reset takes no options"):
        EnvData("toy:CartPole", eval_scenarios=[{"low": 0}]).evaluation_envs(1)


def test_a_lost_life_ends_the_episode_and_not_the_game():
    lives = []

    class Counting(Callback):
        def on_train_batch_end(self, trainer, *_):
            lives.extend(int(info["lives"][0]) for info in trainer.datamodule.infos)

    options = {"episodic_life": True, "img_height": 8, "img_width": 8}
    agent = collected("envpool:Breakout-v5", 150, [Counting()], env_kwargs=options, keep_info=True)
    assert list(dict.fromkeys(lives))[:3] == [5, 4, 3] and len(agent.progress.episodes) >= 2


@pytest.mark.parametrize(
    ("env", "options", "reward"),
    [
        ("ALE/SpaceInvaders-v5", {}, 5),
        (partial(AtariVectorEnv, "space_invaders"), {}, 5),
        (lambda num_envs: AtariVectorEnv("space_invaders", num_envs), {}, 5),
        (lambda num_envs: gym.make_vec("ALE/SpaceInvaders-v5", num_envs), {}, 5),
        (lambda num_envs: AtariVectorEnv("space_invaders", num_envs, reward_clipping=True), {}, 1),
        ("ALE/SpaceInvaders-v5", {"backend_defaults": True}, 1),
    ],
)
def test_ale_clips_rewards_only_on_request(env, options, reward):
    with closing(EnvData(env, vectorized=True, **options).recipe.make()) as game:
        game.reset(seed=0)
        assert next(paid for _ in range(500) if (paid := game.step(np.array([1]))[1][0])) == reward


def test_an_ale_object_that_may_clip_is_refused(monkeypatch):
    monkeypatch.setattr(VectorEnv, "metadata", {})
    with pytest.raises(InputError, match=r"clips rewards unless.*a function of num_envs"):
        EnvData(AtariVectorEnv("pong", 1)).spaces()


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [("ALE/Asterix-v5", {"reward_clipping": True}), ("envpool:Asterix-v5", {"reward_clip": True})],
)
def test_clipping_changes_what_is_learned_from_and_not_the_games_score(env, kwargs):
    agent = collected(env, 400, env_kwargs=kwargs | {"img_height": 8, "img_width": 8})
    first = agent.progress.episodes[0]
    rewards = sampled(agent, *range(first.length)).reward
    assert rewards.max() == 1 and first.total_reward == 50 * rewards.sum()


def test_envpools_unbounded_observations_draw_no_warning():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(bounds|overflow)")
        fit(tiny(PPO), data := EnvData("envpool:CheetahRun-v1", 10, eval_episodes=0))
    assert (data.spaces()[0]["velocity"].low < -1e300).all()


class Threes(VectorEnv):
    """Resets in the same step, after three that pay 1."""

    def __init__(self, num_envs, declared=None, array=np.asarray, copies=True, still=False):
        self.num_envs, self.copies, self.still = num_envs, copies, still
        self.single_observation_space, self.single_action_space = gym.spaces.Box(0, 3, (1,)), gym.spaces.Discrete(2)
        self.obs, self.time = array(np.zeros((num_envs, 1), np.float32)), 0
        if declared == "attribute":
            self.autoreset_mode, self.metadata = AutoresetMode.SAME_STEP, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        elif declared == "shared":
            self.metadata["autoreset_mode"] = AutoresetMode.SAME_STEP

    def reset(self, *, seed=None, options=None):
        return self.obs, {}

    def step(self, actions):
        self.obs += not self.still
        self.time += 1
        over, last = np.full(self.num_envs, self.time % 3 == 0), self.obs + 0 if self.copies else self.obs
        self.obs *= not over[0]
        return self.obs, np.ones(self.num_envs), over & False, over, {"final_obs": last}


def test_the_mode_is_the_envs_own_and_is_never_guessed(monkeypatch):
    monkeypatch.setattr(VectorEnv, "metadata", {})
    for declared in ("attribute", "shared"):
        assert {each.total_reward for each in collected(partial(Threes, declared=declared), 10).progress.episodes} == {
            3
        }
    with pytest.raises(InputError, match=r'Set its metadata\["autoreset_mode"\]'):
        collected(Threes, 10)


def test_a_stored_run_keeps_the_assumed_mode():
    def silent(num_envs):
        env = gym.make_vec("CartPole-v1", num_envs, max_episode_steps=3)
        env.metadata = {}
        return env

    agent = collected(silent, 10, backend_defaults=EnvData.earlier_settings()["backend_defaults"])
    assert [each.total_reward for each in agent.progress.episodes] == [3] * 3


class InPlace(Counter):
    def observe(self):
        self.obs = getattr(self, "obs", np.zeros(1, np.float32))
        self.obs[:] = self.count
        return self.obs


def same_step(num_envs, kind, one):
    return kind([partial(one, discrete=True)] * num_envs, autoreset_mode="SameStep")


@pytest.mark.parametrize(("kind", "one"), [(SyncVectorEnv, InPlace), (AsyncVectorEnv, Counter)])
def test_last_observations_survive_a_reset_in_the_same_step(kind, one):
    rows = sampled(collected(partial(same_step, kind=kind, one=one), 10), *range(6))
    assert rows.next_vector[:, 0].tolist() == [1, 2, 3] * 2


def test_last_observations_that_are_lost_stop_the_run():
    with pytest.raises(InputError, match="lose each episode's last observation"):
        collected(partial(same_step, kind=AsyncVectorEnv, one=InPlace), 10)
    reusing = partial(Threes, declared="attribute", copies=False)
    for array in (np.asarray, torch.as_tensor):
        with pytest.raises(RunError, match="It must be a copy"):
            collected(partial(reusing, array=array), 10)
    assert len(collected(partial(reusing, still=True), 10).progress.episodes) == 3


def test_a_nan_first_observation_stays_out_of_the_checkpoint():
    class Glitching(SavedCounters):
        resets = 0

        def reset(self, **options):
            obs, info = super().reset(**options)
            Glitching.resets += bool(options.get("options"))
            return obs * np.nan if Glitching.resets == 10 and options.get("options") else obs, info

    def run(**options):
        data = EnvData(Glitching, 30, vectorized=True, env_kwargs={"mode": "Disabled"}, eval_episodes=0)
        return fit(tiny(PPO), data, "run", callbacks=[RunCheckpoint(every=10)], **options)

    with pytest.raises(RunError, match="NaN or infinite at step 11"):
        run()
    assert run(ckpt_path="run/checkpoints/last.ckpt").progress.steps == 30
