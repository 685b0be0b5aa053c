"""`ckpt_path="last"` and `"best"`, and requeueing under a SLURM that is imitated by its variables and a `scontrol`."""

import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import SLURMEnvironment

from lightning_rl import BC, PPO, OfflineData, load
from lightning_rl.callbacks import RunCheckpoint
from tests.helpers import assert_same_run, assert_same_weights, fit, run_cli, tiny, trainer_for
from tests.lightning_tools.runs import COMMAND, At, agent, assert_unbroken, copied_at, data, steps_of


def run(*callbacks, learner=None, source=None, **options):
    """With Lightning's default logger. Returns the agent, and the step that it started from."""
    start = At()
    options = {"logger": True, "callbacks": [start, *callbacks]} | options
    return fit(learner or agent(), source or data(), "unused", **options), start.first


def versions():
    return sorted(path.name for path in Path("lightning_logs").iterdir())


@pytest.mark.parametrize("logger", [True, False])
def test_last_resumes_the_newest_run_in_its_folder(logger):
    with pytest.warns(UserWarning, match="no last checkpoint"):
        run(logger=logger, max_steps=1, ckpt_path="last")
    run(logger=logger, max_steps=3)
    resumed, first = run(logger=logger, ckpt_path="last")
    assert (first, versions()) == (30, ["version_0", "version_1"])
    assert_unbroken(resumed)


def test_last_starts_again_where_a_run_was_killed_before_it_saved():
    fit(agent(), data(), "whole", callbacks=[copied_at(20, "whole", "killed")])
    with pytest.warns(UserWarning, match="no last checkpoint"):
        fit(agent(), data(), "killed", ckpt_path="last")
    assert_same_run("whole", "killed")


def test_last_leaves_other_runs_alone_where_a_model_checkpoint_names_the_folder():
    run(max_steps=1)
    with pytest.warns(UserWarning, match="no last checkpoint"):
        assert run(ModelCheckpoint("own", save_last=True), ckpt_path="last", max_steps=1)[1] == 0


@pytest.mark.filterwarnings("ignore:Checkpoint directory")
@pytest.mark.parametrize(("dirpath", "place"), [(None, {}), ("own", {"folder": "run"})])
def test_last_resumes_beside_a_model_checkpoint(dirpath, place):
    def fit_for(cycles, **options):
        options |= {"callbacks": [start, ModelCheckpoint(dirpath, save_last=True)], "max_steps": cycles}
        fit(agent(), data(), place.get("folder", "unused"), **options, **({} if place else {"logger": True}))

    start = At()
    fit_for(2)
    fit_for(3, ckpt_path="last")
    assert start.first == 20


def test_one_command_starts_a_run_or_resumes_it():
    assert "needs --out" in run_cli(*COMMAND, "--ckpt_path", "last").err
    command = [*COMMAND, "--ckpt_path", "last", "--out", "run", "--data.steps"]
    assert run_cli(*command, 10).status == 0
    assert "Resuming at step 10" in run_cli(*command, 20).err


@pytest.mark.filterwarnings("error")
def test_best_and_last_are_evaluated_by_the_same_trainer_and_by_a_new_one():
    class Worsening(RunCheckpoint):
        def _offer(self, agent, score, costs):
            super()._offer(agent, -agent.progress.steps, costs)

    trained, _ = run(Worsening(best_by="evaluation"), learner=agent(lr=0.05))
    returns = {"best": trained.progress.evaluations[0].mean, "last": trained.progress.evaluations[-1].mean}
    assert returns["best"] != pytest.approx(returns["last"])
    for name, expected in returns.items():
        new = trainer_for("unused", logger=True, callbacks=[Worsening()])
        for trainer, learner in ((trained.trainer, trained), (new, agent())):
            [result] = trainer.validate(learner, data(), ckpt_path=name, verbose=False)
            assert result["eval/return"] == pytest.approx(expected)


@pytest.fixture
def slurm(monkeypatch, tmp_path):
    """Returns a function that gives the calls of `scontrol` so far."""
    if sys.platform == "win32":
        pytest.skip("needs POSIX signals")
    script = tmp_path / "bin" / "scontrol"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\necho "$@" >> "{script}.calls"\nexit ${{SCONTROL_STATUS:-0}}\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
    variables = {"JOB_ID": 77, "JOB_NAME": "train", "NTASKS": 1, "PROCID": 0, "LOCALID": 0, "NODEID": 0}
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    return lambda: [line for path in script.parent.glob("*.calls") for line in path.read_text().splitlines()]


