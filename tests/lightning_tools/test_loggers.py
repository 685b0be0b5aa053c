"""Real loggers get the settings, the model and one axis, and keep what they have."""

import warnings
from pathlib import Path

import pytest
import yaml
from lightning import Callback
from lightning.pytorch.callbacks import DeviceStatsMonitor, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, MLFlowLogger, WandbLogger

from lightning_rl import InputError, load
from lightning_rl.callbacks import RunCheckpoint
from lightning_rl.callbacks.loggers import MetricsTable
from lightning_rl.experiments.report.logs import read_scalars
from lightning_rl.runs.progress import Progress
from tests.helpers import fit, run_cli, trainer_for
from tests.lightning_tools.runs import COMMAND, agent, assert_unbroken, copied_at, data, rows_in, steps_of

EVERY_CYCLE = [10, 20, 30, 40, 50, 60]


def csv_logger(folder):
    return CSVLogger(folder, name="", version="")


class Logging(Callback):
    def on_train_batch_end(self, trainer, pl_module, *_):
        self.log("cycle", float(pl_module.progress.steps))

    def on_validation_batch_end(self, trainer, pl_module, *_):
        pl_module.log("evaluation", float(pl_module.progress.steps), on_step=True, on_epoch=True)

    def on_train_epoch_end(self, trainer, pl_module):
        self.log("end", float(pl_module.progress.steps))


def test_everything_is_plotted_against_env_steps():
    callbacks = [Logging(), LearningRateMonitor("step"), DeviceStatsMonitor(cpu_stats=True)]
    fit(agent(), data(), "run", logger=csv_logger("run"), callbacks=callbacks, log_every_n_steps=1)
    rows = rows_in("run/metrics.csv")
    rate = next(name for name in rows[0] if name.startswith("lr-"))
    for name in ("loss/actor", "cycle", rate, "DeviceStatsMonitor.on_train_batch_end/cpu_percent"):
        assert steps_of("run/metrics.csv", name) == EVERY_CYCLE
    for name in ("eval/return", "evaluation_step", "evaluation_epoch", "end"):
        assert steps_of("run/metrics.csv", name) == [20, 40, 60]
    assert all(float(row["cycle"]) == int(row["step"]) for row in rows if row["cycle"])


@pytest.mark.filterwarnings("error")
def test_a_mean_over_an_epoch_needs_no_batch_size():
    class Averaging(Callback):
        def on_train_batch_end(self, trainer, pl_module, *_):
            self.log("mean", float(pl_module.progress.steps), on_step=False, on_epoch=True)

    assert fit(agent(), data(20), callbacks=[Averaging()]).trainer.callback_metrics["mean"] == 15


def test_the_axis_is_exact_beyond_float32_and_the_logging_interval_counts_cycles():
    class Late(Logging):
        def on_train_start(self, trainer, pl_module):
            pl_module.progress.steps = 2**24 + 1

    options = {"logger": csv_logger("run"), "callbacks": [Late()], "log_every_n_steps": 2}
    fit(agent(), data(2**24 + 61, eval_every=10**9), "run", **options)
    assert steps_of("run/metrics.csv", "cycle") == [2**24 + 21, 2**24 + 41, 2**24 + 61]


@pytest.mark.parametrize(("saved", "killed"), [(20, 40), (30, 50)])
def test_a_killed_run_resumes_to_the_same_table_and_testing_keeps_it(saved, killed):
    def run(folder, *more, **options):
        callbacks = [RunCheckpoint(every=saved), Logging(), LearningRateMonitor("epoch"), *more]
        options |= {"logger": csv_logger(folder), "callbacks": callbacks, "log_every_n_steps": 1}
        return fit(agent(), data(), folder, **options)

    def table(folder):
        rows = rows_in(f"{folder}/metrics.csv")
        return [{name: value for name, value in row.items() if value and "time/" not in name} for row in rows]

    run("whole", copied_at(killed, "whole", "killed"))
    assert steps_of("killed/metrics.csv", "loss/actor")[-1] == killed - 10
    with Path("killed/metrics.csv").open("a") as file:
        file.write("0.5,,")
    with warnings.catch_warnings(action="error"):
        assert_unbroken(run("killed", ckpt_path="last"))
    assert table("killed") == table("whole")

    trainer_for("killed", logger=csv_logger("killed")).test(agent(), data(), ckpt_path="last", verbose=False)
    with pytest.raises(InputError, match="already holds a run"):
        run("killed")
    assert table("killed")[:-1] == table("whole")
    assert steps_of("killed/metrics.csv", "test/return") == [60]


@pytest.mark.parametrize(
    ("progress", "kept"),
    [(Progress(cycles=2, pretraining_updates=200), 2), (Progress(cycles=4, pretraining_updates=300, steps=100), 4)],
)
def test_the_table_is_cut_in_the_right_stage(progress, kept):
    Path("metrics.csv").write_text("step,x\n100,1\n200,2\n300,3\n100,4\n200,5\n")
    MetricsTable(".").go_on_from(progress)
    assert [int(row["x"]) for row in rows_in("metrics.csv")] == list(range(1, kept + 1))


@pytest.mark.parametrize(("text", "progress"), [("step,x\n1,2\n", Progress()), ("step;x\n1;2\n", Progress(cycles=1))])
def test_a_table_that_is_not_the_runs_is_set_aside(text, progress):
    Path("metrics.csv").write_text(text)
    MetricsTable(".").go_on_from(progress)
    assert [path.read_text() for path in Path().glob("metrics.csv*")] == [text]
    assert not Path("metrics.csv").exists()


