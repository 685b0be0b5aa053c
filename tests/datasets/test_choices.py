import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from lightning_rl import BC, InputError, OfflineData, load
from lightning_rl.data.datasets import read_dataset
from lightning_rl.data.datasets.blocks import BLOCK_ROWS
from lightning_rl.spaces.kinds import Choices
from tests.datasets.logs import small_log
from tests.datasets.test_arrays import write_hdf5
from tests.helpers import fit, run_cli, tiny

FIT = ["fit", "--model", "BC", "--model.hidden", "[16]", "--model.lr", 0.02, "--model.batch_size", 32]
FIT += ["--data.dataset", "log.csv", "--data.steps", 100, "--trainer.accelerator", "cpu", "--out", "run"]


def write_log(choices, rows=60):
    """The action in state i is the i-th choice."""
    states = np.arange(rows) % len(choices)
    actions = [choices[state] for state in states]
    table = pd.DataFrame({"observations": states, "actions": actions, "rewards": 1, "terminals": 1, "timeouts": 0})
    table.to_csv("log.csv", index=False)
    return table


def logged(dataset):
    labels = getattr(dataset.action_space, "labels", None)
    return [labels[action] if labels else action for action in dataset.actions.tolist()]


@pytest.mark.parametrize(
    ("choices", "options"),
    [
        (["low", "high", "très haut"], []),
        (["off", "on", "no"], ["--data.action_choices", "[off, on, no]"]),
        ([10, 50, -20], ["--data.action_choices", "true"]),
        ([0.1, 0.5, 2], ["--data.action_choices", "[0.1, 0.5, 2, 7]"]),
        ([1, 2, 3], ["--data.action_choices", "true"]),
    ],
)
def test_the_policy_returns_the_choices_after_load_resume_and_export(choices, options):
    write_log(choices)
    for command in ([*FIT, *options], ["fit", "--resume", "run", "--data.steps", 200]):
        outcome = run_cli(*command)
        assert outcome.status == 0 and "whole numbers" not in outcome.err, outcome.err
        policy = load("run").policy()
        assert [policy([state]) for state in range(3)] == policy([[0], [1], [2]]).tolist() == choices
        assert type(policy([0])) is type(choices[0])
    printed = run_cli("export", "--ckpt_path", "run", "--out", "policy.pt2").out
    exported = torch.export.load("policy.pt2").module()(torch.arange(3.0)[:, None]).tolist()
    if isinstance(choices[0], str):
        assert all(f"{number} = {label!r}" in printed for number, label in zip(exported, choices, strict=True))
    else:
        assert exported == choices


def test_onnx_returns_numeric_choices_themselves():
    runtime = pytest.importorskip("onnxruntime")
    write_log([10, 50, -20])
    run_cli(*FIT, "--data.action_choices", "true")
    assert "action: int64" in run_cli("export", "--ckpt_path", "run", "--out", "policy.onnx").out
    [actions] = runtime.InferenceSession("policy.onnx").run(None, {"obs": np.float32([[0], [1], [2]])})
    assert actions.tolist() == [10, 50, -20]


def test_a_run_does_not_resume_on_other_labels():
    write_log(["a", "b"])
    run_cli(*FIT)
    write_log(["a", "c"])
    assert "not the one that this run learned from" in run_cli("fit", "--resume", "run", "--data.steps", 200).err


def test_a_few_whole_numbers_need_a_setting():
    write_log([1, 5])
    outcome = run_cli(*FIT)
    assert outcome.status == 2
    assert re.search("whole numbers 1, 5.*action_choices to true.*action_choices to false", outcome.err)
    for options in ({"action_choices": False}, {"action_range": (1, 5)}, {"strict_reading": False}):
        assert OfflineData("log.csv", **options).spaces()[1] == Box(1, 5, (1,))


def test_a_policy_for_amounts_settles_what_whole_numbers_are():
    write_log([1, 5])
    agent = fit(tiny(BC), OfflineData("log.csv", 1, action_choices=False))
    assert fit(agent, OfflineData("log.csv", 1)).actions.space == Box(1, 5, (1,))


@pytest.mark.parametrize("actions", [np.arange(60) % 2 / 2, np.arange(60) % 25, np.arange(8) * 10, np.full(8, 3)])
def test_fractions_and_many_whole_numbers_are_amounts(actions):
    log = {"observations": actions, "actions": actions, "rewards": actions, "timeouts": 0 * actions}
    assert isinstance(OfflineData(log).spaces()[1], Box)


