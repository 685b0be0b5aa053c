"""What hindsight makes of stored rows. G1 to G5 walk 0 → 1 → 2 → 3 towards the goal 9, with γ = 0.9."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightning_rl import EnvData
from lightning_rl.data.batches import Rows
from lightning_rl.data.replay.hindsight import Futures, Relabelled
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.data.replay.storage import ReplayBuffer
from lightning_rl.utils.arrays import Column
from tests.goals.parts import Draw, GoalCounters, Line, Numbered, Told, batch_of, collecting, drawn, line, outcomes
from tests.helpers import AtStep, Given, fit

MISSED, REACHED, ENDED = (-1, 0.9), (0, 0.9), (0, 0)
ENDING = [(partial(Told, ends=True), {}), (partial(Line, ends=True), {"ends_at_reward": 0})]


def test_g1_goals_are_the_later_achieved_ones_equally_often():
    rows = drawn(Line, count=30_000)
    assert outcomes(rows) == {
        **dict.fromkeys([(0, 2), (0, 3), (1, 3), (0, 9), (1, 9), (2, 9)], MISSED),
        **dict.fromkeys([(0, 1), (1, 2), (2, 3)], REACHED),
    }
    _, counts = rows.vector[rows.vector[:, 0] == 0, 1].unique(return_counts=True)
    assert (counts / counts.sum()).tolist() == pytest.approx([0.8 / 3] * 3 + [0.2], abs=0.015)


@pytest.mark.parametrize(
    ("env", "settings", "target"),
    [(Line, {}, -4.5), (Told, {}, -4.5), *((env, settings, 0) for env, settings in ENDING)],
)
def test_g2_a_reached_goal_bootstraps_unless_it_ends_episodes(env, settings, target):
    reward, discount = outcomes(drawn(env, **settings))[0, 1]
    assert reward + discount * -5 == target


@pytest.mark.parametrize(("env", "settings"), ENDING)
def test_a_real_success_goes_on_under_another_goal(env, settings):
    def relabel(agent):
        stream = agent.run.stream
        view = Relabelled(stream.buffer, stream.pipeline.stages[0].rules, chosen=np.array([0]), later=np.array([0]))
        seen.update(outcomes(view.gather(np.array([2, 2]))))

    seen = {}
    fit(collecting(3, **settings), EnvData(partial(env, goal=3), 3, eval_episodes=0), callbacks=[AtStep(3, relabel)])
    assert seen == {(2, 1): MISSED, (2, 3): ENDED}


@pytest.mark.parametrize(
    ("env", "settings", "expected"), [(Line, {}, (-1.81, 0.729)), *((*each, (-1, 0)) for each in ENDING)]
)
def test_g3_an_n_step_return_follows_the_new_goal(env, settings, expected):
    rows = drawn(env, n_step=3, **settings)
    assert outcomes(rows)[0, 2] == expected
    assert outcomes(rows)[0, 9] == (-2.71, 0.729)
    assert rows.next_vector[:, 0].unique().tolist() == [3]


class Crashing(Line):
    def step(self, action):
        obs, *_ = super().step(action)
        crashed = self.count == 3
        return obs, self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {}) - 5 * crashed, crashed, False, {}

    def compute_reward(self, achieved, desired, info):
        return -abs(achieved - desired).sum(axis=-1) / 15


@pytest.mark.parametrize("ending", ["never", -0.01])
def test_g4_a_crash_keeps_its_penalty_and_its_ending(ending):
    found = outcomes(drawn(Crashing, keep_other_rewards=True, ends_at_reward=ending))
    assert (found[2, 9], found[2, 3]) == ((-5.4, 0), (-5, 0))
    assert found[0, 1] == (REACHED if ending == "never" else ENDED)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (Numbered, {}),
        (Numbered, {"subprocesses": True}),
        *((partial(batch_of, mode=mode), {"vectorized": True}) for mode in ("NextStep", "SameStep", "Disabled")),
        (partial(batch_of, workers=True), {"vectorized": True}),
    ],
)
def test_g5_goals_come_from_the_rows_own_episode_in_a_wrapped_ring(env, options):
    data = EnvData(env, 120, num_envs=2, eval_episodes=0, **options)
    agent = fit(collecting(6, buffer_size=17), data, callbacks=[draw := Draw(2000)])
    for rows in draw.blocks:
        rows["next_vector"] = rows.next_vector + rows.next_vector.new_tensor(agent.observations.origin)
        steps = rows.next_vector[:, 0].unique().tolist()
        later = {(step, goal) for step in steps for goal in steps if step <= goal < step + 10}
        assert set(map(tuple, rows.next_vector[:, :2].tolist())) == later | {(step, 9) for step in steps}
        assert rows.reward.equal((rows.next_vector[:, 0] == rows.next_vector[:, 1]).float() - 1)


def test_g5_no_goal_comes_from_beyond_a_cut_and_a_rebuilt_index_draws_the_same():
    random, buffer = np.random.default_rng(0), ReplayBuffer(23, {"env": Column(dtype="int64")}, envs=3, linked=True)
    futures, episode, episodes, labels = Futures(buffer), 3, [0, 1, 2], []
    for _ in range(150):
        envs, ends = [0, 1, 2][: random.integers(2, 4)], random.random(3) < [0.3, 0.1, 0]
        labels += [episodes[env] for env in envs]
        buffer.add(Rows(env=torch.tensor(envs), end=torch.tensor(ends[envs]), pixels=torch.empty(len(envs), 0)))
        cut = random.random(3) < 0.05
        buffer.cut(torch.tensor(cut))
        for env in range(3):
            if cut[env] or (ends[env] and env in envs):
                episodes[env] = episode = episode + 1
        if random.random() < 0.5:
            held, positions = range(len(labels))[-23:], np.arange(len(buffer)).repeat(300)
            later, again = (each.draw(positions, np.random.default_rng(0)) for each in (futures, Futures(buffer)))
            pairs = {(a % 23, b % 23) for a in held for b in held if a <= b and labels[a] == labels[b]}
            assert set(zip(positions.tolist(), later.tolist(), strict=True)) == pairs
            np.testing.assert_array_equal(later, again)


def test_a_batched_env_on_tensors_is_asked_with_tensors():
    data = {"num_envs": 4, "vectorized": True}
    rows = drawn(GoalCounters, 40, data=data, keep_other_rewards=True, ends_at_reward="never")
    (env, count), (goal_env, goal_count) = rows.next_vector[:, :2].T, rows.next_vector[:, 2:].T
    assert rows.reward.equal(count + 100 * (count == goal_count))
    assert (goal_count > count).any()
    assert ((goal_count == 0) | (goal_env == env) & (goal_count >= count)).all()


def picture(count, shape):
    return (np.arange(np.prod(shape)).reshape(shape) + count).astype(np.uint8)


GOALS = {
    "choice": (spaces.Discrete(12, start=-1), np.int64),
    "choices": (spaces.MultiDiscrete([10, 10]), lambda count: np.array([count, 9 - count])),
    "bits": (spaces.MultiBinary([2, 2]), lambda count: (count >> np.arange(4) & 1).reshape(2, 2).astype(np.int8)),
    "image": (spaces.Box(0, 255, (8, 9, 3), np.uint8), partial(picture, shape=(8, 9, 3))),
    "stack": (spaces.Box(0, 255, (2, 8, 9, 3), np.uint8), partial(picture, shape=(2, 8, 9, 3))),
}


class Among(Line):
    """Other leaves lie before, between and after the goals."""

    def __init__(self, kind):
        super().__init__()
        goal, self.show = GOALS[kind]
        others = {"image": GOALS["image"][0], "gear": spaces.Discrete(4), "speed": spaces.Box(0, 9, (2,))}
        parts = [("a", spaces.Dict(others)), ("desired_goal", goal), ("b", spaces.Dict(others))]
        self.observation_space = spaces.Dict([*parts, ("achieved_goal", goal), ("z", spaces.MultiBinary(2))])

    def observe(self, count=None, goal=9):
        count = self.count if count is None else count
        others = {"image": picture(50 + count, (8, 9, 3)), "gear": count, "speed": np.full(2, count, np.float32)}
        goals = {"achieved_goal": self.show(count), "desired_goal": self.show(goal)}
        return {"a": others, "b": others, "z": np.ones(2, np.int8), **goals}

    def compute_reward(self, achieved, desired, info):
        """It knows only goals in the env's own form."""
        space, known = self.observation_space["achieved_goal"], [self.show(count).tobytes() for count in range(10)]
        assert achieved.dtype == desired.dtype == space.dtype
        counts = (
            [known.index(each.tobytes()) for each in goals.reshape(-1, *space.shape)] for goals in (achieved, desired)
        )
        return np.equal(*counts) - 1.0


