"""Each simulator's traps, on imitations. test_real.py has the real packages."""

import random
import signal
import sys
from contextlib import closing
from functools import partial

import numpy as np
import pytest
import torch

from lightning_rl import PPO, SAC, EnvData, InputError
from lightning_rl.envs.simulators.configs import flattened
from lightning_rl.envs.simulators.terms import Terms
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from tests.helpers import tiny
from tests.simulators.imitations import FALL, LIMIT, Config, IsaacLab, Mjlab, OnlyOnce, ProtocolEnv, World

pytestmark = pytest.mark.usefixtures("imitated")


def collected(env, steps=2 * LIMIT, *, num_envs=2, stagger_episodes=False, **settings):
    """The rows as [time, env], the means of the logged terms, the episodes, and the simulator's own env."""
    data = EnvData(env, num_envs=num_envs, vectorized=True, stagger_episodes=stagger_episodes, **settings)
    agent, progress = tiny(PPO), Progress()
    agent.build_for(*data.spaces())
    with closing(agent.make_collector(data)) as collector:
        collector.open(agent.policy(explore=True, seed=0), progress, Ranks())
        rows = collector.collect(steps).map(lambda column: column.unflatten(0, (steps, num_envs)))
        collector.finish_cycle()
        terms = {tag: total / count for tag, (total, count) in collector.envs.take_terms().items() if count}
        bare = collector.envs.simulator.bare
    data.teardown("fit")
    return rows, terms, list(progress.episodes), bare


class WithLastObservations(ProtocolEnv):
    def move(self, actions):
        ended = super().move(actions)
        self.extras["final_obs"] = {"policy": self.state.clone()}
        return ended


class LeggedGym(ProtocolEnv):
    """The first form of the protocol. Its `time_outs` stay as they are until the next episode ends."""

    def get_observations(self):
        return self.state

    def get_privileged_observations(self):
        return 2 * self.state

    def step(self, actions):
        stale = self.extras.get("time_outs")
        obs, reward, done, extras = super().step(actions)
        extras["time_outs"] = extras["time_outs"] if done.any() or stale is None else stale
        return obs, self.get_privileged_observations(), reward, done, extras


class SecondForm(ProtocolEnv):
    def get_observations(self):
        return self.state, {"observations": {"policy": self.state, "critic": 2 * self.state}}

    def step(self, actions):
        (obs, groups), reward, done, extras = super().step(actions)
        return obs, reward, done, extras | groups


@pytest.mark.parametrize(
    ("env", "knows_last", "terms"),
    [
        ("mjlab:Task", True, {"Episode_Reward/speed": 7, "Metrics/height": 0.25, "Curriculum/clock": 6.6}),
        ("isaaclab:Task", False, {"Episode_Reward/speed": 7, "Curriculum/clock": 6.6}),
        ("maniskill:Task", True, {"Episode/episode_len": 3.8}),
        (ProtocolEnv, False, {"Episode/rew_speed": 7}),
        (WithLastObservations, True, {"Episode/rew_speed": 7}),
        (LeggedGym, False, {"Episode/rew_speed": 7}),
        (SecondForm, False, {"Episode/rew_speed": 7}),
    ],
)
def test_rows_and_terms_are_true(env, knows_last, terms):
    rows, logged, episodes, _ = collected(env)
    (number, age), (next_number, next_age) = (rows[name][..., :2].unbind(-1) for name in ("vector", "next_vector"))
    assert age.T.tolist() == [[time % limit for time in range(10)] for limit in (FALL, LIMIT)]
    assert torch.equal(rows.end, age == torch.tensor([FALL - 1, LIMIT - 1]))
    assert torch.equal(next_number, number)  # never the next episode's first
    assert torch.equal(next_age, age + (1 if knows_last else ~rows.end))
    assert torch.equal(rows.discount == 0, rows.end & torch.tensor([True, False]))
    assert (rows.reward == 1).all() and rows.action.isfinite().all()
    assert [(each.total_reward, each.length) for each in episodes] == [(3, 3), (5, 5), (3, 3), (3, 3), (5, 5)]
    assert logged == pytest.approx(terms)  # episodes end at steps 3, 5, 6, 9 and 10


@pytest.mark.parametrize("kind", [LeggedGym, SecondForm])
def test_earlier_forms_of_the_protocol_give_the_critics_group(kind):
    assert list(EnvData(kind, vectorized=True).spaces()[0]) == ["policy", "critic"]


def test_mjlabs_partial_reset_leaves_the_noise_of_the_other_envs():
    rows = collected("mjlab:Task")[0]
    going_on = ~rows.end[:-1]
    assert torch.equal(rows.vector[1:][going_on], rows.next_vector[:-1][going_on])


def test_maniskills_success_is_that_of_the_ended_episode():
    assert [each.info["is_success"] for each in collected("maniskill:Task")[2]] == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("env", ["mjlab:Task", "isaaclab:Task"])
def test_a_finite_horizon_and_a_fall_at_the_time_limit_are_true_ends(env):
    rows = collected(env, env_kwargs={"is_finite_horizon": True})[0]
    assert torch.equal(rows.discount == 0, rows.end)
    rows = collected(env, FALL, max_episode_steps=FALL)[0]
    assert rows.end[-1].all() and (rows.discount[-1] == 0).tolist() == [True, False]