def test_a_logger_that_is_used_before_fit_loses_nothing():
    for steps, checkpoint in ((30, None), (60, "last")):
        logger = csv_logger("run")
        logger.log_hyperparams({"note": "mine"})
        logger.log_metrics({"early": 1.0}, step=0)
        fit(agent(), data(steps), "run", logger=logger, ckpt_path=checkpoint)
        assert {"note": "mine", "steps": steps}.items() <= yaml.safe_load(Path("run/hparams.yaml").read_text()).items()
    assert steps_of("run/metrics.csv", "loss/actor") == EVERY_CYCLE
    assert steps_of("run/metrics.csv", "early")[0] == 0


def test_the_settings_are_logged_unless_the_trainer_says_not_to():
    fit(agent(lr=0.01), data(10), "run", logger=[csv_logger("run"), trainer_for("board").logger], seed=4)
    for folder in ("run", "board"):
        logged = yaml.safe_load(Path(folder, "hparams.yaml").read_text())
        assert {"algorithm": "PPO", "lr": 0.01, "env": "Pendulum-v1", "steps": 10, "seed": 4}.items() <= logged.items()
    fit(agent(), data(10), "quiet", logger=csv_logger("quiet"), enable_autolog_hparams=False)
    assert not Path("quiet/hparams.yaml").exists()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mlflow_shows_the_settings_and_the_model_also_after_a_resume(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("store").absolute().as_uri())
    pytest.importorskip("mlflow")

    def run(steps, **options):
        logger = MLFlowLogger(tracking_uri=Path("store").absolute().as_uri(), log_model=True)
        fit(agent(lr={"start": 0.01, "end": 0}), data(steps), "unused", logger=logger, **options)
        return logger.experiment, logger.run_id

    client, run_id = run(20)
    run(40, ckpt_path="last", callbacks=[ModelCheckpoint("own", "own"), LearningRateMonitor("epoch")])
    logged = client.get_run(run_id).data.params
    assert {"algorithm": "PPO", "lr/start": "0.01", "env": "Pendulum-v1"}.items() <= logged.items()
    assert sorted(point.step for point in client.get_metric_history(run_id, "loss/actor")) == [10, 20, 30, 40]
    assert [point.step for point in client.get_metric_history(run_id, "lr-Adam")] == [20]
    assert {artifact.path for artifact in client.list_artifacts(run_id)} == {"best", "last", "own"}
    assert load(next(Path("store").rglob("best.ckpt"))).progress.steps == 20
    client.delete_run(run_id)
    assert run(50, ckpt_path="last")[1] != run_id

    logger = yaml.safe_dump(
        {"class_path": "MLFlowLogger", "init_args": {"experiment_name": "command", "tracking_uri": "file:store"}}
    )
    assert run_cli(*COMMAND, "--trainer.logger", logger, "--out", "run", "--data.steps", 10).status == 0
    for more, runs in (([], 1), (["--out", "branch"], 2)):
        assert run_cli("fit", "--resume", "run", "--data.steps", 20, *more).status == 0
        assert len(client.search_runs([client.get_experiment_by_name("command").experiment_id])) == runs


def test_wandb_shows_the_settings_and_the_model(monkeypatch, tmp_path):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true", "CONSOLE": "off"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    wandb = pytest.importorskip("wandb")
    settings = wandb.Settings(x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True, disable_git=True)
    logger = WandbLogger(log_model=True, settings=settings)
    try:
        trained = fit(agent(lr=0.01), data(20), "unused", logger=logger)
        assert {"lr": 0.01, "env": "Pendulum-v1"}.items() <= dict(logger.experiment.config).items()
        assert logger.experiment.summary["trainer/global_step"] == 20
        first = logger.version
        wandb.finish()
        resumed = WandbLogger(settings=settings)
        fit(agent(lr=0.01), data(20), "unused", logger=resumed, ckpt_path="last", enable_checkpointing=False)
        assert resumed.version == first
    finally:
        wandb.finish()
        wandb.teardown()
    staged = {path.read_bytes() for path in (tmp_path / "DATA").rglob("*") if path.is_file()}
    assert staged == {path.read_bytes() for path in (trained.run.folder / "checkpoints").iterdir()}


def test_a_plain_run_warns_of_nothing_and_silences_nothing_afterwards():
    with warnings.catch_warnings(action="error"):
        before = list(warnings.filters)
        fit(agent(), data(20), "run")
        assert warnings.filters == before


def test_networks_that_learn_in_eval_mode_are_told():
    trained = fit(agent(), data(10)).eval()
    with pytest.warns(UserWarning, match="in eval mode"):
        fit(trained, data(10))


def test_an_epoch_limit_of_a_thousand_is_kept():
    assert fit(agent(), data(10), max_epochs=1000).trainer.max_epochs == 1000


@pytest.mark.parametrize("where", [{"save_dir": "elsewhere"}, {"save_dir": "run", "name": "", "version": ""}])
def test_report_finds_the_curves_wherever_a_commands_csv_logger_writes(where):
    logger = yaml.safe_dump({"class_path": "CSVLogger", "init_args": where}, default_flow_style=True)
    command = ["--model=PPO", "--model.rollout_steps=10", "--model.batch_size=10", "--model.passes=1", "--out=run"]
    command += ["--data.env=CartPole-v1", "--data.eval_episodes=0", "--data.steps=20", f"--trainer.logger={logger}"]
    assert run_cli("fit", *command).status == 0
    assert run_cli("fit", "--resume=run", "--data.steps=40").status == 0
    assert read_scalars(Path("run"))["loss/total"][:, 0].tolist() == [10, 20, 30, 40]
    assert any(Path(where["save_dir"]).rglob("metrics.csv"))
