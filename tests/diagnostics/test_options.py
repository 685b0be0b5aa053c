import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete

from lightning_rl import DAC, EnvData, OptionCritic
from lightning_rl.callbacks import FourRoomsMaps, OptionPictures, OptionUsage
from lightning_rl.callbacks.diagnostics.four_rooms_maps import Maps, measure_maps, preferred_picture
from lightning_rl.callbacks.diagnostics.option_usage import close_stretches, episode_picture
from lightning_rl.utils.messages import log
from tests.algorithms.parts import assert_near, built, fix_output
from tests.diagnostics.looking import pictures_of, without_drawing
from tests.helpers import assert_same_run, curves, fit, tiny
from tests.toy_envs import Counter


def rooms(steps):
    return EnvData("lightning_rl/FourRooms-v0", steps, eval_every=40, eval_episodes=1, max_episode_steps=15)


def usage_of(terminations, master, policies, *, limit, steps):
    """The last point of a frozen DAC whose heads have these logits."""
    agent, usage = built(DAC, Counter().observation_space, Discrete(2), rollout_steps=steps // 4), OptionUsage(steps)
    agent.learn = lambda rollout: None
    for head, logits in ((agent.heads.terminations, terminations), (agent.master, master), (agent.policies, policies)):
        fix_output(head, *logits)
    data = EnvData(lambda: Counter(limit, discrete=True), steps, num_envs=4, eval_every=steps, eval_episodes=0)
    fit(agent, data, callbacks=[usage])
    return usage.history[-1]


@pytest.fixture
def warnings_logged(monkeypatch):
    messages = []
    monkeypatch.setattr(log, "warning", messages.append)
    return messages


def test_stretches_carry_over_from_one_rollout_to_the_next():
    lengths, still_open = close_stretches(np.array([[1, 0, 0, 1, 0], [0, 1, 1, 0, 0], [0] * 5]).T, np.array([0, 4, 2]))
    assert (lengths, still_open.tolist()) == ([3, 5, 1], [2, 3, 7])


def test_durations_under_a_constant_chance_of_ending(warnings_logged):
    point = usage_of([-math.log(3)] * 4, [0] * 4, [0, 0, 0, 0, 0, 0, 0, math.log(3)], limit=10**6, steps=16_000)
    expected = {"step": 16_000, "steps_per_termination": 4, "steps_per_switch": 5.33, "share_entropy": math.log(4)}
    expected |= {"termination_rate": 0.25, "switch_rate": 0.1875, "divergence": 0.068663}
    expected |= {f"share_{option}": 0.25 for option in range(4)}
    assert point == pytest.approx(expected, rel=0.06)
    assert warnings_logged == []


def test_an_episodes_end_closes_both_durations(warnings_logged):
    point = usage_of([-99] * 4, [0, 0, 99, 0], [0] * 8, limit=5, steps=80)
    assert (point["steps_per_termination"], point["steps_per_switch"], point["share_2"]) == (5, 5, 1)
    assert [message.rpartition(": ")[2] for message in warnings_logged] == [
        "one option takes nearly every step.",
        "the options' policies are nearly the same.",
    ]


def test_options_that_end_at_once_get_a_warning(warnings_logged):
    usage_of([99] * 4, [0] * 4, [0] * 7 + [1], limit=5, steps=80)
    assert warnings_logged == ["Options have collapsed at step 80: options end after about one step."]


def test_the_episode_picture_has_a_bar_for_each_stretch():
    figure = episode_picture(np.array([2, 2, 2, 0, 1, 1]), np.array([0, 0, 1, 1, 1, 0], bool), options=3, step=7)
    [axes] = figure.axes
    bars = [(bar.get_x(), bar.get_width(), round(bar.get_center()[1])) for bar in axes.patches]
    assert bars == [(0, 3, 2), (3, 1, 0), (4, 2, 1)]
    assert axes.collections[0].get_offsets()[:, 0].tolist() == [2, 3, 4]


@pytest.mark.parametrize("kind", [OptionCritic, DAC])
def test_the_maps_read_each_cell_of_each_head(kind):
    agent = built(kind, Discrete(104), Discrete(4), options=2, hidden=[])
    with torch.no_grad():
        fix_output(agent.heads.terminations, 0, 0).weight[1, 25] = math.log(3)
        fix_output(agent.policies, 1, 0, 0, 0, 0, 0, 1, 0).weight[7, 51] = 5
        fix_output(agent.master if kind is DAC else agent.heads.values, 1, 0).weight[1, 88] = 5
    maps, cells = measure_maps(agent), np.arange(104)
    assert_near(maps.termination, [[0.5] * 104, 0.5 + 0.25 * (cells == 25)])
    assert_near(maps.action, [[0] * 104, 2 + (cells == 51)])
    assert np.flatnonzero(maps.preferred).tolist() == [88]


def test_a_map_puts_colours_arrows_and_the_goal_in_their_cells():
    preferred = (np.arange(104) == 25).astype(int)  # the north doorway, at row 3 and column 6
    maps = Maps(np.zeros((2, 104)), np.array([[0] * 104, [3] * 104]), preferred)
    axes = preferred_picture(maps, goal=62, step=0).axes[0]
    arrows, star = axes.collections
    assert np.argwhere(axes.images[0].get_array().filled(0)).tolist() == [[3, 6]]
    assert (arrows.X[25], arrows.Y[25], arrows.U[25], arrows.V[25]) == (6, 3, 0.65, 0)
    assert (arrows.U[0], arrows.V[0], axes.yaxis_inverted()) == (0, -0.65, True)
    assert star.get_offsets().tolist() == [[9, 7]]


def test_a_run_leaves_its_pictures_and_curves(tmp_path):
    fit(tiny(OptionCritic, options=3), rooms(80), tmp_path, callbacks=[OptionPictures(5), FourRoomsMaps(5)])
    names = ("option_usage", "option_episode", "option_maps", "preferred_option")
    assert pictures_of(tmp_path) == {name: [80] for name in names}
    assert sum(curves(tmp_path)[f"options/share_{option}"][-1][1] for option in range(3)) == pytest.approx(1)


def test_the_history_survives_a_resume_and_changes_nothing_learned(monkeypatch):
    without_drawing(monkeypatch)
    first, resumed = OptionUsage(20), OptionUsage(20)
    fit(tiny(DAC, options=2), rooms(80), "plain")
    fit(tiny(DAC, options=2), rooms(40), "resumed", callbacks=[first])
    fit(tiny(DAC, options=2), rooms(80), "resumed", callbacks=[resumed], ckpt_path="resumed/checkpoints/last.ckpt")
    fit(tiny(DAC, options=2), rooms(80), "whole", callbacks=[first, OptionPictures(), FourRoomsMaps()])
    assert_same_run("plain", "whole")
    assert [point["step"] for point in resumed.history] == [20, 40, 60, 80]
    assert resumed.history == first.history
