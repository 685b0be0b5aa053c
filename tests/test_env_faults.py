"""An env's faults end in one clear line or one warning, and never in silent training on something else."""

import itertools
import multiprocessing
import re
import threading
import warnings
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces, wrappers

from lightning_rl import PPO, TD3, EnvData, InputError, RunError, load
from lightning_rl.acting.player import PlayPlan
from lightning_rl.envs.making import find_env
from lightning_rl.runs.steps import finished_episodes
from tests.helpers import assert_same_run, assert_same_weights, curves, fit, run_cli, tiny
from tests.toy_envs import Counter, Sampled

LAST = "run/checkpoints/last.ckpt"
IMAGE, PAIR = spaces.Box(0, 255, (36, 36, 1), np.uint8), spaces.Box(-1, 1, (2,))
PARTS = spaces.Dict(gear=spaces.Discrete(4), pair=PAIR)


class Scripted(Counter):
    """Returns samples of its space, but from step `at` on puts `changes` in their place."""

    def __init__(self, space=PAIR, at=1, **changes):
        super().__init__(limit=7)
        self.observation_space, self.at, self.changes, self.steps = space, at, changes, 0

    def observe(self):
        self.observation_space.seed(self.steps)
        return self.observation_space.sample()

    def step(self, action):
        self.steps += 1
        result = dict(zip(("obs", "reward", "terminated", "truncated", "info"), super().step(action), strict=True))
        return tuple((result | self.changes if self.steps >= self.at else result).values())


def train(env, steps=120, agent=None, **options):
    return fit(agent or tiny(PPO, encoder="mlp"), EnvData(env, steps, **{"eval_episodes": 0} | options))