@pytest.mark.parametrize("kind", GOALS)
def test_only_the_desired_goal_changes_among_other_leaves(kind):
    agent, env = collecting(3, encoder="mlp"), Among(kind)
    fit(agent, EnvData(partial(Among, kind), 3, eval_episodes=0), callbacks=[draw := Draw(200)])

    def packed(count, goal):
        return [value for part in agent.observations.pack(env.observe(count, goal))[:2] for value in part[0].tolist()]

    pairs = [(count, goal) for count in range(3) for goal in (*range(count + 1, 4), 9)]
    expected = {(*packed(count, goal), *packed(count + 1, goal), (count + 1 == goal) - 1) for count, goal in pairs}
    columns = [draw.blocks[0][name] for name in ("vector", "pixels", "next_vector", "next_pixels", "reward")]
    assert set(map(tuple, torch.column_stack(columns).tolist())) == expected


def test_the_rules_follow_a_change_to_the_training_env_and_stay_out_of_its_history():
    def compute_reward(self, achieved, desired, info):
        return Line.compute_reward(self, achieved, desired, info) + self.bonus * (achieved == desired)[..., 0]

    data = EnvData(line(compute_reward=compute_reward, bonus=0), 6, eval_episodes=0)
    raise_bonus, agent = AtStep(3, lambda _: data.set_attr("bonus", 7)), collecting(3)
    fit(agent, data, callbacks=[draw := Draw(300), raise_bonus])
    assert [outcomes(rows)[0, 1] for rows in draw.blocks] == [REACHED, (7, 0.9)]
    assert len(agent.run.stream.collector.state()["envs"]["journals"][0]["requests"]) == 1


def test_a_variants_chooser_still_chooses_the_rows():
    agent = collecting(3)
    agent.make_pipeline = lambda: Pipeline(Given([0] * 300))
    fit(agent, EnvData(Line, 3, eval_episodes=0), callbacks=[draw := Draw(300)])
    assert outcomes(draw.blocks[0]).keys() == {(0, 1), (0, 2), (0, 3), (0, 9)}


def test_a_goal_that_never_varies_does_not_set_the_scale_of_relabelled_ones():
    agent = fit(collecting(30), EnvData(Line, 30, eval_episodes=0), callbacks=[draw := Draw(300)])
    goals = agent.transitions(draw.blocks[0]).obs[:, 1].unique()
    assert len(goals) == 4
    assert goals.abs().max() < 2
