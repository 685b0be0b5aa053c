"""Who takes the other seats, and that a run with them resumes exactly."""

from functools import partial

import numpy as np
import pytest
import torch

from lightning_rl import DQN, PPO, InputError, MultiAgentData
from lightning_rl.data.collection import opponents
from lightning_rl.data.collection.opponents import MOST_SNAPSHOTS, Snapshots
from lightning_rl.envs.games.open_spiel import OpenSpielEnv
from lightning_rl.runs.trust import named_code
from tests.games.envs import Pennies, Scripted, always_one, first_legal
from tests.helpers import assert_same_run, fit, tiny

pytest.importorskip("pyspiel")
LEDUC = "openspiel:leduc_poker"


def in_torch(kind, **settings):
    agent = tiny(kind, **settings)
    agent.act_on_host(False)
    return agent


@pytest.mark.parametrize(
    ("agent", "data"),
    [
        (
            partial(in_torch, PPO, recurrent=4),
            partial(MultiAgentData, LEDUC, opponents=["past", "random", first_legal]),
        ),
        (
            partial(in_torch, DQN, n_step=2, epsilon=0.5, update_every=20),
            partial(
                MultiAgentData,
                "openspiel:tic_tac_toe",
                teams={"x": ["player_0"], "o": ["player_1"]},
                opponents="past",
                eval_opponents="past",
            ),
        ),
    ],
)
def test_a_run_resumes_exactly_in_mid_game(agent, data, monkeypatch):
    monkeypatch.setattr(opponents, "FIRST_INTERVAL", 40)
    data = partial(data, num_envs=2, eval_every=60, eval_episodes=1)
    fit(agent(), data(steps=120), "whole")
    fit(agent(), data(steps=60), "broken")
    resumed = fit(agent(), data(steps=120), "broken", ckpt_path="broken/checkpoints/last.ckpt")
    assert_same_run("whole", "broken")
    assert resumed.run.stream.collector.opponents.snapshots.offered == [0, 40, 80]


def test_snapshots_stay_few_and_span_the_run():
    snapshots = Snapshots(lambda _: object())
    for steps in range(0, 1_000_000, 1000):
        snapshots.follow(steps, playing={2000})
        assert len(snapshots.kept) <= MOST_SNAPSHOTS + 1
    assert 2000 in snapshots.kept.keys() - snapshots.offered
    assert np.diff([*snapshots.offered, steps]).max() < 200_000


def test_a_snapshot_keeps_its_weights_and_its_normaliser():
    agent = fit(in_torch(PPO), MultiAgentData(Scripted, steps=20, opponents="past", eval_episodes=0))
    [first] = agent.run.stream.collector.opponents.snapshots.kept.values()
    assert agent.preprocessor.normalizer.moments.any()
    assert not first.preprocessor.normalizer.moments.any()
    assert not torch.equal(next(first.actor.parameters()), next(agent.actor.parameters()))


@pytest.mark.parametrize("setting", ["opponents", "eval_opponents"])
def test_an_opponent_with_other_spaces_is_refused_at_the_start(setting):
    other = tiny(PPO)
    other.prepare(MultiAgentData("openspiel:kuhn_poker"))
    other.save("kuhn.ckpt")
    with pytest.raises(InputError, match=r"The opponent kuhn\.ckpt cannot play\. .*trained to observe"):
        tiny(PPO).prepare(MultiAgentData(LEDUC, **{setting: ["kuhn.ckpt"]}))


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (partial(MultiAgentData, LEDUC, opponents="randon"), "Did you mean random"),
        (partial(MultiAgentData, "openspiel:leduc_pokr"), "Did you mean leduc_poker"),
        (partial(MultiAgentData, LEDUC, env_kwargs={"seats": 3}), "no parameter 'seats'"),
        (partial(MultiAgentData, "openspiel:catch", opponents="random"), "no seat for opponents"),
        (partial(MultiAgentData, Pennies, eval_opponents="past"), "only if `opponents` does"),
    ],
)
def test_mistakes_are_named(data, complaint):
    with pytest.raises(InputError, match=complaint):
        tiny(PPO).prepare(data())


def test_an_illegal_move_is_laid_at_its_players_door():
    with pytest.raises(InputError, match="always_one chose the illegal move 1"):
        fit(in_torch(PPO), MultiAgentData("openspiel:tic_tac_toe", steps=40, opponents=always_one))


def test_a_stored_opponent_needs_trust_and_a_game_does_not():
    data = {
        "env": "openspiel:kuhn_poker(players=3)",
        "opponents": ["past", "runs/a", "mine:rule"],
        "eval_opponents": "yours:rule",
    }
    assert [code.name for code in named_code({"data": data})] == ["mine:rule", "yours:rule"]


@pytest.mark.parametrize("name", ["openspiel:rule", "mjlab:rule"])
def test_a_module_that_is_named_like_a_source_of_envs_needs_trust(name):
    config = {"data": {"env": name, "opponents": [name]}, "model": {"teacher": name}}
    assert [code.option for code in named_code(config)] == ["data.opponents", "model.teacher"]


def test_a_snapshot_of_dqn_does_not_play_at_random():
    agent = fit(tiny(DQN), MultiAgentData(Pennies, steps=20, opponents="past", eval_episodes=0))
    past = agent.run.stream.collector.opponents._policy(0)
    assert len(set(past(np.zeros((50, 1), np.float32), agent="A").tolist())) == 1


def test_open_spiel_deals_by_its_seed_and_pays_what_the_game_does():
    env, deals = OpenSpielEnv("kuhn_poker", players=3), []
    for seed in [*range(30), 0]:
        env.reset(seed)
        paid = {}
        while env.agents:
            _, paid[env.agent_selection], is_over, _, _ = env.last()
            env.step(None if is_over else 1)
        assert list(paid.values()) == env.position.returns()
        deals.append(tuple(env.position.history()[:3]))
    assert deals[0] == deals[-1]
    assert len(set(deals)) > 12