def signal_within_update(monkeypatch, number, kind=PPO, name="SIGUSR1"):
    update, calls = kind.update, []

    def interrupted(self, *batch, **flags):
        calls.append(None)
        if len(calls) == number:
            signal.raise_signal(getattr(signal, name))
        update(self, *batch, **flags)

    monkeypatch.setattr(kind, "update", interrupted)


@pytest.mark.parametrize("logger", [True, False])
def test_a_requeued_job_resumes_its_own_run_and_no_other_job_does(slurm, monkeypatch, logger):
    signal_within_update(monkeypatch, 3)
    with pytest.raises(SystemExit) as stop:
        run(logger=logger)
    assert (stop.value.code, slurm()) == (128 + signal.SIGUSR1, ["requeue 77"])
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL
    [folder] = Path("lightning_logs").iterdir()
    saved = load(folder / "checkpoints/last.ckpt").progress.steps
    assert 0 < saved < 60
    shutil.copy(folder / "checkpoints/last.ckpt", "hpc_ckpt_1.ckpt")

    assert run(logger=logger, seed=1, max_steps=1)[1] == 0
    monkeypatch.setenv("SLURM_JOB_ID", "78")
    other, first = run(logger=logger, max_steps=1)
    other.trainer.test(other, data(), verbose=False)
    assert (first, other.trainer.ckpt_path) == (0, None)

    monkeypatch.setenv("SLURM_JOB_ID", "77")
    resumed, first = run(logger=logger)
    assert (first, resumed.run.folder.name) == (saved, folder.name)
    assert_unbroken(resumed)
    assert run(logger=logger, max_steps=1)[1] == 0  # the job's next run


def test_a_job_that_slurm_restarts_by_itself_goes_through_its_runs_again(slurm, monkeypatch):
    run(source=data(20))
    signal_within_update(monkeypatch, 3, name="SIGTERM")
    with pytest.raises(SystemExit, match="143"):
        run()
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert run(source=data(20))[1] == 20
    resumed, first = run()
    assert first > 0
    assert_unbroken(resumed)
    assert (slurm(), versions()) == ([], ["version_77", "version_77_1"])


@pytest.mark.parametrize("out", [[], ["--out", "runs/a/version_0"]])
def test_the_same_command_resumes_a_requeued_task_of_an_array(slurm, monkeypatch, out):
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "70")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "7")
    signal_within_update(monkeypatch, 3)
    assert (run_cli(*COMMAND, *out).status, slurm()) == (128 + signal.SIGUSR1, ["requeue 70_7"])
    if out:
        monkeypatch.setenv("SLURM_JOB_ID", "78")
        assert "already holds a run" in run_cli(*COMMAND, *out).err
        monkeypatch.setenv("SLURM_JOB_ID", "77")
    assert "Resuming at step" in run_cli(*COMMAND, *out).err
    [folder] = Path("runs").glob("*/*")
    assert_unbroken(load(folder / "checkpoints/last.ckpt"))
    assert steps_of(folder / "evaluations.csv", "mean") == [20, 40, 60]


def test_an_offline_run_is_requeued_on_the_signal_that_was_chosen(slurm, monkeypatch):
    random = np.random.default_rng(0)
    columns = {"observations": random.normal(size=(50, 3)), "actions": random.uniform(-1, 1, (50, 1))}
    np.savez("log.npz", **columns, rewards=np.zeros(50), terminals=np.zeros(50), timeouts=np.arange(50) % 10 == 9)

    def offline():
        cluster = SLURMEnvironment(requeue_signal=signal.SIGUSR2)  # not SIGHUP, which nohup ignores
        return run(learner=tiny(BC), source=OfflineData("log.npz", steps=120), plugins=[cluster])

    whole, _ = offline()
    signal_within_update(monkeypatch, 50, BC, "SIGUSR2")
    with pytest.raises(SystemExit):
        offline()
    resumed, first = offline()
    assert (first, slurm()) == (100, ["requeue 77"])
    assert_same_weights(resumed.state_dict(), whole.state_dict())


@pytest.mark.parametrize(("options", "message"), [({}, "not requeued"), ({"enable_checkpointing": False}, "is off")])
def test_a_run_that_cannot_be_requeued_says_so_and_goes_on(slurm, monkeypatch, options, message):
    monkeypatch.setenv("SCONTROL_STATUS", "1")
    signal_within_update(monkeypatch, 3)
    with pytest.warns(UserWarning, match=message):
        assert_unbroken(run(**options)[0])
    assert not list(Path().glob("hpc_*"))
