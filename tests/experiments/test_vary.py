import csv
import re
from pathlib import Path

import pytest

from lightning_rl.cli.trials import _methods, _shielded, combinations
from lightning_rl.utils.config_files import read_yaml
from tests.experiments.helpers import summary
from tests.experiments.test_trials import files_in, trials
from tests.helpers import assert_same_run, run_cli


def test_each_combination_is_a_method_and_more_values_can_follow(alone):
    outcome = trials("--vary", "model", "PPO", "DAC", "--vary", "model.hidden", "[8]", seeds=[1])
    assert outcome.status == 0, outcome.err
    assert_same_run("out/model=PPO,model.hidden=8/seed_1", alone)
    before = files_in("out/model=PPO,model.hidden=8")
    outcome = trials("--vary", "--model.hidden", "[4, 4]", "[ 8 ]", "--vary", "model", "PPO", seeds=[1])
    assert outcome.status == 0, outcome.err
    assert files_in("out/model=PPO,model.hidden=8") == before
    assert read_yaml(Path("out/model=PPO,model.hidden=4+4/seed_1/config.yaml"))["model"]["init_args"]["hidden"] == [
        4,
        4,
    ]
    assert len(summary("out")["trials"]) == 3
    assert run_cli("report", "out", "--metric", "train/length").status == 0
    rows = csv.DictReader(Path("report/scores.csv").read_text().splitlines())
    assert {row["method"] for row in rows} == {"DAC", "PPO (hidden=[8])", "PPO (hidden=[4, 4])"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.clp 0.1 0.2", "Did you mean model.clip?"),
        ("model.gamma 0.9 -1e-3", "With model.gamma -1e-3: gamma cannot be"),
        ("data.env CartPole-v1 CartPol-v1", "Did you mean CartPole-v1?"),
        ("model PPO TRPO --vary model.clip 0.1", "With model TRPO and model.clip 0.1"),
        ("model.clip 0.1 1e-1", "the same as with model.clip 0.1"),
        ("model.clip 0.1 0.1", "0.1 twice"),
        ("model.clip", "an option and then its values"),
        ("model.clip=0.1 0.2", "an option and then its values"),
        ("model.clip 0.1 --vary model.init_args.clip 0.2", "varied twice"),
        ("model.clip 0.1 0.2 --model.clip 0.3", "both varied and fixed"),
        ("seed_everything 1 2", "give --seeds"),
    ],
)
def test_a_mistake_in_any_combination_is_refused_before_one_trains(arguments, message):
    outcome = trials("--vary", *arguments.split())
    assert outcome.status == 2
    assert message in outcome.err
    assert not Path("out").exists()


def test_one_argument_of_the_env_varies_and_the_others_stay():
    methods = _methods(["dac/fourrooms"], combinations([["data.env_kwargs.cell_pixels", "2", "3"]], []), [])
    assert [method.config["data"]["init_args"]["env_kwargs"] for method in methods.values()] == [
        {"move_after": None, "cell_pixels": pixels} for pixels in (2, 3)
    ]


def test_folder_names_suit_every_system_and_differ():
    values = [
        "../..",
        "a/b",
        "a\\b",
        "A/b",
        'x:*?"<>|',
        "end.",
        "",
        "夏",
        "冬",
        "x" * 300,
        "x" * 301,
        "{a: [1, 2]}",
        "[oops",
    ]
    names = combinations([["data.dataset", *values]], [])
    assert len({name.lower() for name in names}) == len(values)
    assert all(re.fullmatch(r"data\.dataset=[\w=,.+-]{0,90}(?<!\.)", name, re.ASCII) for name in names)
    assert list(combinations([["model.lr", "1e-3"], ["data.steps", "1e4"]], [])) == ["data.steps=10000,model.lr=0.001"]


def test_only_the_words_of_a_variation_are_shielded():
    words = ["--stop_reward", "-1", "--vary", "--stop_reward", "-1e3", "-.5", "-c", "small.yaml"]
    assert [word.strip() for word in _shielded(words) if word[0] == " "] == ["--stop_reward", "-1e3", "-.5"]