def warnings_of(env, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        train(env, **options)
    return [str(each.message) for each in caught if "lightning_rl" in each.filename]


@pytest.mark.parametrize("at", [3, 95])
@pytest.mark.parametrize(
    ("space", "changes", "message"),
    [
        (IMAGE, {"obs": np.full(IMAGE.shape, 0.5)}, r"obs has float64 values from 0.5 to 0.5.*declares Box\(0, 255"),
        (IMAGE, {"obs": np.eye(36)[..., None]}, "float64 values from 0 to 1"),
        (IMAGE, {"obs": np.ones(IMAGE.shape, bool)}, "bool values from 1 to 1"),
        (PAIR, {"terminated": np.nan}, "nan as `terminated`"),
        (IMAGE, {"obs": np.full(IMAGE.shape, 300)}, "int64 values from 300"),
        (IMAGE, {"obs": np.zeros((1, 36, 36), np.uint8)}, r"the shape \(1, 36, 36\)"),
        (PAIR, {"obs": np.float32(0.5)}, r"the shape \(\)"),
        (PAIR, {"obs": np.zeros(1, np.float32)}, r"the shape \(1,\)"),
        (PAIR, {"obs": np.array(["0", "1"])}, r"has \['0', '1'\]"),
        (PAIR, {"obs": None}, "has None"),
        (spaces.Discrete(4), {"obs": 4}, r"the value 4, but it declares Discrete\(4\)"),
        (spaces.Discrete(2000), {"obs": 2000}, "the value 2000"),
        (spaces.Discrete(4, start=1), {"obs": 0}, "the value 0"),
        (spaces.MultiDiscrete([2, 3]), {"obs": np.array([1, 1.5])}, r"obs\[1\] has the value 1.5"),
        (PARTS, {"obs": {"pair": np.zeros(2)}}, r"obs\['gear'\] is missing from the keys \['pair'\]"),
        (PARTS, {"obs": {"gear": -1, "pair": np.zeros(2)}}, r"obs\['gear'\] has the value -1"),
        (PAIR, {"reward": None}, "None as `reward`"),
        (PAIR, {"reward": "1"}, "'1' as `reward`"),
        (PAIR, {"reward": [1.0, 2.0]}, r"\[1.0, 2.0\] as `reward`"),
        (PAIR, {"terminated": np.array([False, True])}, "as `terminated`"),
        (PAIR, {"truncated": "no"}, "'no' as `truncated`"),
    ],
)
def test_a_wrong_value_is_named_with_its_step(space, changes, message, at):
    with pytest.raises(RunError, match=f"{message}.* at step {at}\\."):
        train(partial(Scripted, space, at, **changes))


def test_evaluation_holds_the_env_to_its_space_too():
    with pytest.raises(RunError, match=r"observation that is NaN.*being evaluated"):
        train(Scripted, 10, eval_env=partial(Scripted, obs=np.full(2, np.nan)), eval_episodes=1)
    with pytest.raises(RunError, match=r"the value 4.*being evaluated"):
        train(
            partial(Scripted, spaces.Discrete(4)),
            eval_env=partial(Scripted, spaces.Discrete(4), obs=4),
            eval_episodes=1,
        )


@pytest.mark.parametrize(
    ("space", "odd", "plain"),
    [
        (PAIR, {"reward": np.array([2.0]), "terminated": np.array([True])}, {"reward": 2.0, "terminated": True}),
        (
            PAIR,
            {"reward": torch.tensor([[2.0]], requires_grad=True), "terminated": torch.tensor(False)},
            {"reward": 2.0},
        ),
        (PAIR, {"obs": [0, 1]}, {"obs": np.array([0, 1], np.float32)}),
        (PAIR, {"obs": torch.tensor([0.0, 1.0]).double()}, {"obs": np.array([0, 1], np.float32)}),
        (spaces.Discrete(4), {"obs": np.array([2.0])}, {"obs": 2}),
        (IMAGE, {"obs": np.full(IMAGE.shape, 200.0)}, {"obs": np.full(IMAGE.shape, 200, np.uint8)}),
    ],
)
def test_a_value_with_one_meaning_just_works(space, odd, plain):
    runs = [train(partial(Scripted, space, **changes), 30, eval_episodes=1) for changes in (odd, plain)]
    assert_same_weights(*(agent.state_dict() for agent in runs))
    assert runs[0].progress.evaluations == runs[1].progress.evaluations


class Clock(Counter):
    def __init__(self, dtype, start=1.7e9):
        super().__init__(limit=50)
        self.observation_space, self.start = spaces.Dict(time=spaces.Box(0, 2e9, (1,), dtype)), start

    def observe(self):
        return {"time": np.array([self.start + self.count], self.observation_space["time"].dtype)}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (partial(Scripted, PAIR, 70, obs=np.array([0, 3], np.float32)), r"3 as obs\[1\], outside its declared bounds"),
        (partial(Scripted, PARTS, obs={"gear": 0, "pair": np.zeros(2), "fuel": 1}), r"obs\['fuel'\], which its"),
        (partial(Scripted, spaces.Box(0, 9, (2,), int), obs=np.array([0.5, 1])), "fractions as obs"),
        (partial(Clock, np.float32), r"obs\['time'\]\[0\] near 1.7e\+09 as float32"),
        (partial(Scripted, IMAGE, obs=np.full(IMAGE.shape, 99.5)), "rounded down"),
        (lambda: wrappers.ClipReward(Counter(), 0, 0.5), "ClipReward changes rewards"),
    ],
)
def test_what_may_be_harmless_gets_one_warning(env, message):
    [warning] = warnings_of(env)
    assert re.search(message, warning)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Hopper-v5", partial(Clock, np.float64)])
def test_a_sound_env_gets_no_warning(env):
    assert warnings_of(env) == []


class OldReset(Counter):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class OldSignature(Counter):
    def reset(self):
        return super().reset()[0]


class OldStep(Counter):
    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward, terminated or truncated, info


@pytest.mark.parametrize("options", [{}, {"max_episode_steps": 5, "wrappers": ["RecordEpisodeStatistics"]}])
@pytest.mark.parametrize("env", [OldReset, OldSignature, OldStep])
def test_the_old_gym_interface_is_named_with_its_conversion(env, options):
    with pytest.raises(RunError, match=r"old Gym interface.*terminated, truncated, info"):
        train(env, **options)


@pytest.mark.parametrize("options", [{"eval_episodes": 1}, {"num_envs": 2}])
def test_one_env_object_used_twice_is_refused(options):
    env = Counter()
    with pytest.raises(InputError, match=r"the same env object each time.*makes a new env"):
        train(lambda: wrappers.TimeLimit(env, 9), **options)
    assert train(lambda: env).progress.steps == 120


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Hopper-v5"])
def test_an_env_object_trains_as_its_id_does(env_id):
    options = {"num_envs": 2, "eval_episodes": 2, "eval_every": 40}
    ours, theirs = train(gym.make(env_id), **options), train(env_id, **options)
    assert_same_weights(ours.state_dict(), theirs.state_dict())
    assert ours.progress.evaluations == theirs.progress.evaluations


