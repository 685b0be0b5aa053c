"""A policy that learned from named columns finds them by name."""

from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces

from lightning_rl import BC, TD3, EnvData, OfflineData, load
from lightning_rl.experiments.assess.episodes import read_for
from lightning_rl.runs.checkpoint import SECTION
from lightning_rl.runs.migrations import MIGRATIONS
from lightning_rl.utils.errors import InputError
from tests.helpers import ROOT, assert_same_weights, fit, run_cli, tiny, trainer_for
from tests.toy_envs import Sampled

RANDOM = np.random.default_rng(0)
LOG = pd.DataFrame(
    RANDOM.normal(size=(40, 5)) * [1, 5, 1, 3, 1], columns=["s_heat", "s_flow", "a_in", "a_out", "rewards"]
)
LOG = LOG.assign(s_mode=np.resize(["idle", "busy"], 40), timeouts=0)
NUMBERS, PATTERNS = LOG.drop(columns="s_mode"), {"observations": "s_*", "actions": "a_*"}


def backwards(table):
    return table[table.columns[::-1]]


def data(table, steps=4):
    return OfflineData(table, steps, columns=PATTERNS)


@pytest.mark.parametrize("log", [NUMBERS, LOG], ids=["numbers", "labels"])
def test_a_policy_takes_any_row_or_table_that_has_the_names(log):
    fit(tiny(BC), data(log)).save("agent.ckpt")
    policy, table = load("agent.ckpt").policy(), backwards(log).head(3).assign(note="x")
    expected = policy(log.filter(like="s_").head(3).to_numpy().tolist())
    records, rows, dicts = table.to_records(), list(table.itertuples()), table.to_dict("records")
    tables = table, table.rename(columns=str.upper), table.set_index("s_heat")
    for batch in (*tables, table.to_dict("list"), records, rows, dicts):
        np.testing.assert_array_equal(policy(batch), expected, strict=True)
    for row in (table.iloc[1], records[1], rows[1], dicts[1], {name: str(cell) for name, cell in dicts[1].items()}):
        np.testing.assert_allclose(policy(row), expected[1], atol=1e-6, strict=True)
    np.testing.assert_equal(policy.inspect(table), policy.inspect(log.head(3)))
    np.testing.assert_array_equal(policy(pd.DataFrame(log.filter(like="s_").head(3).to_numpy())), expected)
    with pytest.raises(InputError, match=r"lacks the column 's_flow'.*s_flux"):
        policy(table.rename(columns={"s_flow": "s_flux"}))


def test_an_arrow_table_goes_by_name_too():
    policy, table = fit(tiny(BC), data(NUMBERS)).policy(), NUMBERS[["s_flow", "s_heat"]]
    np.testing.assert_array_equal(policy(pytest.importorskip("pyarrow").table(table)), policy(table))


def test_arrays_go_by_name_too():
    log = {"pose": RANDOM.normal(size=(9, 2)), "age": np.arange(9), "actions": np.linspace(0, 1, 9)}
    log |= {"rewards": np.ones(9), "timeouts": np.zeros(9)}
    policy = fit(tiny(BC), OfflineData(log, 2, columns={"observations": ["age", "pose"]})).policy()
    expected = policy(np.column_stack([log["age"], log["pose"]]))
    np.testing.assert_array_equal(policy(log), expected)
    np.testing.assert_allclose(policy({"pose": log["pose"][3], "age": 3}), expected[3], atol=1e-6, strict=True)


def test_a_table_fills_the_parts_of_an_envs_dict():
    cell, action = spaces.Box(-99, 99, (1,)), spaces.Box(-99, 99, (2,))
    env = partial(Sampled, spaces.Dict(s_flow=cell, s_heat=cell), action)
    policy = fit(tiny(BC), OfflineData(NUMBERS, 2, columns=PATTERNS, env=env, eval_episodes=0)).policy()
    expected = policy({name: NUMBERS[[name]].to_numpy() for name in ("s_heat", "s_flow")})
    np.testing.assert_array_equal(policy(NUMBERS), expected)
    np.testing.assert_allclose(policy(NUMBERS.iloc[0]), expected[0], atol=1e-4, strict=True)


@pytest.mark.parametrize("log", [NUMBERS, LOG], ids=["numbers", "labels"])
def test_another_log_is_read_in_the_learned_order(log):
    agent = fit(tiny(BC), data(log, 100), "run")
    rows = [read_for(agent, data(each)).gather(np.arange(9)) for each in (log, backwards(log).assign(s_more=1))]
    assert_same_weights(*rows)
    last = "run/checkpoints/last.ckpt"
    for go_on in (
        lambda table: fit(tiny(BC).init_from(last), data(table)),
        lambda table: fit(load(last), data(table)),
        lambda table: fit(tiny(BC), data(table, 104), ckpt_path=last),
    ):
        same, other = go_on(log), go_on(backwards(log))
        np.testing.assert_array_equal(same.policy()(log), other.policy()(log))
    with pytest.raises(InputError, match=r"are the columns \['s_heat', 's_flow'.*s_flux"):
        read_for(agent, data(log.rename(columns={"s_flow": "s_flux"})))


