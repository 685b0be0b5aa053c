"""MAPPO's global state does not grow with a large team that has no `state()`."""

from functools import partial

import pytest

from lightning_rl import MAPPO, MultiAgentData, load
from lightning_rl.data import multi_agent_data
from tests.agents.envs import Scripted, Stateless
from tests.agents.test_slots import one_round
from tests.helpers import assert_same_run, fit, run_cli, tiny


def team(agents, kind=Stateless):
    return kind({str(number): (0, 3, "truncated") for number in range(agents)})


@pytest.mark.parametrize(
    ("env", "choice", "size"),
    [
        (partial(team, 16), "auto", 16),
        (partial(team, 17), "auto", 4),
        (partial(team, 200), "auto", 4),
        (partial(team, 17), "observations", 17),
        (partial(team, 17, Scripted), "auto", 1),
    ],
)
def test_the_size_of_the_state(env, choice, size):
    assert MultiAgentData(env, global_state=choice).spaces()[0].state_size == size


def test_a_summary_is_of_the_agents_that_are_present():
    class Apart(Scripted):
        def observe(self, name):
            return super().observe(name) + 10 * (name == "B")

    _, rows, _ = one_round(MAPPO, Apart, 3, global_state="summary")
    assert rows.privileged[rows.env == 1].tolist() == [[5, 0, 10, 1], [6, 1, 11, 1], [12, 12, 12, 0.5]]


def test_a_large_team_that_was_trained_on_joined_observations_resumes_so(monkeypatch):
    data = partial(MultiAgentData, f"{__name__}:team", env_kwargs={"agents": 17}, eval_episodes=0)
    agent = partial(tiny, MAPPO, rollout_steps=3, batch_size=51, passes=1)
    with monkeypatch.context() as released:
        released.setattr(multi_agent_data, "MOST_JOINED", 99)
        fit(agent(), data(steps=9), "whole")
        fit(agent(), data(steps=3), "run")
    fit(agent(), data(steps=6), "run", ckpt_path="run/checkpoints/last.ckpt")
    assert run_cli("fit", "--resume", "run", "--data.steps", 9).status == 0
    assert_same_run("whole", "run")
    assert load("run/checkpoints/last.ckpt").preprocessor.layout.privileged == 17
