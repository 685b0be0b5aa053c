import gymnasium
import numpy as np
import pytest

from lightning_rl.envs.four_rooms import CELLS, DOORWAYS, OUTCOMES, FourRooms
from lightning_rl.utils.errors import InputError

EAST = 62


def goals_of_episodes(env, seed, episodes):
    goals = []
    for episode in range(episodes):
        env.reset(seed=None if episode else seed)
        env.step(0)
        goals.append(env.goal)
    return goals


def test_layout():
    assert len(CELLS) == 104
    assert DOORWAYS == {"north": 25, "west": 51, "east": EAST, "south": 88}


@pytest.mark.parametrize(
    ("action", "expected"),
    [(0, {0: 2 / 3, 1: 1 / 6, 10: 1 / 6}), (1, {1: 1 / 6, 10: 5 / 6}), (3, {1: 5 / 6, 10: 1 / 6})],
)
def test_slipping_in_the_top_left_corner(action, expected):
    env = FourRooms()
    env.reset(seed=0)
    arrivals = []
    for _ in range(10_000):
        env.cell = 0
        arrivals.append(env.step(action)[0])
    assert {cell: arrivals.count(cell) / 10_000 for cell in set(arrivals)} == pytest.approx(expected, abs=0.015)


def test_steps_to_the_goal_and_optimal_value():
    chances = np.eye(104)[OUTCOMES].mean(axis=2)  # [cell, action, next cell]
    starts = np.arange(104) != EAST
    arrive, go_on = chances[starts, :, EAST], chances[starts][:, :, starts]
    steps, values = np.zeros(103), np.zeros(103)
    for _ in range(300):
        steps = (1 + go_on @ steps).min(axis=1)
        values = (arrive + 0.99 * go_on @ values).max(axis=1)
    uniform_steps = np.linalg.solve(np.eye(103) - go_on.mean(axis=1), np.ones(103))
    assert steps.mean() == pytest.approx(12.06, abs=0.005)
    assert values.mean() == pytest.approx(0.897, abs=0.0005)
    assert uniform_steps.mean() == pytest.approx(459.4, abs=0.05)


@pytest.mark.parametrize("move_after", [None, 0])
def test_starts_cover_all_but_the_goal(move_after):
    env = FourRooms(move_after=move_after)
    env.reset(seed=0)
    assert {env.reset()[0] for _ in range(1500)} == set(range(104)) - {env.goal}


def test_success_and_time_limit():
    env = gymnasium.make("lightning_rl/FourRooms-v0")
    env.action_space.seed(0)
    successes = set()
    for seed in range(20):
        env.reset(seed=seed)
        rewards, terminated, truncated = [], False, False
        while not (terminated or truncated):
            cell, reward, terminated, truncated, info = env.step(env.action_space.sample())
            rewards.append(reward)
        assert info["is_success"] == terminated == (cell == EAST) == sum(rewards) == rewards[-1]
        assert terminated or len(rewards) == 1000
        successes.add(info["is_success"])
    assert successes == {True, False}


def test_goal_moves_once_to_any_cell_of_the_lower_right_room():
    positions = set()
    for seed in range(200):
        goals = goals_of_episodes(FourRooms(move_after=2), seed, 5)
        assert goals == [EAST] * 2 + [goals[2]] * 3
        positions.add(tuple(CELLS[goals[2]]))
    assert positions == {(row, column) for row in range(8, 12) for column in range(7, 12)}
    assert set(goals_of_episodes(FourRooms(move_after=None), 0, 1100)) == {EAST}


def test_a_reset_without_steps_is_no_episode():
    env = FourRooms(move_after=1)
    env.reset(seed=0)
    env.reset()
    assert env.goal == EAST


def test_envs_that_follow_a_run_agree_whatever_their_past():
    used, fresh = FourRooms(move_after=10), FourRooms(move_after=10)
    goals_of_episodes(used, 5, 30)
    for episodes in (9, 10, 500, 0):
        walks = []
        for env in (used, fresh):
            env.follow_run(seed=7, episodes=episodes)
            env.np_random = np.random.default_rng(episodes)
            walks.append([env.reset()[0], env.goal, *(env.step(step % 4) for step in range(20))])
        assert walks[0] == walks[1]
        assert (used.goal == EAST) == (episodes < 10)


def test_agent_goal_wall_and_floor_differ_in_grey():
    env = FourRooms(cell_pixels=3, render_mode="rgb_array")
    cell, _ = env.reset(seed=0)
    grey = env.render() @ [0.299, 0.587, 0.114]
    assert grey.shape == (39, 39)
    levels = np.unique(grey)
    assert len(levels) == 4 and np.diff(levels).min() > 50
    assert np.argwhere(grey == levels[1])[0].tolist() == (3 * CELLS[cell]).tolist()


def test_bad_input():
    with pytest.raises(InputError, match="move_after"):
        FourRooms(move_after=-1)
    with pytest.raises(InputError, match="cell_pixels"):
        FourRooms(cell_pixels=0)
    with pytest.raises(InputError, match="0 to 3"):
        FourRooms().step(-1)
