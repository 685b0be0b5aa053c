"""Evaluation in games."""

import csv
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from examples import connect_four, play_against
from lightning_rl import PPO, InputError, MultiAgentData, compare, load
from lightning_rl.acting.matches import OPENED, SCORE
from lightning_rl.callbacks import RunCheckpoint, StopOnReward
from lightning_rl.envs.games.open_spiel import OpenSpielEnv
from lightning_rl.experiments.compare.games import Tally
from lightning_rl.experiments.export import export_policy
from lightning_rl.experiments.policies import play_episodes
from lightning_rl.experiments.report.runs import read_run
from lightning_rl.experiments.report.settings import env_terms
from lightning_rl.runs.folder import read_summary
from tests.agents.envs import Roles
from tests.games.envs import Pennies, Scripted, always_one, first_legal
from tests.helpers import curves, fit, run_cli, tiny

pytest.importorskip("pyspiel")
KUHN = "openspiel:kuhn_poker"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kuhn")
    fit(tiny(PPO), MultiAgentData(KUHN, steps=40, eval_every=20, eval_episodes=2), folder)
    return folder


@pytest.mark.parametrize(
    ("env", "nature"),
    [
        ("pettingzoo.classic.tictactoe_v3:env", (True, "zero_sum", False)),
        (KUHN, (True, "zero_sum", True)),
        ("openspiel:matrix_pd", (True, "general_sum", True)),
        ("openspiel:tiny_hanabi", (True, "identical", True)),
        (Scripted, (True, "zero_sum", True)),
        (partial(Scripted, [("A", (0, 0)), ("B", (1, 1))]), (True, "identical", False)),
        (partial(Scripted, [("A", (0, 0)), ("B", (1, 3))]), (True, "general_sum", True)),
        (Pennies, (False, "zero_sum", True)),
        (Roles, (False, "general_sum", False)),
    ],
)
def test_the_nature_of_a_game(env, nature):
    assert MultiAgentData(env).nature == nature


class Chase(Roles):
    """A and B are paid `prize` when C is charged 1. C also pays a `toll` for its action, and all a `fee`."""

    def __init__(self, prize, toll=0, fee=0):
        super().__init__()
        self.terms = prize, toll, fee

    def reward(self, name, action):
        (prize, toll, fee), caught = self.terms, self.prize_is_due
        return (-caught - toll * action if name == "C" else prize * caught) - fee

    def step(self, actions):
        self.prize_is_due = int(actions["A"] == actions["C"])
        return super().step(actions)


@pytest.mark.parametrize(
    ("terms", "has_teams", "utility"),
    [
        ((1,), True, "zero_sum"),
        ((0.5, 0, 0.01), False, "zero_sum"),
        ((1, 3), True, "opposed"),
        ((-1, 3), True, "general_sum"),
    ],
)
def test_the_mean_return_of_rivals_that_act_at_once_ranks_nothing(terms, has_teams, utility):
    data = MultiAgentData(partial(Chase, *terms), teams={"hunters": ["A", "B"], "prey": ["C"]} if has_teams else None)
    assert (data.nature.utility, data.ranks_policies) == (utility, utility == "general_sum")


def test_teams_of_one_refuse_cost_limits_and_take_a_mode():
    data = partial(MultiAgentData, Pennies, steps=20, teams={"a": ["A"], "b": ["B"]}, eval_episodes=0)
    with pytest.raises(InputError, match="cannot be combined with several agents"):
        tiny(PPO).prepare(data(cost_limits={"cost": 1}))
    with pytest.raises(InputError, match="cannot judge by cost_limits"):
        compare({"one": always_one, "random": "random"}, data=data(cost_limits={"cost": 1}))
    policy = fit(tiny(PPO), data()).policy()
    policy.mode = "greedy"
    assert len(set(policy(np.zeros((50, 1), np.float32), agent="B").tolist())) == 1


def test_self_play_keeps_the_last_policy_and_is_scored_by_a_best_response(run):
    assert read_summary(run)["best"] == {"score": None, "step": 40, "by": "evaluation"}
    logged = curves(run)
    assert logged["eval/return"] == [(step, -value) for step, value in logged["eval/exploitability"]]
    assert "eval/return/random" in logged


@pytest.mark.parametrize("callback", [StopOnReward(0), RunCheckpoint(best_by="training")])
@pytest.mark.parametrize("env", [KUHN, Pennies])
def test_self_plays_return_decides_nothing(callback, env):
    with pytest.raises(InputError, match="self-play"):
        callback.check(MultiAgentData(env))


def test_self_play_gets_an_entropy_bonus_unless_one_is_set(run):
    assert load(run).current("entropy_weight") == pytest.approx(0.1)
    for agent, data in ((PPO(entropy_weight=0), {}), (PPO(), {"opponents": "random"})):
        agent.prepare(MultiAgentData(KUHN, **data))
        assert agent.current("entropy_weight") == 0


