"""A user's names stay text, in a spreadsheet and in the commands that are printed."""

import csv
import shlex
from pathlib import Path

import gymnasium
import pytest
from lightning.pytorch.loggers import CSVLogger

from lightning_rl import EnvData
from lightning_rl.experiments.report.output import csv_text
from tests.helpers import fit, run_cli
from tests.lightning_tools.runs import COMMAND, agent, data, steps_of

KEYS = ["a;=1+1", "b\t@c", 'd; "-1', "e\n+1"]


class Telling(gymnasium.Wrapper):
    def step(self, action):
        *outcome, _ = self.env.step(action)
        return *outcome, dict.fromkeys(KEYS, 1.0)


def formulas(text):
    cells = (cell for mark in ",;\t" for row in csv.reader(text.splitlines(), delimiter=mark) for cell in row)
    return [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_no_separator_makes_a_formula_of_a_name():
    assert formulas(csv_text([["first", *KEYS], ["=x", *KEYS]])) == []
    for steps, checkpoint in ((10, None), (20, "last")):
        env = lambda: Telling(gymnasium.make("Pendulum-v1", max_episode_steps=5))  # noqa: E731
        source = EnvData(env, steps=steps, log_info=KEYS, eval_episodes=1)
        fit(agent(), source, "run", logger=CSVLogger("run", "", ""), ckpt_path=checkpoint)
    for table in Path("run").glob("*.csv"):
        assert formulas(table.read_text().partition("\n")[0]) == []
    assert steps_of("run/episodes_info.csv", "info/a;'=1+1") == [5, 10, 15, 20]
    assert steps_of("run/metrics.csv", "train/a;'=1+1") == [10, 20]


@pytest.mark.posix
@pytest.mark.parametrize("name", ["-dash", "null", "#a"])
def test_the_commands_that_fit_prints_work(name):
    lines = run_cli(*COMMAND, "--out", f"./{name}", "--data.steps", 20, "--trainer.max_steps", 1).err.splitlines()
    commands = [shlex.split(line.partition("lightning-rl ")[2]) for line in lines if "lightning-rl " in line]
    assert [run_cli(*command).status for command in commands] == [0, 0]
    assert Path(name, "config.yaml").is_file() and steps_of(Path(name, "episodes.csv"), "return")[-1] == 20


@pytest.mark.parametrize(
    ("logger", "folders"),
    [
        ("false", []),
        ("{class_path: TensorBoardLogger, init_args: {save_dir: board, name: '', version: ''}}", ["board"]),
    ],
)
def test_tensorboard_is_suggested_only_where_it_has_curves(logger, folders):
    err = run_cli(*COMMAND, "--out", "run", "--data.steps", 10, "--trainer.logger", logger).err
    assert [line.split()[-1] for line in err.splitlines() if "tensorboard --logdir" in line] == folders


def test_no_command_is_suggested_that_could_not_rebuild_the_run(capsys):
    fit(agent(), EnvData(lambda: gymnasium.make("Pendulum-v1"), steps=20, eval_episodes=0), "run", max_steps=1)
    fit(agent(), data(20), max_steps=1)  # which saves no checkpoint
    said = capsys.readouterr().err
    assert "Go on: trainer.fit(agent, data, ckpt_path=" in said and "lightning-rl " not in said