def test_a_log_with_other_names_goes_by_order_only_if_they_are_listed():
    agent, log = fit(tiny(BC), data(NUMBERS)), backwards(NUMBERS).rename(columns={"s_heat": "s_t", "s_flow": "s_q"})
    with pytest.raises(InputError, match="list those in the policy's order"):
        read_for(agent, data(log))
    listed = OfflineData(log, columns=PATTERNS | {"observations": ["s_t", "s_q"]})
    assert_same_weights(*(read_for(agent, each).gather(np.arange(9)) for each in (listed, data(NUMBERS))))


class Plant(gym.Env):
    """Its keys are sorted otherwise than the log's columns."""

    observation_space = spaces.Dict(note=spaces.Text(3), s_flow=spaces.Discrete(9), s_heat=spaces.Box(-9, 9, (1,)))
    action_space = spaces.Box(-99, 99, (2,))

    def reset(self, *, seed=None, options=None):
        return {"note": "on", "s_flow": 5, "s_heat": np.float32([-1])}, {}

    def step(self, action):
        return self.reset()[0], float(action[0]), True, False, {}


def test_an_envs_dict_is_read_by_the_names_of_a_logs_columns():
    def earned(agent):
        return trainer_for().test(agent, EnvData(Plant, eval_episodes=1), verbose=False)[0]["test/return"]

    cloned = fit(tiny(BC), OfflineData(NUMBERS, 2, columns=PATTERNS, action_range=(-99, 99)))
    cloned.save("agent.ckpt")
    assert earned(cloned) == earned(load("agent.ckpt")) == pytest.approx(cloned.policy()([-1, 5])[0])
    fit(tiny(TD3).init_from("agent.ckpt"), EnvData(Plant, 20, eval_episodes=0), "run")
    tuned = fit(tiny(TD3), EnvData(Plant, 30, eval_episodes=0), "run", ckpt_path="run/checkpoints/last.ckpt")
    assert earned(tuned) == pytest.approx(tuned.policy()(Plant().reset()[0])[0])


def test_fine_tuning_mixes_a_log_in_by_name():
    fit(tiny(BC), data(NUMBERS)).save("agent.ckpt")
    env = partial(Sampled, spaces.Box(-99, 99, (2,)), spaces.Box(-99, 99, (2,)))
    same, other = (
        fit(tiny(TD3).init_from("agent.ckpt"), EnvData(env, 30, dataset=log, columns=PATTERNS, eval_episodes=0))
        for log in (NUMBERS, backwards(NUMBERS))
    )
    assert_same_weights(same.state_dict(), other.state_dict())
    np.testing.assert_array_equal(same.policy()(backwards(NUMBERS)), same.policy()(NUMBERS))


def test_a_stored_run_has_the_names_that_its_settings_list():
    checkpoint = torch.load(ROOT / "tests/released/format_2/BC/checkpoints/best.ckpt")
    checkpoint[SECTION]["data"]["settings"]["columns"] = {"observations": ["heat", "flow", "load"], "actions": ["a*"]}
    MIGRATIONS[2](checkpoint)
    assert checkpoint[SECTION]["input_form"]["columns"] == {"observations": ["heat", "flow", "load"]}


class Valve(gym.Env):
    """Pays the number of the action."""

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), action, True, False, {}


def test_labels_are_played_as_the_envs_actions():
    def cloned(actions, **options):
        log = pd.DataFrame({"observations": 0.0, "actions": actions * 3, "rewards": 1, "terminals": 1})
        return fit(tiny(BC, lr=0.05), OfflineData(log, 30, **options))

    agent = cloned(["shut"] * 5 + ["open"])
    agent.save("agent.ckpt")
    command = "test", "--ckpt_path", "agent.ckpt", "--data.env", f"{__name__}:Valve"
    refusal = run_cli(*command)
    assert (refusal.status, "--data.action_choices" in refusal.err) == (2, True)
    assert "3.0" in run_cli(*command, "--data.action_choices", "[open, half, shut]").out
    listed = cloned(["shut"] * 5 + ["open"], action_choices=["shut", "half", "open"])
    for each, earned in ((listed, 1), (cloned([3] * 5 + [1], action_choices=True), 3)):
        assert trainer_for().test(each, EnvData(Valve), verbose=False)[0]["test/return"] == earned
    assert listed.policy()([0.0]) == "shut"