def test_reports_and_trials_go_by_returns_against_the_same_opponents(run):
    assert read_run(run).plays_itself

    def judged_by(**data):
        return env_terms({"data": {"init_args": {"env": KUHN, **data}}}, evaluation=True)

    assert judged_by(opponents=["past"]) == judged_by() != judged_by(opponents=["mine:rule"])
    assert judged_by(opponents=["random"], eval_opponents=["mine:rule"]) == judged_by(opponents=["mine:rule"])


def test_named_opponents_rank_and_stop():
    data = MultiAgentData(Pennies, steps=100, eval_every=20, eval_episodes=1, eval_opponents=always_one)
    agent = fit(tiny(PPO), data, "run", callbacks=[StopOnReward(-3)])
    assert (agent.progress.steps, agent.run.best.score) == (20, agent.progress.evaluations[0].mean)


def test_each_deal_is_played_from_each_seat():
    script = [("A", (0, 0, 0)), ("B", (1, 1, -2))]
    games = play_episodes("random", MultiAgentData(partial(Scripted, script)), 2)
    assert [(game.total_reward, game.info[SCORE]) for game in games] == [(1, 0.5), (1, 0.5), (-2, 0)] * 2
    returns = [
        game.total_reward for game in play_episodes(always_one, MultiAgentData(KUHN, eval_opponents=always_one), 8)
    ]
    assert set(returns) == {-2, 2}
    assert not np.reshape(returns, (8, 2)).sum(axis=1).any()  # the same cards, once for each


def test_deterministic_players_get_random_openings():
    games = play_episodes(first_legal, MultiAgentData("openspiel:tic_tac_toe", eval_opponents=first_legal), 10)
    assert [OPENED in game.info for game in games] == [False] * 8 + [True] * 12
    assert len({game.length for game in games[8:]}) > 1


def test_the_interval_of_a_score():
    assert Tally(np.ones((5, 2)), None).score_interval == pytest.approx((0.7225, 1), abs=1e-4)


def test_test_gives_each_seat_and_the_exploitability(run):
    lines = run_cli("test", "--ckpt_path", run, "--episodes", 3).out.splitlines()
    rows = [line.split() for line in lines[1:4]]
    assert [row[:3] for row in rows] == [
        ["random", "player_0", "3"],
        ["random", "player_1", "3"],
        ["random", "all", "6"],
    ]
    assert all(sum(map(int, row[3:6])) == int(row[2]) for row in rows)
    assert "exploitability 0.4" in lines[-1]


def test_compare_draws_the_cross_table(run):
    def fold(obs):
        return 0

    crossed = compare({"run": run, "<b>bet": always_one, "=fold": fold}, "out", episodes=12)
    assert crossed.tallies["<b>bet", "=fold"].counts == [24, 24, 0, 0]
    assert crossed.verdict("<b>bet", "=fold") == "better"
    np.testing.assert_array_equal(
        crossed.tallies["run", "=fold"].returns, -crossed.tallies["=fold", "run"].returns[:, ::-1]
    )
    assert crossed.exploitability == {"run": pytest.approx(0.458, abs=0.02)}  # that of uniform play
    assert "<b>" not in Path("out/compare.html").read_text()
    rows = list(csv.reader(Path("out/cross_table.csv").read_text().splitlines()))
    assert len(rows) == 1 + 6 * 3
    assert not any(cell.startswith("=") for row in rows for cell in row)


def test_with_hidden_information_a_policy_and_its_export_sample(run):
    agent, obs, mask = load(run), np.zeros((200, 11), np.float32), np.ones((200, 2), bool)
    assert 60 < agent.policy(seed=0)(obs, action_mask=mask, agent="player_0").sum() < 140
    export_policy(agent, "kuhn.pt2")
    inputs = torch.tensor(obs), torch.zeros(200, dtype=torch.long), torch.tensor(mask)
    torch.manual_seed(0)
    assert 60 < torch.export.load("kuhn.pt2").module()(*inputs).sum() < 140


def test_a_person_can_play(run, monkeypatch, capsys):
    typed = iter(["bet", "1"])
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    play_against.play(load(run).policy(), OpenSpielEnv("kuhn_poker"), seat=0)
    assert capsys.readouterr().out.splitlines()[1::2][0] == "Type one of 0, 1."


@pytest.mark.parametrize(
    ("moves", "search", "best"),
    [([0, 6, 0, 6, 0], "depth_2", {0}), ([2, 2, 3], "depth_4", {1, 4}), ([0, 6, 0, 6, 0, 6], "depth_2", {0})],
)
def test_the_search_blocks_and_wins(moves, search, best):
    env = OpenSpielEnv("connect_four", egocentric_obs_tensor=True)
    env.reset()
    for move in moves:
        env.step(move)
    assert {getattr(connect_four, search)(env.last()[0]) for _ in range(8)} <= best
