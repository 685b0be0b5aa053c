"""EarlyStopping and ModelCheckpoint can monitor any curve."""

from datetime import timedelta

import pytest
from lightning import Callback
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from lightning_rl import TD3, RunError, load
from lightning_rl.callbacks import Curves
from tests.helpers import curves, fit, tiny
from tests.lightning_tools.runs import agent, data

NEVER_IMPROVES = {"patience": 1, "min_delta": 1e9}


@pytest.mark.parametrize(
    ("name", "options", "stop"),
    [
        ("loss/actor", {}, 80),  # the first update is at step 50
        ("loss/critic", {"limit_val_batches": 0}, 80),
        ("train/return", {"limit_val_batches": 0}, 60),  # the first episode ends at step 35
        ("train/length", {"val_check_interval": 0.5}, 50),
        ("schedule/lr", {}, 40),
        ("time/steps_per_second", {}, 40),
    ],
)
def test_early_stopping_waits_for_the_first_point(name, options, stop):
    learner = tiny(TD3, warmup_steps=50, lr={"start": 0.01, "end": 0})
    callbacks = [EarlyStopping(name, **NEVER_IMPROVES)]
    fit(learner, data(1000, eval_episodes=0, max_episode_steps=35), callbacks=callbacks, **options)
    assert learner.progress.steps == stop


def test_model_checkpoint_ranks_by_the_points_of_the_curve():
    saver = ModelCheckpoint("own", monitor="loss/critic", save_top_k=-1)
    fit(tiny(TD3, warmup_steps=30), data(80, eval_episodes=0), "run", callbacks=[saver, Curves(every=1000)])
    ranked = [(load(path).progress.steps, float(score)) for path, score in saver.best_k_models.items()]
    assert [step for step, _ in ranked] == [40, 60, 80]
    assert ranked == curves("run")["loss/critic"]


def test_model_checkpoint_saves_by_the_clock():
    saver = ModelCheckpoint("own", "{step}", train_time_interval=timedelta(0), save_top_k=-1)
    fit(agent(), data(30), "run", callbacks=[saver])
    assert [load(f"own/step={cycle}.ckpt").progress.steps for cycle in (1, 2, 3)] == [10, 20, 30]


def test_a_value_of_the_users_own_is_monitored_from_the_start():
    class Own(Callback):
        def on_train_epoch_end(self, trainer, pl_module):
            self.log("own", 1.0)

    callbacks = [EarlyStopping("own", **NEVER_IMPROVES), Own()]
    assert fit(tiny(TD3, warmup_steps=500), data(1000), callbacks=callbacks).progress.steps == 40


@pytest.mark.parametrize(
    ("monitor", "options", "error", "message"),
    [
        (EarlyStopping("loss/acter"), {}, RunError, "Did you mean loss/actor"),
        (EarlyStopping("train/retrun"), {}, RunError, "Did you mean train/return"),
        (EarlyStopping("eval/return"), {"eval_episodes": 0}, RunError, "eval/return, which is not available"),
        (ModelCheckpoint(monitor="val_loss"), {}, MisconfigurationException, "val_loss"),
    ],
)
def test_a_name_that_cannot_come_is_told_early(monitor, options, error, message):
    learner = agent()
    with pytest.raises(error, match=message):
        fit(learner, data(1000, **options), "run", callbacks=[monitor])
    assert learner.progress.steps <= 40


def test_a_name_that_never_came_is_told_at_the_end():
    with pytest.warns(UserWarning, match="monitors loss/acter"):
        fit(tiny(TD3, warmup_steps=500), data(20), callbacks=[EarlyStopping("loss/acter")])
