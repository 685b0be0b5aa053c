"""A player's row runs from its move to its next turn."""

from contextlib import closing
from functools import partial

import pytest
import torch

from lightning_rl import DQN, MAPPO, PPO, MultiAgentData
from lightning_rl.acting.player import PlayPlan
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.runs.steps import lives
from tests.games.envs import T1, Pennies, Scripted, always_one
from tests.helpers import fit, sampled, tiny


def collected(env, *lengths, kind=PPO, model=None, **settings):
    """The closed rows of each stretch, and the finished games."""
    agent, progress = tiny(kind, gamma=0.5, **model or {}), Progress()
    agent.act_on_host(False)
    collector = agent.prepare(MultiAgentData(env, eval_episodes=0, **settings)).collector
    with closing(collector):
        collector.open(agent.policy(explore=True, seed=0), progress, Ranks())
        stretches = [collector.collect(length) for length in lengths]
        collector.finish_cycle()
    return [rows.select(rows.real.nonzero()[:, 0]) for rows in stretches], list(progress.episodes)


def told(rows):
    """Seat, time, reward, and the time of the successor or None after a termination."""
    following = [
        time if discount else None
        for time, discount in zip(rows.next_vector[:, 0].tolist(), rows.discount, strict=True)
    ]
    return list(zip(rows.env.tolist(), rows.vector[:, 0].tolist(), rows.reward.tolist(), following, strict=True))


def test_each_player_is_discounted_once_for_each_own_move_and_the_loser_gets_its_loss():
    class Watched(PPO):
        def learn(self, rollout):
            self.seen = rollout.obs[:, 0, 0].tolist(), self.samples(rollout).value_target[:, 0].tolist()

    agent = tiny(Watched, gamma=0.5, gae_lambda=1, rollout_steps=3, normalize_obs=False, normalize_reward=False)
    data = MultiAgentData(Scripted, steps=3, eval_episodes=0)
    assert fit(agent, data).seen == ([0, 2, 1], pytest.approx([0.5, 3, -2]))


def test_a_row_that_is_open_at_a_rollouts_end_is_closed_in_the_next():
    (first, second), _ = collected(Scripted, 2, 1)
    assert told(first) == [(0, 0, -1, 2)]
    assert told(second) == [(0, 2, 3, None), (1, 1, -2, None)]
    assert second.log_prob.lt(0).all()


def test_a_player_may_move_twice():
    [rows], _ = collected(partial(Scripted, [("A", (1, -1)), ("A", (2, -2)), ("B", (4, -4))]), 3)
    assert told(rows) == [(0, 0, 1, 1), (0, 1, 6, None), (1, 2, -4, None)]  # B's earlier losses are in no row


def test_a_player_who_never_moves_has_no_row_but_has_its_return():
    [rows], games = collected(partial(Scripted, [("A", (1, -1))]), 20, opponents=[always_one])
    assert set(told(rows)) == {(0, 0, 1, None)}
    assert sorted(game.total_reward for game in games) == [-1] * (20 - rows.count) + [1] * rows.count
    assert 0 < rows.count < 20


def test_an_ante_counts_only_in_the_return():
    [rows], [game] = collected(partial(Scripted, ante=5), 3)
    assert [reward for _, _, reward, _ in told(rows)] == [-1, 3, -2]
    assert game.total_reward == -5


@pytest.mark.parametrize(
    "settings", [{"env_kwargs": {"cut": True}}, {"env_kwargs": {"script": T1 * 2}, "max_episode_steps": 3}]
)
def test_a_cut_game_bootstraps_for_the_waiting_player_too(settings):
    [rows], [game] = collected(Scripted, 3, **settings)
    assert told(rows) == [(0, 0, -1, 2), (0, 2, 3, 3), (1, 1, -2, 3)]
    assert rows.end.tolist() == [False, True, True]
    assert game.length == 3


def test_a_player_who_is_put_out_ends_while_the_others_go_on():
    script = [("A", (0, 0, 0)), ("B", (-1, 0, 0), "A"), ("C", (0, 0, 0)), ("B", (0, 2, -1))]
    [rows], [game] = collected(partial(Scripted, script), 4)
    assert told(rows) == [(0, 0, -1, None), (1, 1, 0, 3), (1, 3, 2, None), (2, 2, -1, None)]
    assert game.length == 4


def test_summed_rewards_reach_the_waiting_player():
    [rows], _ = collected(partial(Scripted, [("A", (0, 0)), ("B", (0, 7))]), 2, sum_rewards=True)
    assert rows.reward.tolist() == [7, 7]


def test_each_seat_has_its_own_memory():
    [rows], _ = collected(Scripted, 6, model={"recurrent": 4})
    assert rows.memory.any(dim=1).tolist() == [False, True, False] * 2
    assert torch.equal(rows.memory[1], rows.next_memory[0])


def test_a_central_critic_sees_what_the_waiting_player_does():
    [rows], _ = collected(Scripted, 3, kind=MAPPO)
    assert rows.privileged.tolist() == [[0, 0], [2, 2], [1, 1]]


def test_several_steps_of_replay_follow_one_seat():
    agent = fit(tiny(DQN, gamma=0.5, n_step=2, update_every=3), MultiAgentData(Scripted, steps=3, eval_episodes=0))
    assert sampled(agent, 0, 1, 2).reward.tolist() == [0.5, 3, -2]


def test_in_a_parallel_env_opponents_make_no_rows():
    [rows], games = collected(Pennies, 30, opponents=always_one)
    assert rows.count == 30
    assert rows.reward.tolist() == ((2 * rows.action - 1) * (1 - 2 * rows.env)).tolist()
    assert [game.total_reward for game in games] == rows.reward.view(10, 3).sum(dim=1).tolist()
    assert set(rows.env.tolist()) == {0, 1}


def test_a_recording_has_the_same_rows():
    agent, data = tiny(PPO), MultiAgentData(Scripted, eval_episodes=0, env_kwargs={"script": [*T1[:2], ("A", (3, -4))]})
    agent.prepare(data)
    steps = list(agent.evaluator.play(data.evaluation_envs(1), PlayPlan(1, wants_observations=True)))
    first, second = lives(step for step in steps if step.episode == 0)
    assert [(step.reward, step.terminated) for step in (*first, *second)] == [(-1, False), (3, True), (-3, True)]
    assert first[0].next_obs["observation"] == 2


def test_rewards_that_disagree_with_last_are_reported():
    class Forgetful(Scripted):
        def step(self, action):
            super().step(action)
            self._clear_rewards()

    with pytest.warns(UserWarning, match="last"):
        [rows], _ = collected(Forgetful, 3)
    assert rows.reward.tolist() == [-1, 3, -2]
