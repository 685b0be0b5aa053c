"""Whole runs with several agents: learning, resuming, acting, and every command."""

import json
from functools import partial
from pathlib import Path

import minari
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

from lightning_rl import DAC, MAPPO, PPO, TRPO, InputError, MultiAgentData, RunError, compare, load
from lightning_rl.experiments.export import export_policy
from lightning_rl.experiments.policies import play_episodes
from tests.agents.envs import MIXED, Crowd, Cues, Roles, Scripted, own_place
from tests.agents.test_slots import JOINING, Counting
from tests.helpers import assert_same_run, assert_same_weights, curves, fit, run_cli, tiny
from tests.test_contract import break_move_and_resume

QUICK = {"hidden": [16], "rollout_steps": 50, "batch_size": 150, "passes": 4, "lr": 0.02}


def crowd(kind=Crowd, steps=120, **options):
    env = {name: options.pop(name) for name in ("masks", "mixed") if name in options}
    settings = {"num_envs": 2, "eval_every": 40, "eval_episodes": 2, "action_masks": "masks" in env} | options
    return MultiAgentData(kind, steps, env_kwargs=env, **settings)


def test_agents_learn_different_roles_from_their_numbers():
    agent = fit(PPO(**QUICK), MultiAgentData(Roles, steps=500))
    policy = agent.policy()
    assert [policy(np.zeros(1), agent=name) for name in "ABC"] == [0, 1, 2]
    assert policy(np.zeros((4, 1)), agent="C").tolist() == [2] * 4
    assert agent.progress.evaluations[-1][1] == 1


def test_each_agent_learns_to_remember_its_own_cue():
    data = MultiAgentData(Cues, steps=1200, num_envs=2, eval_episodes=20)
    assert fit(MAPPO(**QUICK, recurrent=8, recurrent_steps=5), data).progress.evaluations[-1].mean == 1


def test_an_update_with_memory_starts_from_what_acting_and_the_critic_saw():
    agent, differences = tiny(MAPPO, recurrent=4, recurrent_steps=4, lr=0.0, steady_scaling=False), []

    def update(batch, **_):
        features = agent.features(batch.obs)
        differences.append(agent.distribution(features).log_prob(batch.action) - batch.log_prob)
        differences.append(agent.value(features) - (batch.value_target - batch.advantage))

    agent.update = update
    fit(agent, crowd(steps=20, masks="obs"))
    assert torch.cat(differences).abs().max() < 1e-5


def test_only_mappos_critic_explains_what_only_the_state_shows():
    explained = {}
    for kind in (PPO, MAPPO):
        fit(kind(**QUICK), MultiAgentData(partial(Roles, 5.0), steps=600, eval_episodes=0), kind.__name__)
        explained[kind] = curves(kind.__name__)["ppo/explained_variance"][-1][1]
    assert explained[PPO] < 0.2 and explained[MAPPO] > 0.8


class RestoresItself(Crowd):
    """Its episodes follow a count that comes back only with an open episode, so a replay goes another way."""

    episodes = 0

    def reset(self, seed=None, options=None):
        self.episodes += 1
        return super().reset(self.episodes)

    def state_dict(self):
        names = ("episodes", "lives", "sights", "time", "agents")
        return {name: getattr(self, name) for name in names} if self.episodes and self.agents else {}

    def load_state_dict(self, state):
        vars(self).update(state)


@pytest.mark.parametrize(
    ("make_agent", "make_data"),
    [
        (partial(tiny, MAPPO, recurrent=4), partial(crowd, masks="obs", mixed=True)),
        (partial(tiny, PPO, recurrent=4, recurrent_reward=True), partial(crowd, max_episode_steps=5)),
        (partial(tiny, DAC), partial(crowd, RestoresItself, masks="info")),
    ],
)
def test_a_run_resumes_exactly(make_agent, make_data, tmp_path):
    agent = fit(make_agent(), make_data(), tmp_path / "whole")
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (3,)))
    assert [each.step for each in agent.progress.evaluations] == [40, 80, 120]


def test_workers_change_nothing():
    ours, theirs = (fit(tiny(TRPO), crowd(steps=40, masks="info", subprocesses=each)) for each in (False, True))
    assert_same_weights(ours.state_dict(), theirs.state_dict())
    assert ours.progress.evaluations == theirs.progress.evaluations


@pytest.mark.usefixtures("interpreted")
@pytest.mark.filterwarnings("error:.*(eagerly|plain torch)")
@pytest.mark.parametrize("recurrent", [None, 4])
def test_the_update_compiles_and_acting_runs_in_numpy(recurrent):
    agent = fit(tiny(MAPPO, compile=True, batch_size=20, recurrent=recurrent), crowd(steps=40, masks="obs"))
    assert agent.run.compiled and agent.updater.graphs.failure is None
    agent.policy()({"observation": np.zeros(2), "action_mask": [1, 1, 0]}, agent="A")
    assert [each.traced is not None for each in agent.acting.prepared.values()] == [True]


