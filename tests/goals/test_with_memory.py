"""Hindsight in windows of replay. The env walks 0 → 1 → ... → 6 towards the goal 9, with γ = 0.9."""

from functools import partial

import pytest
import torch

from lightning_rl import DQN, TD3, EnvData
from tests.goals.parts import Numbered, Told, drawn
from tests.goals.test_relabelling import GOALS, Among
from tests.helpers import assert_same_run, fit, tiny
from tests.test_contract import break_move_and_resume

BURN_IN, WINDOWS = 2, 1000
MEMORY = {"recurrent": 2, "recurrent_burn_in": BURN_IN, "recurrent_steps": 3}


def expected_outcome(start, goal, steps, ends):
    reward, discount = 0.0, 1.0
    for achieved in range(start + 1, min(start + steps, 6) + 1):
        reward -= discount * (achieved != goal)
        discount *= 0 if ends and achieved == goal else 0.9
    return reward, discount


@pytest.mark.parametrize(
    ("n_step", "prioritized", "ends"), [(1, 0, False), (1, 0.6, True), (3, 0, True), (3, 0.6, False)]
)
def test_a_window_shows_one_goal_and_its_rewards_follow_it(n_step, prioritized, ends):
    settings = MEMORY | {"recurrent_windows": WINDOWS, "n_step": n_step, "prioritized": prioritized}
    rows = drawn(partial(Told, length=6, ends=ends), 24, 3 * WINDOWS, {"num_envs": 2}, **settings)
    achieved, goals, _ = rows.window_vector.unbind(-1)
    goal, led_to = goals[:, 0], ~rows.window_restart[..., 0]

    assert (goals == goal[:, None]).all()
    assert (goal == 9).float().mean() == pytest.approx(0.2, abs=0.04)
    # A chosen row from s aims at each of s + 1, ..., 6 equally often.
    shares = [0.8 / 6 * sum(1 / (6 - start) for start in range(each)) for each in range(1, 7)]
    assert (goal.long().bincount()[1:7] / WINDOWS).tolist() == pytest.approx(shares, abs=0.04)
    reached = achieved == goal[:, None]
    assert rows.window_reward[led_to].equal(reached[led_to].float() - 1)
    assert led_to[goal != 9, :BURN_IN].any()

    learned = rows.window_vector[:, BURN_IN:].transpose(0, 1).flatten(0, 1)
    assert rows.vector.equal(learned[rows.window_rows])
    assert rows.next_vector.equal(learned[rows.window_next_rows])
    expected = [expected_outcome(*pair, n_step, ends) for pair in rows.vector[:, :2].long().tolist()]
    torch.testing.assert_close(torch.column_stack([rows.reward, rows.discount]), torch.tensor(expected))


@pytest.mark.parametrize("kind", GOALS)
def test_a_window_shows_its_rows_goal_in_any_form(kind):
    rows = drawn(partial(Among, kind), count=60, encoder="mlp", recurrent_windows=20, **MEMORY)
    for name in ("vector", "pixels"):
        learned = rows[f"window_{name}"][:, BURN_IN:].transpose(0, 1).flatten(0, 1)
        assert rows[name].equal(learned[rows.window_rows])
        assert rows[f"next_{name}"].equal(learned[rows.window_next_rows])
    assert 0 in rows.reward  # which the real goal never gives


@pytest.mark.parametrize(
    ("kind", "settings"), [(DQN, {}), (TD3, {"n_step": 2, "prioritized": 0.6, "recurrent_reward": True})]
)
def test_it_resumes_exactly(kind, settings, tmp_path):
    make_agent = partial(tiny, kind, hindsight=4, buffer_size=37, recurrent_windows=3, **MEMORY, **settings)
    env = {"env": Numbered, "env_kwargs": {"continuous": kind is TD3}}
    make_data = partial(EnvData, steps=70, num_envs=2, eval_every=70, eval_episodes=1, **env)
    assert fit(make_agent(), make_data(), tmp_path / "whole").progress.updates
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (5,)))
