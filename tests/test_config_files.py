"""YAML is read as it was typed, or refused in one line, in configs, in search spaces and on the command line."""

import datetime
import sys
import warnings
from pathlib import Path

import pytest

from lightning_rl.cli.fit import Fit
from lightning_rl.experiments.tuning.search_space import read_space
from lightning_rl.utils.config_files import dump_yaml, parse_yaml
from tests.test_cli import CONFIG, CPU, POLE, assert_refused

LOG = ["--model", "BC", "--data", "OfflineData"]


def parsed(*arguments, config=CONFIG):
    Path("mine.yaml").write_text(config)
    return Fit(["--config", "mine.yaml", *CPU, *map(str, arguments)])


@pytest.mark.parametrize(
    ("text", "value", "warning"),
    [
        ("0100", 100, "decimal number 100"),
        ("-0_100", -100, "decimal number -100"),
        ("[1,000]", [1, 0], "000 is read as the decimal number 0"),
        ("08", "08", "leading zero"),
        ("NO", False, "In data.env_kwargs.x, NO is read as false"),
        ("on", True, "on is read as true"),
        ("None", "None", "Write null"),
        ("-inf", "-inf", "Write -.inf"),
        ("0", 0, None),
        ("0x10", 16, None),
        ("0o17", "0o17", None),
        ("1:30", "1:30", None),
        ("1:30.5", "1:30.5", None),
        ("-.5", -0.5, None),
        ("['0100', 'no', 'None', '08', false]", ["0100", "no", "None", "08", False], None),
        ("{on: 1, off: 2, 3: 4}", {"on": 1, "off": 2, 3: 4}, None),
        ("2024-01-15", datetime.date(2024, 1, 15), None),
    ],
)
@pytest.mark.parametrize("in_file", [True, False])
def test_a_value_is_what_was_typed_or_the_doubt_is_named(text, value, warning, in_file):
    with warnings.catch_warnings(record=True, action="always") as caught:
        if in_file:
            command = parsed(config=f"{CONFIG}  env_kwargs:\n    x: {text}\n")
        else:
            command = parsed("--data.env_kwargs", f"{{x: {text}}}")
        assert command.datamodule.env_kwargs == {"x": value}
        assert parse_yaml(dump_yaml({"env_kwargs": {"x": value}})) == {"env_kwargs": {"x": value}}
    said = [str(each.message) for each in caught if "is read as" in str(each.message)]
    assert [warning in message for message in said] == ([True] if warning else [])


@pytest.mark.filterwarnings("ignore:.*decimal number")
def test_leading_zeros_are_decimal_everywhere():
    command = parsed("--model.hidden", "[064, 096]", "--window=+010", config=CONFIG.replace("40", "0100"))
    assert (command.datamodule.steps, command.model.hidden, command.config.window) == (100, (64, 96), 10)
    command = parsed("--data.steps", "0100", config=CONFIG + "trainer: {max_steps: 0100}")
    assert command.datamodule.steps == command.trainer.max_steps == 100
    Path("space.yaml").write_text("model.passes: {integer: [01, 010]}\nmodel.batch_size: {choice: [064, 1:30]}")
    assert [each.values for each in read_space(Path("space.yaml"))] == [[1, 10], [64, "1:30"]]


@pytest.mark.parametrize("option", ["data.steps", "trainer.max_steps", "window", "stop_reward", "seed_everything"])
@pytest.mark.parametrize("text", ["1:30", "2024-13-45"])
def test_times_and_dates_are_not_numbers(option, text):
    assert_refused([*POLE, f"--{option}", text], text)


def test_a_time_in_a_config_is_a_time():
    assert parsed(config=CONFIG + "trainer: {max_time: 1:00:00:00}").config.trainer.max_time == "1:00:00:00"
    assert_refused([*POLE, "--config", "{trainer: {max_steps: 1:30}}"], "1:30")


def test_switches_still_take_yes_and_no():
    command = parsed("--model.normalize_obs", "no", "--checkpoint_buffer", "off", config=CONFIG + "video: yes")
    assert (command.model.normalize_obs, command.config.checkpoint_buffer, command.config.video) == (False, False, True)


def test_names_are_text():
    text, names = "{observations: [NO, on, 010, 1.10, 2024-13-45]}", ["NO", "on", "010", "1.10", "2024-13-45"]
    assert Fit([*LOG, *CPU, f"--data.columns={text}"]).datamodule.columns == {"observations": names}
    config = f"data: {{class_path: OfflineData, init_args: {{columns: {text}, action_choices: yes}}}}"
    data = parsed("--model", "BC", config=config).datamodule
    assert (data.columns, data.action_choices) == ({"observations": names}, True)


@pytest.mark.parametrize("name", ["3e-4", "runs/lr=3e-4", "0100", "2024-01-15", "2024-13-45", "[old] run", "no"])
def test_a_folder_keeps_its_name(name):
    assert parsed("--out", name).out == parsed(f"--out={name}").out == Path(name)


def test_text_that_looks_like_yaml_still_reaches_a_text_option():
    command = parsed("--trainer.callbacks+=ModelCheckpoint", "--trainer.callbacks.filename", "{epoch}-{step}")
    assert "{epoch}-{step}" in [getattr(each, "filename", None) for each in command.trainer.callbacks]