def test_an_env_object_is_the_one_that_trains_and_is_left_open():
    env = Licensed()
    try:
        train(env, 10, eval_episodes=0)
        assert (env.count, Licensed.is_open) == (1, True)
        with pytest.warns(UserWarning, match="If it holds a device"):
            train(env, 10, eval_episodes=2)
        assert Licensed.is_open
    finally:
        env.close()


def test_an_env_object_gets_its_own_time_limit_back():
    env = gym.make("Pendulum-v1")
    assert train(env, 300, max_episode_steps=250, eval_episodes=1).progress.episodes[0].length == 250
    assert env._max_episode_steps == 200


def test_an_env_object_that_cannot_be_copied_faithfully_says_what_to_do():
    locked, changed = Counter(), gym.make("Hopper-v5")
    locked.lock, changed.unwrapped.model.opt.gravity[2] = threading.Lock(), -1
    inner = Counter()
    tied = wrappers.TransformObservation(inner, lambda _: inner.observe(), inner.observation_space)
    for env in (locked, changed, tied):
        with pytest.raises(InputError, match=r"eval_episodes=0.*(cannot be copied|does not behave)"):
            train(env, eval_episodes=1)
        assert train(env).progress.steps == 120


class Licensed(Counter):
    is_open = False

    def __init__(self):
        if Licensed.is_open:
            raise OSError("the licence is in use")
        super().__init__()
        Licensed.is_open = True

    def close(self):
        Licensed.is_open = False


def test_an_env_that_opens_only_once_is_found_before_training_and_has_a_way_out():
    command = ["fit", "--model", "PPO", "--model.rollout_steps", 8, "--data.steps", 8, "--out", "run"]
    command += ["--data.env", "tests.test_env_faults:Licensed"]
    for options, remedy in (([], "eval_episodes=0"), (["--data.num_envs", 2], "num_envs=1")):
        outcome = run_cli(*command, *options)
        assert (outcome.status, Path("run").exists()) == (2, False)
        assert remedy in outcome.err and "the licence is in use" in outcome.err
    assert run_cli(*command, "--data.eval_episodes", 0).status == 0
    assert "mean return 3.00" in run_cli("test", "--ckpt_path", "run").out


def test_a_failed_evaluation_leaves_the_training_so_far():
    def data(eval_env):
        return EnvData(Counter, 80, eval_every=40, eval_episodes=1, eval_env=eval_env)

    with pytest.raises(RunError, match="NaN or infinite while the policy of step 40"):
        fit(tiny(TD3), data(partial(Counter, reward=np.nan)), "run")
    assert load(LAST).progress.steps == 40
    resumed = fit(tiny(TD3), data(Counter), "run", ckpt_path=LAST)
    assert_same_weights(resumed.state_dict(), fit(tiny(TD3), data(Counter)).state_dict())


class Curriculum(gym.Wrapper):
    """Pays its count of resets, which no replay of one episode could restore."""

    def __init__(self, env):
        super().__init__(env)
        self.resets, self.followed = np.zeros(1), 0

    def follow_run(self, seed, episodes):
        self.followed = episodes

    def reset(self, **options):
        self.resets += 1
        return self.env.reset(**options)

    def step(self, action):
        obs, _, *rest = self.env.step(action)
        return obs, self.resets[0] + 1000 * self.followed, *rest

    def state_dict(self):
        return {"resets": self.resets}

    def load_state_dict(self, state):
        self.resets = state["resets"]


class Unseeded(Counter):
    """Only its own state_dict can restore it: its noise comes from the system."""

    def reset(self, *, seed=None, options=None):
        self.noise = np.random.default_rng().random()
        return super().reset(seed=seed)

    def observe(self):
        return np.array([self.count + self.noise], np.float32)

    def state_dict(self):
        return {"noise": self.noise, "count": self.count}

    def load_state_dict(self, state):
        vars(self).update(state)


