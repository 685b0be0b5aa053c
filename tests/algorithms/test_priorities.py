"""Prioritised replay, alone and with the other options."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete

from lightning_rl import DQN, TD3, EnvData, InputError, RunError
from lightning_rl.data.batches import extended
from lightning_rl.data.replay.pipeline import Pipeline, Stage
from lightning_rl.data.replay.priorities import Prioritized, SumTree
from tests.algorithms.parts import assert_near, box, fix_critics, floats, transitions
from tests.fine_tuning.parts import AIM, log_of
from tests.goals.parts import Numbered
from tests.helpers import Given, assert_same_run, buffer_for, fit, rows_of, tiny
from tests.test_contract import KINDS, break_move_and_resume

PENDULUM = {"env": "Pendulum-v1"}
GOALS = {"env": Numbered, "env_kwargs": {"continuous": True}}
MEMORY = {"recurrent": 4, "recurrent_steps": 4, "recurrent_windows": 3}


def add(buffer, count):
    obs, pixels, zeros = torch.zeros(count, 1), torch.zeros(count, 0, dtype=torch.uint8), torch.zeros(count)
    buffer.add(rows_of(obs, pixels, zeros.long(), zeros, zeros, obs, pixels))


def with_priorities(*priorities, capacity=100):
    buffer, chooser = buffer_for(capacity, box(1), Discrete(2)), Prioritized()
    add(buffer, len(priorities))
    draw = partial(Pipeline(chooser).sample, buffer, size=10, random=np.random.default_rng(0))
    draw(1)
    chooser.note(torch.arange(len(priorities)), floats(*priorities))
    return buffer, chooser, draw


def test_every_minibatch_holds_the_written_rows_in_proportion():
    rows = with_priorities(1, 2, 3, 4)[2](5)
    assert [each.bincount().tolist() for each in rows.replay_position.split(10)] == [[1, 2, 3, 4]] * 5
    assert_near(rows.replay_odds, (0.4 * (rows.replay_position + 1)).tolist())


def test_a_point_at_the_very_end_finds_no_empty_leaf():
    tree = SumTree(7)
    tree.write(np.arange(1, 4), np.array([0.1, 0.2, 0.3]))
    assert tree.find(np.array([0, 0.1, tree.total, 1])).tolist() == [1, 2, 3, 3]


def test_new_rows_get_the_largest_priority_so_far_and_the_last_write_wins():
    buffer, chooser, draw = with_priorities(1, 9, 3, capacity=4)
    draw(1)
    chooser.note(torch.tensor([1, 0, -1]), floats(5, 7, 99))
    chooser.note(torch.tensor([1]), floats(2))
    add(buffer, 2)  # the second takes the place of row 0
    draw(1)
    assert chooser.state()["priorities"].tolist() == [9, 2, 3, 9]
    chooser.note(torch.tensor([0, 3]), floats(1, 1))
    chooser.forget_old_maximum()
    add(buffer, 1)
    draw(1)
    assert chooser.state()["priorities"].tolist() == [1, 3, 3, 1]


def test_a_priority_that_is_not_finite_stops_the_run():
    with pytest.raises(RunError, match="diverged"):
        with_priorities(1, torch.nan)[2](1)


def test_the_loss_is_weighted_and_the_larger_error_becomes_the_priority():
    agent = tiny(TD3, prioritized=0.5, priority_correction=1, batch_size=4)
    agent.prepare(EnvData(**PENDULUM))
    fix_critics(agent.critics, 0, 5)
    batch = transitions(4, 3, reward=floats(1, 4, 9, -4), discount=torch.zeros(4))
    loss = agent.critic_loss(extended(batch, {"replay_odds": 0.4 * floats(1, 2, 3, 4)}))
    assert_near(loss, (17 + 17 / 2 + 97 / 3 + 97 / 4) / 4)
    assert_near(agent._new_priorities, [2, 2, 3, 3])


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("name", [name for name in KINDS if "prioritized" in KINDS[name].setting_types])
def test_every_off_policy_algorithm_returns_priorities_compiled_as_eager(name, recwarn):
    env = "CartPole-v1" if KINDS[name].action_spaces == ("Discrete",) else "Pendulum-v1"
    data = partial(EnvData, env, steps=40, max_episode_steps=10, eval_episodes=0)
    compiled, eager = (
        fit(tiny(KINDS[name], prioritized=0.6, compile=each), data()).run.stream.pipeline.chooser.state()["priorities"]
        for each in (True, False)
    )
    assert [each for each in recwarn if "eagerly" in str(each.message)] == []
    assert len(eager.unique()) > 5
    torch.testing.assert_close(compiled, eager, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "settings", "data"),
    [
        ("DQN", {"n_step": 3, "updates": 20}, {"env": "CartPole-v1"}),
        ("SAC", {}, {"env": AIM, "dataset": log_of()}),
        ("XQC", {"hindsight": 4, "n_step": 2}, GOALS),
        ("FlashSAC", MEMORY, PENDULUM),
        ("TD7", MEMORY | {"copy_every": 5}, PENDULUM),
        ("TD7", {"hindsight": 4, "copy_every": 5}, GOALS),
    ],
)
def test_it_combines_and_resumes_exactly(name, settings, data, tmp_path):
    make_agent = partial(tiny, KINDS[name], prioritized=0.6, buffer_size=37, **settings)
    make_data = partial(EnvData, steps=70, num_envs=2, eval_every=70, eval_episodes=1, max_episode_steps=9, **data)
    agent = fit(make_agent(), make_data(), tmp_path / "whole")
    assert len(agent.run.stream.pipeline.chooser.state()["priorities"].unique()) > 1
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (5,)))


def test_a_stage_keeps_its_state_beside_the_priorities(tmp_path):
    class Fading(Stage):
        draws = 0

        def read(self, draw, rows):
            self.draws += 1
            rows["reward"] = rows.reward / self.draws
            return rows

        def state(self):
            return self.draws

        def restore(self, state):
            self.draws = state

    class Variant(DQN):
        def make_pipeline(self):
            return Pipeline(stages=[Fading()])

    make_agent = partial(tiny, Variant, prioritized=0.6)
    make_data = partial(EnvData, "CartPole-v1", steps=70, eval_every=70, eval_episodes=1)
    state = fit(make_agent(), make_data(), tmp_path / "whole").run.stream.pipeline.state()
    assert state.keys() == {"Prioritized", "Fading"}
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (5,)))


def test_what_it_cannot_act_on_is_refused():
    class OwnLoss(DQN):
        def q_loss(self, batch):
            return self.q(batch.obs).square().mean()

    class OwnChoice(DQN):
        def make_pipeline(self):
            return Pipeline(Given([0]))

    for kind, message in [(OwnLoss, "no effect on OwnLoss"), (OwnChoice, "cannot choose the rows of Given")]:
        with pytest.raises(InputError, match=message):
            fit(tiny(kind, prioritized=0.6), EnvData("CartPole-v1", steps=30))
