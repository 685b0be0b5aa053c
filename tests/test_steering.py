"""Callbacks that steer a run: they change settings, read `info` and reach the envs."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from lightning import Callback, seed_everything
from lightning.pytorch.callbacks import LearningRateMonitor

from examples.torch_pendulum import TorchPendulum
from lightning_rl import PPO, TD3, EnvData, InputError, LightningRLError, load
from tests.helpers import AtStep, assert_same_weights, curves, fit, run_cli, tiny, trainer_for

pytestmark = pytest.mark.filterwarnings("error::UserWarning:lightning_rl")
pendulum = partial(EnvData, "Pendulum-v1", steps=100, eval_every=50, eval_episodes=1, max_episode_steps=15)


class Levels(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1e3, 1e3, (1,)), gym.spaces.Box(-1, 1, (1,))
    level, goal, info = 0, 0.0, {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.goal + self.np_random.random(), 0
        return np.float32([self.position]), {}

    def step(self, action):
        self.position, self.steps = self.position + self.level * float(action[0]), self.steps + 1
        self.info.update(level=self.level, steps=self.steps)  # the same dict every time
        return np.float32([self.position]), -abs(self.position), False, self.steps == 13, self.info

    def harder(self, by=1):
        self.level += by


def own_info():
    env = Levels()
    env.info = {}
    return env


def sync_levels(num_envs):
    return SyncVectorEnv([own_info] * num_envs)


def async_levels(num_envs):
    return AsyncVectorEnv([own_info] * num_envs)


def resumed(make_agent, make_data, folder, callbacks, stop):
    fit(make_agent(), make_data(), folder, callbacks=[*callbacks], max_steps=stop)
    return fit(make_agent(), make_data(), folder, ckpt_path=folder / "checkpoints/last.ckpt", callbacks=[*callbacks])


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (PPO, "entropy_weight", 0.5),
        (PPO, "value_weight", 2.0),
        (TD3, "tau", 0.5),
        (TD3, "exploration_noise", 0.7),
        (TD3, "lr", {"start": 0.1, "end": 0.0}),
    ],
)
def test_a_changed_setting_takes_effect_shows_and_survives_a_resume(kind, name, value, interpreted, tmp_path):
    change = [AtStep(40, lambda agent: setattr(agent, name, value))]
    make = partial(tiny, kind, compile=True)
    agent = fit(make(), pendulum(), tmp_path / "whole", callbacks=[*change])
    eager, untouched = (fit(tiny(kind), pendulum(), callbacks=[*each]).state_dict() for each in (change, []))
    assert agent.updater.graphs.failure is None
    torch.testing.assert_close(agent.state_dict(), eager, atol=1e-3, rtol=1e-3)
    assert not all(torch.allclose(eager[key], untouched[key], atol=1e-3, rtol=1e-3) for key in eager)
    assert curves(tmp_path / "whole")[f"schedule/{name}"][-1] == (100, pytest.approx(0 if name == "lr" else value))
    again = resumed(make, pendulum, tmp_path / "broken", change, stop=6)
    assert_same_weights(agent.state_dict(), again.state_dict())
    assert getattr(load(tmp_path / "broken/checkpoints/last.ckpt"), name) == value


def test_the_command_line_keeps_a_change_unless_it_is_given_another(tmp_path):
    change = [AtStep(40, lambda agent: setattr(agent, "entropy_weight", 0.5))]
    fit(tiny(PPO), pendulum(), tmp_path / "run", callbacks=change)
    for steps, options, expected in [(120, [], 0.5), (140, [], 0.5), (160, ["--model.entropy_weight", 0.2], 0.2)]:
        assert run_cli("fit", "--resume", tmp_path / "run", "--data.steps", steps, *options).status == 0
        assert load(tmp_path / "run/checkpoints/last.ckpt").entropy_weight == expected


def test_a_setting_that_keeps_changing_turns_the_run_eager_at_the_same_point_after_a_resume(interpreted, tmp_path):
    class Anneal(Callback):
        def on_train_batch_end(self, trainer, agent, *_):
            agent.tau *= 1.1

    make = partial(tiny, TD3, compile=True)
    with pytest.warns(UserWarning, match="tau keeps changing"):
        agent, again = fit(make(), pendulum(), callbacks=[Anneal()]), resumed(make, pendulum, tmp_path, [Anneal()], 3)
    assert_same_weights(agent.state_dict(), again.state_dict())


def test_a_rate_written_into_an_optimiser_holds_for_it_alone(interpreted, tmp_path):
    stop = [AtStep(40, lambda agent: agent.actor_optimizer.param_groups[0].update(lr=0.0))]
    early = fit(tiny(TD3, compile=True), pendulum(steps=40))
    agent = resumed(partial(tiny, TD3, compile=True), pendulum, tmp_path, stop, stop=6)
    assert_same_weights(agent.actor.state_dict(), early.actor.state_dict())
    assert not torch.equal(agent.critics.weights[0], early.critics.weights[0])


@pytest.mark.parametrize(
    ("name", "value"), [("gamma", 0.5), ("batch_size", 4), ("critic_lr", 0.1), ("n_step", 2), ("layer_norm", True)]
)
def test_a_setting_that_was_built_in_is_refused(name, value):
    with pytest.raises(InputError, match=f"{name} cannot change"):
        fit(tiny(TD3), pendulum(), callbacks=[AtStep(10, lambda agent: setattr(agent, name, value))])


class Curriculum(Callback):
    def __init__(self):
        self.seen = []

    def on_train_start(self, trainer, agent):
        if not agent.progress.steps:
            trainer.datamodule.set_attr("level", [1, 2])

    def on_train_batch_end(self, trainer, agent, *_):
        data = trainer.datamodule
        assert len(data.infos) in (10, 20)
        self.seen += np.ravel([info["level"] for info in data.infos]).tolist()
        if agent.progress.steps in (20, 60):
            data.call("harder", by=2) if agent.progress.steps == 20 else data.call("harder")
        data.set_attr("goal", agent.progress.steps / 100)
        self.levels = data.call("level")


@pytest.mark.parametrize(
    "envs",
    [{"env": own_info}, {"env": own_info, "subprocesses": True}, {"env": sync_levels, "vectorized": True}],
    ids=["single", "workers", "batched"],
)
def test_a_curriculum_reaches_the_envs_and_resumes_exactly(envs, tmp_path):
    make_data = partial(EnvData, **envs, steps=120, num_envs=2, eval_episodes=0, keep_info=True)
    whole, broken = Curriculum(), Curriculum()
    agent = fit(tiny(PPO), make_data(), callbacks=[whole])
    assert whole.seen == [1, 2] * 10 + [3, 4] * 20 + [4, 5] * 30
    assert whole.levels == (4, 5)
    again = resumed(partial(tiny, PPO), make_data, tmp_path, [broken], stop=3)
    assert broken.seen == whole.seen
    assert_same_weights(agent.state_dict(), again.state_dict())


def test_an_async_batch_keeps_its_level_over_a_resume(tmp_path):
    make_data = partial(EnvData, async_levels, 120, vectorized=True, num_envs=2, eval_episodes=0, keep_info=True)
    with pytest.warns(UserWarning, match="open episodes start again"):
        resumed(partial(tiny, PPO), make_data, tmp_path, [curriculum := Curriculum()], stop=4)
    assert curriculum.levels == (4, 5)


def test_a_native_batch_is_asked_once():
    data, answers = EnvData(TorchPendulum, 40, vectorized=True, num_envs=2, eval_episodes=0), []
    fit(tiny(PPO), data, callbacks=[AtStep(20, lambda _: answers.append(data.call("num_envs")))])
    assert answers == [2]


def test_setting_in_every_cycle_does_not_grow_the_checkpoint():
    data = EnvData(own_info, 2000, num_envs=2, eval_episodes=0, keep_info=True)
    agent = fit(tiny(PPO, passes=1, batch_size=20), data, callbacks=[Curriculum()])
    assert len(agent.run.stream.collector.state()["envs"]["journals"][0]["requests"]) < 10


def test_a_second_fit_goes_on_at_the_level_set_in_between():
    seed_everything(0, verbose=False)
    trainer, agent, data = trainer_for(), tiny(PPO), EnvData(own_info, 20, eval_episodes=0, keep_info=True)
    trainer.fit(agent, data)
    data.set_attr("level", 7)
    data.steps = 30
    trainer.fit(agent, data)
    assert [(info["level"], info["steps"]) for info in data.infos] == [(7, step % 13 + 1) for step in range(20, 30)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda data: data.set_attr("levle", 1), "no attribute 'levle'. Did you mean level"),
        (lambda data: data.set_attr("level", [1, 2, 3]), "one value for each env"),
        (lambda data: data.call("reset"), "Only the run"),
        (lambda data: data.call("harder", "much"), "TypeError"),
        (lambda data: data.infos, "keep_info"),
    ],
)
def test_mistakes_are_named(mistake, message):
    data = EnvData(own_info, 20, eval_episodes=0)
    with pytest.raises(LightningRLError, match=message):
        fit(tiny(PPO), data, callbacks=[AtStep(10, lambda _: mistake(data))])
    with pytest.raises(InputError, match="until `fit` ends"):
        data.call("level")


def test_a_learning_rate_monitor_keeps_each_rate_that_it_saw(tmp_path):
    monitor = LearningRateMonitor("step")
    fit(tiny(PPO, lr={"start": 0.1, "end": 0}), pendulum(), tmp_path, callbacks=[monitor], log_every_n_steps=1)
    assert monitor.lrs["lr-Adam"] == pytest.approx([0.1 - 0.01 * cycle for cycle in range(10)])