@pytest.mark.parametrize(
    "config",
    [
        CONFIG + "trainer:\n  # max_steps: 3\n",
        CONFIG + "trainer:\n  callbacks:\n  logger:\n",
        CONFIG + "  wrappers:\n  env_kwargs:\n  log_info:\n",
        "model:\n  class_path: PPO\n  init_args:\ndata:\n",
        "model:\ndata:\n  class_path: EnvData\n  init_args:\n",
        "trainer:\n  callbacks:\n  - class_path: LearningRateMonitor\n    init_args:\n",
    ],
)
def test_an_empty_section_changes_nothing(config):
    assert parsed("--model", "PPO", config=config).datamodule.wrappers == ()


CHAIN = "[&n0 1, " + ", ".join(f"&n{n + 1} {'[' * 20}*n{n}{']' * 20}" for n in range(20)) + "]"
BROKEN = {
    "date": ("[2024-13-45]", "2024-13-45 is not a valid date"),
    "recursion": ("&a [*a]", "alias .a stands inside"),
    "merged recursion": ("&a {<<: *a}", "alias .a stands inside"),
    "nesting": ("[" * 400 + "]" * 400, "nested more than"),
    "nesting by aliases": (CHAIN, "nested more than"),
    "digits": (f"[{'9' * 5000}]", "not a valid int"),
    "tag": ("[!!bool maybe]", "not a valid bool"),
    "escape": ('["\\UFFFFFFFF"]', ""),
    "key": ("{[1]: 2}", "a key must be a name"),
    "unclosed": ("[1, 2", "line"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_yaml_gets_one_line_from_every_command(name):
    text, reason = BROKEN[name]
    Path("run").mkdir()
    Path("run/config.yaml").write_text(f"{CONFIG}  env_kwargs: {text}\n")
    Path("run/episodes.csv").touch()
    for command in (
        ["fit", "--config", "run/config.yaml"],
        ["fit", "--resume", "run"],
        ["fit", "--model", "run/config.yaml"],
        ["test", "--random", "-c", "run/config.yaml"],
        ["trials", "--config", "run/config.yaml", "--out", "out"],
        ["tune", "--space", "run/config.yaml", "--out", "out"],
    ):
        assert_refused(command, f"Cannot read run/config.yaml: .*{reason}")
    for option in ("--model.hidden", "--data.env_kwargs", "--trainer.max_steps", "--trainer.callbacks", "--trainer"):
        assert_refused([*POLE, option, text], f"Cannot read the value of {option}: .*{reason}")
    assert_refused([*POLE, "--config", f"{{data: {text}}}"], f"Cannot read the value of --config: .*{reason}")


@pytest.mark.parametrize(
    "text",
    [
        "1: 2",
        "null: 2",
        "2024-01-15: 2",
        "trainer: 3",
        "trainer: [1]",
        "trainer: {1: 2}",
        "trainer: {callbacks: [null]}",
        "trainer: {callbacks: [{class_path: null}]}",
        "trainer: {max_time: 1:30}",
        "model: []",
        "model: {class_path: null}",
        "model: {class_path: PPO, init_args: 3}",
        "model: {class_path: PPO, init_args: {1: 2}}",
        "data: 3",
        "data: {1: 2}",
        "data: {steps: null}",
        "seed_everything: null",
        "window: null",
        "config: mine.yaml",
    ],
)
def test_a_config_of_the_wrong_shape_gets_one_line(text):
    Path("mine.yaml").write_text(text)
    assert_refused([*POLE, "--config", "mine.yaml"], "")


@pytest.mark.parametrize("option", ["--trainer", "--model", "--data", "--seed_everything"])
@pytest.mark.parametrize("value", ["null", "", "3", "[]"])
def test_a_section_of_the_wrong_shape_on_the_command_line_gets_one_line(option, value):
    assert_refused(["fit", "--model", "PPO", *CPU, option, value], "")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import json\nimport not_installed\n", r"No module named 'not_installed' \(mine.py, line 2\)"),
        ("from json import nothing\n", r"ImportError: cannot import name 'nothing'.* \(mine.py, line 1\)"),
        ("import json\njson.loads('')\n", r"JSONDecodeError.* \(mine.py, line 2\)"),
        ("\ndef broken(:\n", r"SyntaxError.* \(mine.py, line 2\)"),
    ],
)
@pytest.mark.parametrize("name", ["mine.Mine", "own_package.mine.Mine", "own_package.mine:Mine"])
def test_the_error_in_a_named_class_is_shown_with_its_file_and_line(source, message, name, tmp_path, monkeypatch):
    Path("own_package").mkdir()
    for path in ("mine.py", "own_package/mine.py"):
        Path(path).write_text(source)
    Path("part.yaml").write_text(f"class_path: {name}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_package", raising=False)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a refusal must leave the folder as it was
    for arguments in (
        ["--config", f"{{model: {{class_path: '{name}'}}}}"],
        ["--config", f"{{data: '{name}'}}"],
        ["--config", f"{{trainer: {{callbacks: [{{class_path: '{name}'}}]}}}}"],
        ["--config", f"{{trainer.logger: {{class_path: '{name}'}}}}"],
        ["--model", "part.yaml"],
        [f"--model={name}"],
        ["--data.class_path", name],
        [f"--trainer.callbacks+={name}"],
        ["--trainer.logger", f"[{{class_path: '{name}'}}]"],
    ):
        assert_refused([*POLE, *arguments], f"Cannot import the .*{name}: .*{message}")