def test_each_agent_has_its_own_memory():
    data = MultiAgentData(partial(Scripted, JOINING), steps=10)
    policy, remembered = fit(tiny(Counting), data).policy(), []
    for name in "AACA":
        policy(np.zeros(1), agent=name)
        remembered.append(policy.memory.item())
    policy.reset(agent="A")
    for name in "AC":
        policy(np.zeros(1), agent=name)
        remembered.append(policy.memory.item())
    policy.reset()
    policy(np.zeros(1), agent="C")
    assert [*remembered, policy.memory.item()] == [1, 2, 1, 3, 1, 2, 1]
    for named, message in [({}, r"policy\(obs, agent='A'\)"), ({"agent": "Z"}, "no agent 'Z'. The agents are A, C")]:
        with pytest.raises(InputError, match=message):
            policy(np.zeros(1), **named)


def test_a_policy_without_numbers_plays_with_more_agents():
    agent = fit(tiny(MAPPO), MultiAgentData(Scripted, steps=10, agent_ids=False))
    more = MultiAgentData(partial(Scripted, dict.fromkeys("WXYZ", (0, 5, "truncated"))), agent_ids=False)
    assert play_episodes(agent, more, 1)[0].total_reward == 5
    assert agent.policy()(np.zeros(1), agent="Z") in range(3)


def test_the_exported_actor_needs_no_state_and_acts_as_the_policy_does():
    fit(tiny(MAPPO, lr=0.05, recurrent=4), crowd(steps=40, masks="obs", mixed=True), "run")
    agent, sights, mask = load("run"), np.random.default_rng(0).random((5, 2), np.float32), np.array([[1, 0, 1]] * 5)
    inputs, _ = export_policy(agent, "team.onnx")
    assert [port.name for port in inputs] == ["obs.observation", "obs.agent_number", "action_mask", "memory"]
    given = {"obs.observation": sights, "obs.agent_number": np.full(5, 2), "action_mask": mask > 0}
    given["memory"] = np.zeros((5, agent.memory_size), np.float32)
    machine, speed, _ = onnxruntime.InferenceSession("team.onnx").run(None, given)
    action = agent.policy()({"observation": sights, "action_mask": mask}, agent="C")
    assert machine.tolist() == action["machine"].tolist() and 1 not in machine
    np.testing.assert_allclose(speed, action["speed"], atol=1e-5)


class Stopwatch:
    """Earns nothing, but fails if another agent shares it."""

    def reset(self):
        self.steps = 0

    def __call__(self, obs, agent):
        assert obs[0] == self.steps + JOINING[agent][0]
        self.steps += 1
        return 0


def test_each_agent_has_its_own_copy_of_a_rule():
    episodes = play_episodes(Stopwatch, MultiAgentData(partial(Scripted, JOINING)), 2)
    assert [episode.total_reward for episode in episodes] == [3, 3]


def test_rules_get_masks_and_may_not_ignore_them():
    def first_allowed(obs, action_mask):
        assert obs.shape == (2,)
        return {"machine": int(action_mask.argmax()), "speed": MIXED["speed"].low}

    assert len(play_episodes(first_allowed, crowd(masks="info", mixed=True), 3)) == 3
    with pytest.raises(RunError, match=r"the action 0 for [ABC], which its action mask forbids"):
        play_episodes(lambda obs: 0, crowd(masks="info"), 5)


def test_a_rule_is_compared_with_a_run_on_the_runs_env():
    fit(tiny(MAPPO), MultiAgentData("tests.agents.envs:Roles", steps=10), "run")
    returns = compare({"run": "run", "rule": own_place, "random": "random"}, "out", episodes=10).values["return"]
    assert returns["rule"].mean() == 1 and returns["random"].mean() < 0.7
    assert Path("out/compare.html").is_file()


def command(*arguments):
    outcome = run_cli(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


def test_the_commands_count_env_steps_and_keep_each_agents_own():
    data = "--data", "MultiAgentData", "--data.env", "tests.agents.envs:Scripted"
    command("fit", "--model", "MAPPO", "--model.rollout_steps", 6, *data, "--data.steps", 12, "--out", "run")
    assert json.loads(Path("run/summary.json").read_text())["steps"] == 12
    assert "random return: 2.50 (from 2.50 to 2.50) over 10 episodes of 3.0 steps" in command(
        "check", "--seconds=0", *data
    )

    printed = command("test", "--ckpt_path", "run", "--episodes", 1, "--trace", "steps.csv", "--gif", "team.gif")
    assert "episode 1: return 2.50, length 3" in printed and Path("team.gif").is_file()
    trace = pd.read_csv("steps.csv")
    assert trace[["step", "agent", "terminated", "truncated", "info/place"]].values.tolist() == [
        *([1, "A", 0, 0, 0], [1, "B", 0, 0, 1], [2, "A", 1, 0, 0], [2, "B", 0, 0, 1], [3, "B", 0, 1, 1])
    ]
    assert "value" not in trace and "action_probabilities_0" in trace

    command("record", "--ckpt_path", "run", "--episodes", 1, "--out", "log")
    first, second = minari.MinariDataset("log/data")
    assert first.observations["observation"].ravel().tolist() == [0, 1, 2] and first.terminations[-1]
    assert second.observations["agent_number"].tolist() == [1] * 4 and second.truncations[-1]

    command("report", "run", "--policy", "tests.agents.envs:own_place", "--out", "report")