@pytest.mark.filterwarnings("error:.*differs from an unbroken")
@pytest.mark.parametrize("subprocesses", [False, True])
@pytest.mark.parametrize("stop", [10, 40])
def test_state_on_a_wrapper_is_saved_and_resumes_exactly(stop, subprocesses):
    data = partial(EnvData, partial(Counter, 13), wrappers=[Curriculum], eval_episodes=0, subprocesses=subprocesses)
    whole = fit(tiny(TD3), data(steps=80), "whole")
    fit(tiny(TD3), data(steps=stop), "run")
    fit(tiny(TD3), data(steps=80), "run", ckpt_path=LAST)
    assert_same_run("whole", "run")
    assert [each.total_reward for each in whole.progress.episodes] == [13 * (1001 * n + 1) for n in range(6)]


@pytest.mark.filterwarnings("error:.*differs from an unbroken")
def test_an_envs_own_state_dict_decides_where_replay_cannot():
    fit(tiny(TD3), EnvData(partial(Unseeded, 50), 10, eval_episodes=0), "run")
    agent = fit(tiny(TD3), EnvData(partial(Unseeded, 50), 20, eval_episodes=0), "run", ckpt_path=LAST)
    np.testing.assert_allclose(np.diff(agent.run.stream.buffer.columns["vector"][:20, 0]), 1, atol=1e-5)


def test_state_that_cannot_be_saved_is_named_at_the_start_and_left_out():
    class Unsavable(Unseeded):
        def state_dict(self):
            return {"lock": threading.Lock()}

    with pytest.warns(UserWarning, match="state of Unsavable is not saved with the run: it holds a lock"):
        fit(tiny(TD3), EnvData(Unsavable, 10, eval_episodes=0), "run")
    with pytest.warns(UserWarning, match="did not repeat its open episode"):
        fit(tiny(TD3), EnvData(Unsavable, 20, eval_episodes=0), "run", ckpt_path=LAST)


def test_a_flag_that_is_set_only_on_success_counts_as_false_otherwise():
    episodes = itertools.count()

    class Sometimes(Counter):
        def step(self, action):
            *rest, _ = super().step(action)
            return *rest, {"is_success": True, "seconds": 7.0} if next(episodes) % 4 == 0 else {}

    with pytest.warns(UserWarning, match="Only some episodes end with 'seconds'"):
        data = EnvData(partial(Sometimes, 1), 40, eval_episodes=4, log_info=["seconds"])
        fit(tiny(PPO, rollout_steps=20), data, "run")
    logged = {tag: {value for _, value in points} for tag, points in curves("run").items()}
    assert (logged["train/is_success"], logged["eval/is_success"], logged["train/seconds"]) == ({0.25}, {0.25}, {7})


class Priced(Counter):
    def __init__(self, prices):
        super().__init__(reward=float(np.sum(np.asarray(getattr(prices, "quotes", prices)))))


class Market:
    quotes = (1, 2)


gym.register("Priced-v0", Priced)


@pytest.mark.parametrize("prices", [pd.DataFrame({"price": [1, 2]}), np.array([1, 2]), torch.tensor([1, 2]), Market()])
def test_rich_arguments_train_and_save_and_resuming_asks_for_them(prices):
    data = partial(EnvData, "tests.test_env_faults:Priced-v0", eval_episodes=1, eval_env_kwargs={"prices": prices})
    assert fit(tiny(TD3), data(steps=30, env_kwargs={"prices": prices}), "run").progress.evaluations[-1].mean == 9
    assert f"prices: <object {type(prices).__name__}>" in Path("run/config.yaml").read_text()
    assert "trainer.fit(ckpt_path=...)" in run_cli("fit", "--resume", "run").err
    assert "was not stored" in run_cli("test", "--ckpt_path", "run").err
    assert "mean return 15.00" in run_cli("test", "--ckpt_path", "run", "--data.env_kwargs", "{prices: [5]}").out
    with pytest.raises(InputError, match=r"was not stored.*Pass the same env_kwargs again"):
        fit(tiny(TD3), data(steps=60, env_kwargs={"prices": 3}), "run", ckpt_path=LAST)
    assert fit(tiny(TD3), data(steps=60, env_kwargs={"prices": prices}), "run", ckpt_path=LAST).progress.steps == 60


def test_a_class_is_not_mistaken_for_another_modules_env_of_its_name(monkeypatch):
    monkeypatch.setitem(gym.registry, "Sampled-v0", gym.envs.registration.EnvSpec("Sampled-v0", Priced))
    assert find_env("tests.toy_envs:Sampled").__module__ == "tests.toy_envs"
    assert find_env("tests.toy_envs:Target") == "Target"  # with the time limit that its own module registered


