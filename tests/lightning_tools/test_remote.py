"""Runs in remote stores: fsspec's memory://, and one that behaves like a bucket."""

import json
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from tensorboard.compat.tensorflow_stub.io import gfile

from lightning_rl import InputError, RunError, load
from lightning_rl.callbacks import RunCheckpoint
from lightning_rl.runs import remote_events
from lightning_rl.utils.paths import as_path
from tests.helpers import assert_same_weights, curves, fit, run_cli
from tests.lightning_tools.runs import COMMAND, At, agent, assert_unbroken, data, steps_of

pytestmark = pytest.mark.filterwarnings("ignore:UPath '.*' filesystem not explicitly implemented")


class Bucket(MemoryFileSystem):
    """It cannot append, and its errors are not OSErrors."""

    protocol = "bucket"
    store, pseudo_dirs = {}, [""]
    is_down = False

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("bucket://"))

    def _open(self, path, mode="rb", **options):
        if "a" in mode or self.is_down:
            raise LookupError("the store refused")
        return super()._open(path, mode, **options)


class Cloud(Bucket):
    """It takes an append for an overwrite, and creates a bucket along with any folder in it."""

    protocol = "cloud"
    store, pseudo_dirs = {}, [""]

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("cloud://"))

    def _open(self, path, mode="rb", **options):
        if not self.exists(self._strip_protocol(path).split("/")[1]):
            raise FileNotFoundError("The bucket does not exist")
        return super()._open(path, mode.replace("a", "w"), **options)


fsspec.register_implementation("bucket", Bucket, clobber=True)
fsspec.register_implementation("cloud", Cloud, clobber=True)


@pytest.fixture(autouse=True)
def _nothing_stays_local():
    yield
    for store in (MemoryFileSystem, Bucket, Cloud):
        store.store.clear()
        store.pseudo_dirs[:] = [""]
    assert list(Path().iterdir()) == []


def test_a_run_under_a_remote_root_resumes_exactly():
    options = {"logger": True, "default_root_dir": "memory://root"}
    fit(agent(), data(), "unused", max_steps=3, **options)
    start = At()
    assert_unbroken(fit(agent(), data(), "unused", ckpt_path="last", callbacks=[start], **options))
    assert start.first == 30
    run = as_path("memory://root/lightning_logs/version_0")
    assert json.loads((run / "summary.json").read_text())["status"] == "finished"
    assert list(run.glob("events.out.*"))
    assert load(f"{run}/").progress.steps == json.loads((run / "summary.json").read_text())["best"]["step"]
    assert load(run / "checkpoints/last.ckpt").progress.steps == 60


def test_a_killed_run_in_a_store_that_cannot_append_resumes_with_whole_tables():
    def run(*more, **options):
        options |= {"logger": CSVLogger("bucket://run", "", ""), "callbacks": [RunCheckpoint(every=300), *more]}
        return fit(agent(), data(340, max_episode_steps=2, eval_every=100), "unused", **options)

    left = {}
    whole = run(At(320, lambda: left.update({name: file.getvalue() for name, file in Bucket.store.items()})))
    tables = {name: as_path(f"bucket://run/{name}").read_text() for name in ("episodes.csv", "evaluations.csv")}
    Bucket.store.clear()
    Bucket().pipe(left)
    assert_same_weights(run(ckpt_path="bucket://run/checkpoints/last.ckpt").state_dict(), whole.state_dict())
    assert {name: as_path(f"bucket://run/{name}").read_text() for name in tables} == tables
    assert len(load("bucket://run/checkpoints/last.ckpt").progress.episodes[:]) == 170  # more than a checkpoint holds
    assert steps_of("bucket://run/metrics.csv", "loss/actor") == list(range(10, 341, 10))


