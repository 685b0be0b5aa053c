"""`test --trace`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_rl import DAC, EnvData, load
from tests.comparing.envs import SHOP
from tests.comparing.test_equal_terms import RULES, succeed
from tests.helpers import fit, run_cli, tiny

BATCH = "--data.env", f"{RULES}:shops", "--data.vectorized", "true", "--data.num_envs", 2


@pytest.mark.parametrize("env", [("--data.env", SHOP), BATCH, (*BATCH, "--data.env_kwargs", "{mode: SameStep}")])
def test_a_trace_has_each_step_of_a_rule(env):
    scenarios = "--data.eval_scenarios", "[{day: 2}, {day: 5}]"
    succeed("test", "--policy", f"{RULES}:two", *env, *scenarios, "--trace", "out/trace.csv")
    assert pd.read_csv("out/trace.csv").fillna(0).to_dict("list") == {
        "episode": [1, 1, 1, 2, 2, 2],
        "step": [1, 2, 3] * 2,
        "obs_0": [2, 2, 2, 5, 5, 5],
        "obs_1": [0, 1, 2] * 2,
        "action_0": [2] * 6,
        "reward": [4, 4, 4, 10, 10, 10],
        "terminated": [0, 0, 1] * 2,
        "truncated": [0] * 6,
        "info/sold": [2] * 6,
        "info/hour": [1, 2, 3] * 2,
        "info/name": ["corner"] * 6,
        "info/rush": [0, 0, 0, 0, 2, 0],
    }


def test_a_trace_has_what_the_agent_thought_and_changes_no_episode():
    fit(tiny(DAC), EnvData(SHOP, 20, eval_episodes=0), "run")
    playing = "test", "--ckpt_path", "run", "--episodes", 3, "--seed", 5
    for env in (BATCH, ()):
        assert succeed(*playing, *env, "--trace", "trace.csv").out.startswith(succeed(*playing, *env).out)
        trace = pd.read_csv("trace.csv")
        assert trace.value.tolist() == [trace[f"option_values_{option}"][row] for row, option in trace.option.items()]
    policy = load("run").policy(seed=5)
    for row in trace[trace.episode == 1].itertuples():
        obs = np.array([row.obs_0, row.obs_1], np.float32)
        assert policy(obs)[0] == pytest.approx(row.action_0)
        assert (row.option, row.value) == pytest.approx(
            [policy.inspect(obs)[name].item() for name in ("option", "value")]
        )


def test_a_trace_replaces_no_other_file():
    Path("log.csv").write_text("price,load\n1,2\n")
    for name, message in [("log.csv", "is not a trace"), ("trace.txt", "ends in .csv")]:
        outcome = run_cli("test", "--random", "--data.env", SHOP, "--trace", name)
        assert outcome.status == 2 and message in outcome.err
    assert Path("log.csv").read_text() == "price,load\n1,2\n"
