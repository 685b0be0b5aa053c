"""Tiny runs, and things that befall them."""

import csv
import io
import shutil
import tempfile

from lightning import Callback

from lightning_rl import PPO, EnvData
from lightning_rl.utils.paths import as_path
from tests.helpers import assert_same_weights, fit, tiny

COMMAND = [
    *("fit", "--model", "PPO", "--model.hidden", "[8, 8]", "--model.batch_size", 8, "--model.rollout_steps", 10),
    *("--model.passes", 1, "--data.env", "Pendulum-v1", "--data.max_episode_steps", 5, "--data.steps", 60),
    *("--data.eval_every", 20, "--data.eval_episodes", 1, "--trainer.accelerator", "cpu"),
    *("--trainer.enable_progress_bar", "false"),
]
_unbroken = {}


def agent(**settings):
    return tiny(PPO, passes=1, compile=False, **settings)


def data(steps=60, **options):
    """Cycles of 10 steps, and an evaluation after every second."""
    return EnvData(
        "Pendulum-v1", steps=steps, **{"max_episode_steps": 5, "eval_every": 20, "eval_episodes": 1} | options
    )


def assert_unbroken(trained):
    if not _unbroken:
        with tempfile.TemporaryDirectory() as elsewhere:  # the calling test may look at what its own folder holds
            _unbroken.update(fit(agent(), data(), default_root_dir=elsewhere).state_dict())
    assert_same_weights(trained.state_dict(), _unbroken)


def rows_in(path):
    return list(csv.DictReader(io.StringIO(as_path(path).read_text())))


def steps_of(path, column):
    return [int(row["step"]) for row in rows_in(path) if row.get(column)]


class At(Callback):
    """Does something after the cycle that reaches a step, and notes where training started."""

    def __init__(self, step=None, action=None):
        self.step, self.action = step, action

    def on_train_start(self, trainer, pl_module):
        self.first = pl_module.progress.steps

    def on_train_batch_end(self, trainer, pl_module, *_):
        if pl_module.progress.steps == self.step:
            self.action()


def copied_at(step, folder, copy):
    """The copy is what `kill -9` at that step would leave."""
    return At(step, lambda: shutil.copytree(folder, copy))