@pytest.mark.parametrize(("cache", "largest"), [("", 2**20), ("simplecache::", 100)])
def test_a_store_that_overwrites_on_append_keeps_every_row_and_point(cache, largest, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(remote_events, "LARGEST_FILE", largest)
    monkeypatch.setitem(gfile._REGISTERED_FILESYSTEMS, "cloud", object())  # as TensorBoard's own client is for s3
    Cloud().mkdir("ours")
    out = f"{cache}cloud://ours/run"
    assert run_cli(*COMMAND, "--out", out, "--checkpoint_every", 10, "--data.steps", 30).status == 0
    assert run_cli("fit", "--resume", out, "--data.steps", 60).status == 0
    assert_unbroken(load(f"{out}/checkpoints/last.ckpt"))
    copy = tmp_path_factory.mktemp("downloaded") / "run"
    Cloud().get("ours/run", str(copy), recursive=True)
    assert steps_of(copy / "episodes.csv", "return") == list(range(5, 61, 5))
    assert [step for step, _ in curves(copy)["loss/actor"]] == list(range(10, 61, 10))
    assert (len(list(copy.glob("events.*"))) > 2) == (largest == 100)


def test_a_mistyped_bucket_is_not_created():
    status, _, err = run_cli(*COMMAND, "--out", "cloud://typo/run")
    assert status == 2 and err.endswith("typo/run: The bucket does not exist.\n")
    for logger in (True, CSVLogger("cloud://typo")):
        with pytest.raises(InputError, match="bucket does not exist"):
            fit(agent(), data(10), "unused", logger=logger, default_root_dir="cloud://typo")
    with pytest.raises(RunError, match="bucket does not exist"):
        fit(agent(), data(10), default_root_dir="memory://").save("cloud://typo/agent.ckpt")
    assert not Cloud().exists("typo")


def test_checkpoints_go_where_they_were_sent():
    def run(steps, **options):
        saver = ModelCheckpoint("memory://own", save_last=True)
        return fit(agent(), data(steps), "unused", logger=False, callbacks=[saver], **options)

    trained = run(40, default_root_dir="memory://first")
    assert sorted(path.name for path in as_path("memory://own").iterdir()) == ["epoch=1-step=4.ckpt", "last.ckpt"]
    trained.trainer.save_checkpoint("memory://by/trainer.ckpt")
    trained.save("memory://by/agent.ckpt")
    trained.save("memory://by/agent[1].ckpt")
    assert len(list(as_path("memory://by").iterdir())) == 3
    for path in ("memory://by/trainer.ckpt", "memory://by/agent[1].ckpt", "memory://own/last.ckpt"):
        assert_same_weights(load(path).state_dict(), trained.state_dict())
    started = agent().init_from("memory://by/agent.ckpt")
    started.prepare(data())
    assert_same_weights(started.state_dict(), trained.state_dict())
    with pytest.warns(UserWarning, match="exists and is not empty"):
        resumed = run(60, default_root_dir="memory://second", ckpt_path="last", max_steps=5)
    assert resumed.progress.steps == 50 and resumed.progress.evaluations[:2] == trained.progress.evaluations
    assert resumed.trainer.ckpt_path == "memory://own/last.ckpt"


def test_the_command_line_trains_resumes_and_tests_there():
    assert run_cli(*COMMAND, "--out", "memory://runs/a b/", "--data.steps", 20).status == 0
    assert "already holds a run" in run_cli(*COMMAND, "--out", "memory://runs/a b").err
    assert run_cli("fit", "--resume", "memory://runs/a b", "--data.steps", 40).status == 0
    outcome = run_cli("fit", "--ckpt_path", "memory://runs/a b/checkpoints/last.ckpt", "--data.steps", 60)
    assert "test --ckpt_path 'memory://runs/a b/checkpoints/best.ckpt'" in outcome.err
    assert_unbroken(load("memory://runs/a b/checkpoints/last.ckpt"))
    assert steps_of("memory://runs/a b/episodes.csv", "return") == list(range(5, 61, 5))
    assert "mean return" in run_cli("test", "--ckpt_path", "memory://runs/a b", "--episodes", 1).out
    again = ["--init_from", "memory://runs/a b", "--trainer.default_root_dir", "memory://more", "--data.steps", 10]
    assert run_cli("fit", "--config", "memory://runs/a b/config.yaml", *again).status == 0
    assert load("memory://more/ppo_pendulum-v1/version_0/checkpoints/last.ckpt").progress.steps == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*COMMAND, "--out", "absent://run"], "Cannot open absent://run: Install absentfs"),
        ([*COMMAND, "--trainer.default_root_dir", "absent://run"], "Install absentfs"),
        ([*COMMAND, "--trainer.logger", "CSVLogger", "--trainer.logger.save_dir", "absent://run"], "Install absentfs"),
        (
            [*COMMAND, "--trainer.callbacks+=ModelCheckpoint", "--trainer.callbacks.dirpath=absent://a"],
            "error: Cannot open absent://a: Install",
        ),
        (["fit", "--resume", "unheard://run"], "Protocol not known: unheard"),
        (["test", "--ckpt_path", "memory://nowhere.ckpt"], "no checkpoint at memory://nowhere.ckpt"),
        (["test", "--random", "--gif=memory://a.gif"], "`test --gif` takes only local paths"),
        (["trials", "--config", "ppo/cartpole", "--out", "memory://a"], "`trials --out` takes only local paths"),
        (["record", "--random", "--out", "memory://a"], "`record --out` takes only local paths"),
        (["export", "--ckpt_path", "a", "--out", "memory://a.onnx"], "`export --out` takes only local paths"),
        (["report", "memory://a"], "`report` takes only local paths"),
        (["fit", "--model", "BC", "--data.dataset", "memory://a.npz"], "`fit --data.dataset` takes only local paths"),
    ],
)
def test_what_cannot_work_gets_one_line(arguments, message):
    fsspec.register_implementation("absent", "absentfs.FileSystem", clobber=True, errtxt="Install absentfs to use it")
    status, _, err = run_cli(*arguments)
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


def test_a_failed_write_keeps_the_earlier_file_and_a_mangled_path_is_refused(monkeypatch):
    trained = fit(agent(), data(10), default_root_dir="memory://")
    trained.save("bucket://agent.ckpt")
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "is_down", True)
        with pytest.raises(RunError, match=r"the store refused\. The earlier file is unchanged"):
            trained.save("bucket://agent.ckpt")
        with pytest.raises(InputError, match=r"Cannot read .*the store refused"):
            load("bucket://agent.ckpt")
    assert load("bucket://agent.ckpt").progress.steps == 10
    with pytest.raises(InputError, match="lost a slash"):
        trained.save(Path("memory://agent.ckpt"))
