"""A policy for each team: what it learns from, how it is saved, and how it is played."""

import json
from functools import partial
from pathlib import Path

import minari
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces

from lightning_rl import DQN, MAPPO, PPO, TD3, InputError, MultiAgentData, RunError, compare, load
from lightning_rl.data.collection.collector import Collector
from lightning_rl.experiments.policies import play_episodes
from tests.agents.envs import Rivals, Scripted, Unlike
from tests.helpers import AtStep, assert_same_run, assert_same_weights, curves, fit, run_cli, tiny
from tests.test_contract import break_move_and_resume

TEAMS = {"red": ["A", "C"], "blue": ["B", "D"]}
UNLIKE = "tests.agents.envs:Unlike"
RAW = {"normalize_obs": False, "normalize_reward": False}


def rivals(steps=40, env=Rivals, **options):
    return MultiAgentData(env, steps, **{"teams": TEAMS, "num_envs": 2, "eval_episodes": 1} | options)


def unlike(steps=60, masks=True, **options):
    options = {"num_envs": 2, "eval_every": 40, "eval_episodes": 1} | options
    return MultiAgentData(UNLIKE, steps, env_kwargs={"masks": masks}, **options)


def first_rows(kind, data, monkeypatch, **settings):
    """Each team's, of those agents that acted."""
    rows, finished = {}, Collector._finished

    def noting(collector, *args):
        made = finished(collector, *args)
        rows.setdefault(collector.group.team, made.select(made.real.nonzero()[:, 0]))
        return made

    monkeypatch.setattr(Collector, "_finished", noting)
    fit(tiny(kind, **RAW | settings), data)
    return rows


def test_agents_share_a_policy_where_their_spaces_agree():
    observed, acted = unlike().spaces()
    assert list(observed) == ["scout", "pilot", "clerk"]
    assert list(observed["scout"]) == ["observation", "agent_number", "action_mask"]
    assert list(observed["pilot"]) == ["gear", "view"]
    assert acted["pilot"] == spaces.Box(2, 4, (2, 1))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(PPO, {"lr": 0.03, "rollout_steps": 20, "batch_size": 80, "passes": 4}), (DQN, {"lr": 0.02, "gamma": 0.0})],
)
def test_teams_that_see_the_same_learn_opposite_things(kind, settings):
    agent = fit(tiny(kind, **settings), rivals(300, agent_ids=False))
    policy = agent.policy()
    assert [policy(np.ones(1), agent=name) for name in "ABCD"] == [2, 0, 2, 0]
    assert play_episodes(agent, rivals(agent_ids=False), 1)[0].info == {"red/return": 2, "blue/return": 20}


class Richer(Rivals):
    """Blue's observations and rewards are on another scale."""

    def observe(self, name):
        return super().observe(name) * (1 if name in "AC" else 40)

    def reward(self, name, action):
        return super().reward(name, action) * (1 if name in "AC" else -7)


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_nothing_of_one_team_reaches_another(kind):
    plain, richer = (
        fit(tiny(kind, normalize_reward=True), rivals(env=env, sum_rewards=True)) for env in (Rivals, Richer)
    )
    assert_same_weights(plain.team("red").state_dict(), richer.team("red").state_dict())
    assert richer.team("blue").preprocessor.normalizer.moments[:2, 0].tolist() == pytest.approx([80, 20])


def test_rewards_are_summed_within_a_team_and_teams_explore_apart(monkeypatch):
    rows = first_rows(PPO, rivals(20, sum_rewards=True), monkeypatch)
    red, blue = (rows[team].action.view(-1, 2) / 2 for team in TEAMS)
    assert rows["red"].reward.tolist() == red.sum(1).repeat_interleave(2).tolist()
    assert rows["blue"].reward.tolist() == (10 * (1 - blue)).sum(1).repeat_interleave(2).tolist()
    assert (red == blue).float().mean() < 0.7


@pytest.mark.parametrize(("choice", "size"), [("auto", 1), ("observations", 2 * 2 + 5 + 1), ("summary", 3 * 8 + 3)])
def test_each_critic_sees_the_state_of_all_teams(choice, size, monkeypatch):
    rows = first_rows(MAPPO, unlike(5, num_envs=1, global_state=choice), monkeypatch, rollout_steps=5)
    assert rows["pilot"].privileged.shape == (5, size)
    assert torch.equal(rows["pilot"].privileged[2:], rows["clerk"].privileged)
    if choice == "observations":
        assert torch.equal(rows["pilot"].privileged[2:, -1], rows["clerk"].vector[:, 0])