@pytest.mark.parametrize("choices", [["no", "yes"], [False, True]])
def test_yes_and_no_are_choices_unless_a_range_says_otherwise(choices):
    table = write_log(choices)
    for source in ("log.csv", table):
        assert logged(OfflineData(source).transitions) == table["actions"].tolist()
        assert OfflineData(source, action_range=(0, 2)).transitions.actions[:2].tolist() == [[0], [1]]


def test_one_whole_column_among_several_is_named():
    with pytest.raises(InputError, match=r"column 1 .*join"):
        OfflineData(small_log(actions=np.arange(8)[:, None] % 2 * [0.1, 1, 0])).spaces()


@pytest.mark.parametrize("source", ["log.csv", "log.npz", "log.hdf5", "frame"])
@pytest.mark.parametrize(
    ("choices", "declared"),
    [
        (["low", "high"], None),
        (["yes", "no", "none"], None),
        (["off", "1", "02"], ["off", "1", "02"]),
        ([100_000_001, 100_000_003], True),
        ([0.1, 0.25], True),
    ],
)
def test_every_source_keeps_the_choices(source, choices, declared):
    table = write_log(choices)
    arrays = {name: np.array(column.tolist()) for name, column in table.items()}
    np.savez("log.npz", **arrays)
    if source == "log.hdf5":
        write_hdf5(source, arrays | {"actions": table["actions"].tolist()})
    dataset = read_dataset(table if source == "frame" else source, action_choices=declared)
    assert logged(dataset) == table["actions"].tolist()


def test_labels_carry_across_blocks():
    write_log([" b", "c "], BLOCK_ROWS + 2)
    Path("log.csv").write_text(Path("log.csv").read_text() + "0,a,1,1,0\n")
    assert logged(read_dataset("log.csv"))[-3:] == ["b", "c", "a"]


@pytest.mark.parametrize("labels", [["Low", "low"], ["low", "low."], ["low", "ｌｏｗ"]])
def test_labels_that_look_alike_are_refused_unless_listed(labels):
    write_log(labels)
    with pytest.raises(InputError, match="list both in action_choices"):
        read_dataset("log.csv")
    assert read_dataset("log.csv", action_choices=labels).action_space == Choices(labels)


@pytest.mark.parametrize(
    ("choices", "options", "message"),
    [
        (["low", ""], {}, "row 3: .* an empty cell"),
        (["low", "NaN"], {}, "row 3: .*action_choices, found 'NaN'"),
        ([1.5, "broken"], {}, "row 3: expected a finite number.*'broken'"),
        (["5%", "10%"], {}, "row 2: expected a finite number"),
        (["1,5", "2,5"], {}, "decimal"),
        ([f"note {number}" for number in range(60)], {}, "60 different values"),
        (["low", "high"], {"action_choices": ["low"]}, r"row 3: expected one of the action_choices \['low'\]"),
        (["low", "high"], {"action_choices": False}, "row 2: expected a finite number"),
        (["low", "high"], {"action_range": (0, 1)}, "take no action range"),
        ([0, 1], {"action_choices": [0, 1, 1.0]}, "each choice once"),
        ([0, 1], {"action_choices": []}, "action_choices cannot be"),
        ([0, 1], {"action_choices": 1}, "action_choices cannot be"),
        ([0, 1], {"action_choices": True, "action_range": (0, 1)}, "not both"),
        ([0, 1], {"action_choices": True, "columns": {"actions": ["actions", "rewards"]}}, "one column"),
        ([0, 1], {"action_choices": True, "env": "Pendulum-v1"}, "the env's actions are Box"),
        ([0, 1], {"action_choices": [0, 1, 2], "env": "CartPole-v1"}, "do not match"),
        (["left", "right"], {"env": "CartPole-v1"}, "in the order of the env's actions"),
    ],
)
def test_refusals(choices, options, message):
    write_log(choices)
    with pytest.raises(InputError, match=message):
        OfflineData("log.csv", **options).split(0.99)


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_missing_label_in_a_frame_names_its_row(missing):
    with pytest.raises(InputError, match=r"actions, row 1 \(counting from 0\): expected a label"):
        read_dataset(write_log(["low", missing]))


def test_with_an_env_the_listed_labels_are_its_actions_in_order():
    log = small_log(observations=np.eye(8, 4), actions=["push left", "a push right"] * 4)
    data = OfflineData(log, 100, env="CartPole-v1", action_choices=["push left", "a push right"], eval_episodes=1)
    agent = fit(tiny(BC), data)
    assert data.transitions.actions.tolist() == [0, 1, 0, 1, 0, 0]
    assert agent.actions.space == Discrete(2) and agent.progress.evaluations