@pytest.mark.parametrize("env", ["OnlyHere-v0", partial(gym.make, "OnlyHere-v0")])
def test_a_worker_that_starts_fresh_knows_an_id_that_the_script_registered(env, monkeypatch):
    monkeypatch.setitem(gym.registry, "OnlyHere-v0", gym.envs.registration.EnvSpec("OnlyHere-v0", Counter))
    monkeypatch.setattr(multiprocessing, "get_context", lambda _=None, get=multiprocessing.get_context: get("spawn"))
    assert len(train(env, 30, subprocesses=True).progress.episodes) == 10


class Leaky(Counter):
    """Keeps a trace of earlier episodes, and draws from the global generator."""

    def reset(self, *, seed=None, options=None):
        self.reward += 1 + np.random.random()
        return super().reset(seed=seed)


@pytest.mark.parametrize("env", [Leaky, "BipedalWalker-v3"])
def test_each_seed_has_one_return_however_many_envs_play(env):
    def returns(first, episodes, **options):
        data = EnvData(env, max_episode_steps=150, **options)
        agent.fit_to_spaces(*data.spaces())
        played = agent.evaluator.play(data.evaluation_envs(episodes), PlayPlan(episodes, first, explore=True))
        return [episode.total_reward for episode in finished_episodes(played)]

    agent = tiny(TD3, exploration_noise=1.0)
    alone = [returns(seed, 1)[0] for seed in range(8)]
    assert returns(0, 8) == returns(0, 8, num_envs=4) == returns(0, 8, num_envs=4, subprocesses=True) == alone


def test_check_reports_on_a_sound_env():
    outcome = run_cli(
        "check", "--seconds=0", "--data.env", "tests.toy_envs:Counter-v0", "--data.env_kwargs", "{discrete: true}"
    )
    assert outcome.status == 0, outcome.err
    assert "random return: 3.00 (from 3.00 to 3.00) over 10 episodes of 3.0 steps" in outcome.out
    assert "algorithms that fit: DQN, BTR, DAgger, PPO, TRPO, NPG, PQN, OptionCritic, DAC\n" in outcome.out
    assert re.search(r"speed: [\d,]+ steps a second", outcome.out) and "warning" not in outcome.out
    batched = run_cli(
        "check",
        "--seconds=0",
        "--data.env",
        "tests.batched.envs:Counters",
        "--data.vectorized",
        "true",
        "--data.num_envs",
        4,
    )
    assert "of 5.2 steps" in batched.out


class NoSeed(Counter):
    def reset(self, *, seed=None, options=None):
        return super().reset()


def test_check_passes_on_what_only_gymnasiums_checker_objects_to_as_a_warning():
    outcome = run_cli("check", "--seconds=0", "--data.env", "tests.test_env_faults:NoSeed")
    assert outcome.status == 0
    assert re.search("warning: Gymnasium's checker fails with .*seed", outcome.out)


def test_check_plays_on_after_its_episodes_to_meet_a_late_fault():
    outcome = run_cli("check", "--data.env=tests.toy_envs:Faulty-v0", "--data.env_kwargs={fault: reward, at: 3000}")
    assert outcome.status == 1 and "reward that is NaN or infinite at step 3000" in outcome.err


Instructed = partial(Sampled, spaces.Dict(mission=spaces.Text(9), view=spaces.Discrete(2)), spaces.Discrete(2))


def test_check_names_the_wrapper_that_leaves_out_what_cannot_be_observed():
    options = ["check", "--seconds=0", "--data.env=tests.test_env_faults:Instructed"]
    wrapper = re.search('Text at mission.*--data.wrappers "(.*)"', run_cli(*options).err)[1]
    assert run_cli(*options, "--data.wrappers", wrapper.replace("KEY, ...", "view")).status == 0


BeyondItsSpace = partial(Scripted, spaces.Discrete(4), 90, obs=4)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("OldStep", "old Gym interface"),
        ("Licensed", "eval_episodes=0"),
        ("BeyondItsSpace", "the value 4.* at step 90"),
        ("Unseeded", "does not repeat itself.* at step 1"),
        ("Leaky", "does not repeat itself"),
    ],
)
def test_check_exits_with_the_fault(env, message):
    outcome = run_cli("check", "--seconds=0", "--data.env", f"tests.test_env_faults:{env}")
    assert outcome.status == 1
    assert re.search(message, outcome.err) and "No fault" not in outcome.out
