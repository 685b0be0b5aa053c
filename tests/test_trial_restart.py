"""A trial that is killed before its first save starts again."""

import shutil

from lightning_rl.cli.experiment import checked_method
from lightning_rl.experiments.trials.trial import PlannedTrial
from tests.helpers import run_cli


def test_it_keeps_its_seed_though_its_config_names_another(tmp_path):
    method = checked_method(["--config=ppo/cartpole", "--data.steps=64", "--data.eval_episodes=1"], build=False)
    trial = PlannedTrial("seed_1", method, 1, tmp_path / "seed_1")
    assert run_cli(*trial.prepare()).status == 0
    episodes = trial.paths.episodes.read_text()
    shutil.rmtree(trial.paths.checkpoints)
    trial.paths.summary.unlink()
    assert run_cli(*trial.prepare()).status == 0
    assert (trial.summary["seed"], trial.paths.episodes.read_text()) == (1, episodes)