@pytest.mark.parametrize("kind", [PPO, DQN])
@pytest.mark.parametrize("first", ["early", "late"])
def test_a_team_that_is_absent_for_a_whole_round_waits(kind, first):
    env = partial(Scripted, {"A": (0, 40, "truncated"), "B": (30, 40, "truncated")})
    teams = dict(sorted({"early": ["A"], "late": ["B"]}.items(), key=lambda pair: pair[0] != first))
    settings = {"warmup_steps": 0} if kind is DQN else {}
    agent = fit(tiny(kind, **settings), MultiAgentData(env, 40, teams=teams, eval_episodes=0))
    assert [agent.team(name).progress.updates for name in ("early", "late")] == [16, 4]
    assert agent.progress.episodes[0].info == {"early/return": 40, "late/return": 10}


def test_replay_links_each_agent_s_own_steps():
    agent = fit(tiny(DQN, n_step=2), MultiAgentData(Scripted, 6, eval_episodes=0))
    buffer = agent.run.stream.buffer
    following, has_one = buffer.successors(places := torch.arange(len(buffer)))
    assert len(buffer) == 17 and has_one.sum() == 9
    assert torch.equal(buffer.take("next_vector", places[has_one]), buffer.take("vector", following[has_one]))


def freeze_blue(agent):
    agent.team("blue").lr = 0.0


@pytest.mark.parametrize(
    ("make_agent", "make_data"),
    [
        (partial(tiny, MAPPO, recurrent=4, compile=True, passes=1, batch_size=40), unlike),
        (partial(tiny, DQN, recurrent=4, prioritized=0.5, warmup_steps=5), rivals),
        (partial(tiny, TD3, updates=3, warmup_steps=15), partial(rivals, env_kwargs={"box": True})),
    ],
)
def test_a_run_resumes_exactly(make_agent, make_data, tmp_path, interpreted):
    agent = fit(make_agent(), make_data(), "whole")
    assert all(
        each.run.compiled == (agent.compile is True) and not each.updater.graphs.failure
        for each in agent.team_agents.values()
    )
    assert_same_run("whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", [2]))


def test_a_setting_goes_to_every_team_or_to_one_and_is_kept_on_resuming():
    callbacks = [AtStep(20, lambda agent: (setattr(agent, "clip", 0.1), freeze_blue(agent)))]
    before = fit(tiny(PPO), rivals(20), "run", callbacks=callbacks)
    after = fit(tiny(PPO), rivals(40), "run", ckpt_path="run/checkpoints/last.ckpt")
    assert [after.team(name).clip for name in TEAMS] == [0.1, 0.1]
    assert_same_weights(*(each.team("blue").actor.state_dict() for each in (before, after)))
    assert not torch.equal(*(next(each.team("red").actor.parameters()) for each in (before, after)))


class Distant(Rivals):
    """Blue observes numbers that float32 would lose."""

    def observation_space(self, agent):
        return spaces.Box(0, 2e9, (1,), np.float64)

    def observe(self, name):
        return np.array([self.time + 1e9 * (name in "BD")])


def test_a_stored_run_keeps_its_teams_and_their_origins_and_can_start_another():
    agent = fit(tiny(MAPPO), rivals(env=Distant, global_state="observations"), "run")
    loaded, obs = load("run/checkpoints/last.ckpt"), np.array([[1e9], [1e9 + 1]])
    values = [each.policy().inspect(obs, agent="B")["action_probabilities"] for each in (agent, loaded)]
    assert np.array_equal(*values) and not np.array_equal(*values[0])
    assert loaded.team("red").input_form.state_origin == [0, 1e9]
    for name, expected in (("A", [["obs"], [""]]), ("B", [[""], ["obs"]])):
        assert loaded.policy().inspect([[1e9 + 1], [1]], agent=name)["unfamiliar_columns"].tolist() == expected
    data = rivals(env=Distant, global_state="observations", teams=None)
    started = fit(tiny(MAPPO, lr=0.0).init_from("run/checkpoints/last.ckpt"), data)
    assert_same_weights(*(each.team("blue").actor.state_dict() for each in (agent, started)))


class Watched(Rivals):
    def observation_space(self, agent):
        own = super().observation_space(agent)
        return own if agent in "AC" else spaces.Dict(own=own, critic=own)

    def observe(self, name):
        own = super().observe(name)
        return own if name in "AC" else {"own": own, "critic": own}


