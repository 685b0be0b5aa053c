"""Whom DAgger asks, what it shows them, and who takes the step."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightning_rl import DQN, PPO, DAgger, EnvData, InputError, load
from lightning_rl.agent.teachers import find_teacher
from lightning_rl.spaces.kinds import Slot
from tests.batched.envs import MODES, Counters
from tests.helpers import assert_same_run, fit, run_cli, tiny
from tests.masks.envs import Gated, TorchGated, careless, first_machine, gated_batch, last_allowed
from tests.teachers.rules import Summing, nearest
from tests.test_contract import break_move_and_resume
from tests.toy_envs import Sampled, Target

BOX = spaces.Box(-1, 1, (1,))
SPLIT = spaces.Dict(observation=spaces.Box(0, 1, (2,)), privileged=spaces.Box(0, 1, (3,)))


def replay_of(teacher, data, **settings):
    """The rows of a run that only collects."""
    agent = tiny(DAgger, teacher=teacher, warmup_steps=10**6, **settings)
    agent.act_on_host(False)
    buffer = fit(agent, data).run.stream.buffer
    return buffer.gather(np.arange(len(buffer)))


def built(kind, observed, acted=BOX, **settings):
    torch.manual_seed(0)
    agent = tiny(kind, **settings)
    agent.build_for(observed, acted)
    agent.provenance.began_untrained = False
    with torch.no_grad():
        for parameter in agent.parameters():
            parameter.normal_(0, 0.3)
    return agent


@pytest.mark.parametrize("discrete", [False, True])
def test_it_learns_a_rule_in_the_envs_own_units(discrete):
    agent = DAgger(teacher=nearest, hidden=[16], batch_size=32, warmup_steps=50, lr={"start": 0.03, "end": 0})
    fit(agent, EnvData(partial(Target, discrete), 250, max_episode_steps=10, eval_episodes=0)).save("student.ckpt")
    obs = np.array([7, 8, 9]) if discrete else np.linspace(1001, 1009, 5)[:, None]
    np.testing.assert_allclose(load("student.ckpt").policy()(obs), obs - 12 if discrete else nearest(obs), rtol=0.04)
    with pytest.raises(InputError, match="The teacher was <object nearest>"):
        load("student.ckpt").prepare(EnvData(partial(Target, discrete)))


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_every_step_is_labelled_and_the_teacher_takes_its_share(share):
    rows = replay_of(lambda obs: -obs, EnvData(partial(Sampled, BOX, BOX), 200, eval_episodes=0), teacher_share=share)
    assert torch.equal(rows.taught, -rows.vector)
    assert (rows.action == rows.taught).float().mean() == pytest.approx(share, abs=0.4 * share * (1 - share))


def test_a_rule_gets_the_observation_as_the_env_gave_it():
    image, clock = spaces.Box(0, 255, (9, 10, 3), np.uint8), spaces.Box(1.7e9, 1.7e9 + 9, (1,), np.int64)
    space, given, asked = spaces.Dict(camera=image, critic=clock, gear=spaces.Discrete(3, start=1)), [], []

    class Noting(Sampled):
        def step(self, action):
            given.append(self.shown)
            return super().step(action)

        def draw(self):
            self.shown = super().draw()
            return self.shown

    replay_of(lambda obs: asked.append(obs) or [0.0], EnvData(partial(Noting, space, BOX), 20, eval_episodes=0))
    np.testing.assert_equal(asked, given[-20:])


@pytest.mark.parametrize(("mode", "tensors"), [*((mode, False) for mode in MODES), ("SameStep", True)])
def test_a_rule_with_memory_starts_anew_in_each_episode_of_each_env(mode, tensors):
    env = partial(Counters, mode=mode, tensors=tensors)
    rows = replay_of(Summing, EnvData(env, 60, vectorized=True, num_envs=4, eval_episodes=0))
    number, count = rows.vector.T
    torch.testing.assert_close(rows.taught[:, 0], ((count + 1) * (number + count / 2)).sin())


def test_a_trained_teacher_reads_its_own_key_and_remembers_the_action_that_was_taken():
    teacher = built(PPO, SPLIT["privileged"], recurrent=4)
    data = EnvData(partial(Sampled, SPLIT, BOX), 30, eval_episodes=0)
    rows, policy, memory = replay_of(teacher, data, teacher_share=0, recurrent=3), teacher.policy(), None
    for vector, following, action, taught in zip(rows.vector, rows.next_vector, rows.action, rows.taught, strict=True):
        if memory is None or not torch.equal(vector, memory):
            policy.reset()
        np.testing.assert_allclose(policy(vector[2:].numpy()), taught, atol=1e-6)
        policy.memory[:, -2], memory = action.clamp(-1, 1).item(), following


def test_a_teacher_of_a_dict_may_read_the_privileged_keys():
    teacher = tiny(PPO)
    teacher.prepare(EnvData(partial(Sampled, SPLIT, BOX), privileged=[]))
    with pytest.warns(UserWarning, match="teacher is untrained"):
        rows = replay_of(teacher.policy(), EnvData(partial(Sampled, SPLIT, BOX), 10, eval_episodes=0))
    obs = {"observation": rows.vector[:, :2].numpy(), "privileged": rows.vector[:, 2:].numpy()}
    np.testing.assert_allclose(teacher.policy()(obs), rows.taught, atol=1e-6)


def test_masks_bind_the_teacher_and_the_student():
    """`Gated` asserts that each action is allowed."""
    unmasked = built(DQN, spaces.Box(0, 9, (1,)), spaces.Discrete(3))
    for teacher, env, batched in (
        (last_allowed, gated_batch, True),
        (first_machine, partial(Gated, actions="Dict"), False),
        (unmasked, TorchGated, True),
    ):
        data = EnvData(env, 40, vectorized=batched, num_envs=2, eval_episodes=1)
        agent = fit(tiny(DAgger, teacher=teacher, teacher_share=0.5, recurrent=3, recurrent_steps=3), data)
        assert agent.progress.updates
    with pytest.raises(InputError, match="which the mask forbids"):
        replay_of(careless, EnvData(Gated, 30))


@pytest.mark.parametrize("teacher", ["rule", "run"])
def test_a_teacher_with_memory_resumes_exactly(teacher, tmp_path):
    teacher = Summing if teacher == "rule" else built(PPO, BOX, recurrent=4)
    make_agent = partial(tiny, DAgger, teacher=teacher, teacher_share=0.5)
    make_data = partial(EnvData, partial(Sampled, BOX, BOX), 50, num_envs=2, eval_episodes=0)
    fit(make_agent(), make_data(), tmp_path / "whole")
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", [3]))


def test_a_teacher_that_cannot_work_is_refused():
    twins = spaces.Dict(left=BOX, right=BOX)
    for teacher, observed, message in (
        ("random", Slot(BOX, "AB", numbered=True), "cannot teach several agents"),
        (None, BOX, "No teacher was given"),
        ("runs/nowhere", BOX, "There is no policy 'runs/nowhere'"),
        (built(PPO, BOX, spaces.Discrete(2)), BOX, "does not fit the env"),
        (built(PPO, BOX), SPLIT, "HideEntries does with privileged"),
        (built(PPO, BOX), twins, r"any of the keys \['left', 'right'\]"),
    ):
        with pytest.raises(InputError, match=message):
            find_teacher(teacher, built(DAgger, observed))


def test_only_training_needs_the_teachers_code_and_trust_in_it(monkeypatch, tmp_path):
    Path("foreman.py").write_text("def rule(obs):\n    return 0\n")
    command = ["--model.teacher", "foreman:rule", "--model.warmup_steps", 0, "--model.updates", 1, "--data.steps", 50]
    assert run_cli("fit", "--model", "DAgger", *command, "--data.env", "CartPole-v1", "--out", "run").status == 0
    del sys.modules["foreman"]
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert run_cli("test", "--ckpt_path", "run", "--episodes", 1).status == 0
    assert "--trust" in run_cli("fit", "--resume", "run", "--data.steps", 100).err
    assert "--model.teacher" in run_cli("fit", "--init_from", "run", "--data.env", "CartPole-v1").err
    assert "foreman" not in sys.modules
    assert run_cli("fit", "--resume", "run", "--data.steps", 100, "--trust").status == 0