@pytest.mark.parametrize("env", ["mjlab:Task", "isaaclab:Task", ProtocolEnv])
def test_shortened_first_episodes_spread_the_ends_and_stay_out_of_statistics(env):
    rows, _, episodes, _ = collected(env, num_envs=40, stagger_episodes=True)
    assert rows.end[:LIMIT, 1:].any(dim=1).all()
    assert (rows.discount[:, 1:] > 0).all()
    assert len(episodes) >= 40 and {each.length for each in episodes} == {FALL, LIMIT}


@pytest.mark.parametrize("env", ["isaaclab:Task", ProtocolEnv])
def test_a_simulator_that_reseeds_everything_leaves_the_runs_generators_alone(env):
    def draws():
        return random.random(), np.random.rand(), float(torch.rand(()))

    World.seed(None, 1)
    expected, _ = draws(), World.seed(None, 1)
    with closing(EnvData(env, vectorized=True).recipe.make()) as made:
        made.reset(seed=5)
    assert draws() == expected


def test_isaac_lab_keeps_our_signal_handlers_and_refuses_a_second_env():
    handler = signal.getsignal(signal.SIGTERM)
    data = EnvData("isaaclab:Task", eval_env_kwargs={"episode_length_s": 1})
    with pytest.raises(InputError, match="one env in a process"):
        data.spaces()
    assert signal.getsignal(signal.SIGTERM) is handler
    first = IsaacLab.latest
    EnvData("isaaclab:Task").spaces()  # the first data's env is idle, and makes room
    assert first.is_closed and not IsaacLab.latest.is_closed


def test_a_function_may_return_a_simulators_own_env():
    def make(kind, num_envs):
        config = Config()
        config.scene.num_envs = num_envs
        return kind(config)

    for kind in (Mjlab, IsaacLab):
        assert "Episode_Reward/speed" in collected(partial(make, kind))[1]


def test_nested_settings_become_paths_for_playground():
    assert flattened({"reward": {"scales": {"pose": 1}}, "sim.dt": 2}) == {"reward.scales.pose": 1, "sim.dt": 2}


def test_env_kwargs_change_the_tasks_config():
    config = collected("mjlab:Task", 1, env_kwargs={"rewards.speed.weight": 3, "sim": {"dt": 0.01}})[3].cfg
    assert (config.rewards["speed"].weight, config.sim.dt, config.decimation) == (3, 0.01, 4)


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        ("mjlab:Tusk", {}, "Did you mean Task"),
        ("Mjlab-Task", {}, "Did you mean mjlab:Mjlab-Task"),
        ("isaaclab:Tusk", {}, "Did you mean Task"),
        ("maniskill:Tusk", {}, "ManiSkill has no task 'Tusk'"),
        ("maniskill:Task", {"auto_reset": False}, "cannot set auto_reset"),
        ("mjlab:Task", {"rewards.sped.weight": 1}, "no rewards.sped.*Did you mean speed"),
        ("mjlab:Task", {"scene": {"num_envs": 3}}, "give num_envs to the data"),
        ("mjlab:Task", {"__class__.decimation": 1}, "has no __class__"),
        ("isaaclab:Task", {"rewards.speed.func": "os:getcwd"}, "is code"),
    ],
)
def test_mistakes_are_named(env, kwargs, message):
    with pytest.raises(InputError, match=message):
        EnvData(env, env_kwargs=kwargs).spaces()


@pytest.mark.parametrize(
    ("prefix", "module"),
    [
        ("mjlab", "mjlab.tasks.registry"),
        ("isaaclab", "isaaclab.app"),
        ("maniskill", "mani_skill.envs"),
        ("playground", "mujoco_playground"),
    ],
)
def test_a_missing_package_says_how_to_install_it(prefix, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match="Install it with"):
        EnvData(f"{prefix}:Task").spaces()


def test_off_policy_algorithms_need_an_action_limit():
    with pytest.raises(InputError, match="action_limit"):
        tiny(SAC).prepare(EnvData("mjlab:Task"))
    assert collected(OnlyOnce(), 50)[3].largest_action > 1  # and PPO's actions are not clipped
    assert collected(OnlyOnce(), 50, action_limit=0.5)[3].largest_action == 0.5


def test_terms_pool_arrays_of_any_length_and_pass_over_what_is_no_number():
    terms = Terms()
    terms.add({"a": torch.tensor([1.0, 2.0]), "b/c": 4, "text": "x"})
    terms.add({"a": np.array([6.0, np.nan]), "empty": torch.zeros(0)})
    assert terms.take() == {"Episode/a": (9, 3), "b/c": (4, 1), "Episode/empty": (0, 0)}
    assert terms.take() == {}


def test_a_log_counts_at_each_step_that_writes_it_and_not_while_it_is_stale():
    terms, extras = Terms(), {"log": {"each/step": torch.tensor(0.0), "at/resets": torch.tensor(100.0)}}
    terms.note(extras)
    for step in (1.0, 2.0, 3.0):
        extras["log"]["each/step"] = torch.tensor(step)
        terms.add_extras(extras, torch.tensor([False]))
    assert terms.take() == {"each/step": (6, 3), "at/resets": (0, 0)}