@pytest.mark.parametrize("named", [None, ["critic"]])
def test_one_team_may_have_privileged_keys(named, recwarn):
    agent = fit(tiny(PPO), rivals(20, Watched, privileged=named))
    assert [agent.team(name).preprocessor.layout.privileged for name in TEAMS] == [0, 1]
    assert agent.policy()({"own": np.ones(1)}, agent="B") in range(3)
    assert not [each for each in recwarn if "The policy reads" in str(each.message)]


def by_kind(obs, agent):
    assert agent != "pilot" or set(obs) == {"gear", "view"}
    return {"scout": 1, "pilot": np.full((2, 1), 3), "clerk": {"machine": 0, "speed": [1.0]}}[agent[:5]]


def test_every_command_knows_the_teams():
    agent = fit(tiny(PPO), unlike(masks=False), "run")
    assert {"scout/loss/actor", "clerk/loss/critic", "train/pilot/return", "eval/clerk/return"} <= curves("run").keys()
    tested = run_cli("test", "--ckpt_path", "run", "--episodes", 1, "--trace", "trace.csv")
    assert "scout/return 7.5" in tested.out and "pilot/return 10.1" in tested.out, tested
    trace = pd.read_csv("trace.csv")
    assert trace["obs/gear"].notna().equals(trace.agent == "pilot")
    compare({"run": agent, "rule": by_kind, "random": "random"}, data=unlike(masks=False), episodes=2, out="page")
    details = pd.read_csv("page/details.csv")
    assert details["pilot/return"][details.policy == "rule"].tolist() == pytest.approx([10.15] * 2)
    assert run_cli("record", "--ckpt_path", "run", "--episodes", 1, "--team", "scout", "--out", "log").status == 0
    assert [len(episode) for episode in minari.MinariDataset(Path("log/data").absolute())] == [3, 4]
    checked = run_cli("check", "--data", "MultiAgentData", "--data.env", UNLIKE, "--seconds", 0)
    assert "MAPPO, " in checked.out and "DQN" not in checked.out and "No fault" in checked.out, checked

    refused = run_cli("export", "--ckpt_path", "run", "--out", "pilot.pt2")
    assert refused.status and "--team: scout, pilot, clerk" in refused.err
    assert run_cli("export", "--ckpt_path", "run", "--team", "pilot", "--out", "pilot.pt2").status == 0
    extra = {"metadata.json": ""}
    exported = torch.export.load("pilot.pt2", extra_files=extra).module()
    gear, view = torch.tensor([5, 6]), torch.rand(2, 3)
    expected = load("run").policy()({"gear": gear.numpy(), "view": view.numpy()}, agent="pilot")
    np.testing.assert_allclose(exported(gear, view), expected, atol=1e-6)
    assert json.loads(extra["metadata.json"])["team"] == "pilot"


def test_a_shared_policy_is_scored_by_the_teams_that_the_data_names():
    shared = fit(tiny(PPO), rivals(20, teams=None))
    assert not shared.team_agents
    assert play_episodes(shared, rivals(), 1)[0].info.keys() == {"red/return", "blue/return"}


@pytest.mark.parametrize(
    ("env", "teams", "message"),
    [
        (Rivals, {"red": ["A", "C"], "blue": ["B"]}, "The agent D is in no team"),
        (Rivals, {"red": ["A", "C", "B"], "blue": ["B", "D"]}, "The agent B is in two teams, red and blue"),
        (Rivals, {"red": ["A", "A", "B", "C", "D"]}, "The agent A is twice in the team red"),
        (Rivals, {"red": ["A", "C"], "blue": ["B", "E"]}, "blue lists 'E', which is not among"),
        (Rivals, {"red": ["A", "B", "C", "D"], "blue": []}, "the team blue has no agents"),
        (Rivals, {"red/a": ["A", "B", "C", "D"]}, "a team's name takes letters"),
        (Unlike, {"a": ["scout_0", "scout_1", "pilot"], "b": ["clerk"]}, "team a cannot share.*scout_0 is.*pilot is"),
        (Unlike, None, "For the team pilot: DQN cannot act in Box"),
    ],
)
def test_a_wrong_team_is_refused_before_anything_is_written(env, teams, message):
    with pytest.raises(InputError, match=message):
        fit(tiny(DQN), MultiAgentData(env, 10, teams=teams), "run")
    assert not Path("run/checkpoints").exists()


class Spoilt(Rivals):
    def reward(self, name, action):
        return np.nan if name == "D" else 0.0


def test_a_fault_in_a_later_team_s_rows_is_found_before_any_update():
    with pytest.raises(RunError, match="a reward that is NaN or infinite at step 1"):
        fit(agent := tiny(PPO), rivals(env=Spoilt))
    assert not agent.progress.updates
