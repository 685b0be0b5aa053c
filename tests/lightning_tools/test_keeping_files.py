"""Whatever is overwritten or shortened leaves a copy."""

import shutil
from pathlib import Path

import pytest
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from lightning_rl import RunError, load
from lightning_rl.callbacks import RunCheckpoint, RunFolder, run_folder
from lightning_rl.callbacks.diagnostics.base import Diagnostic
from lightning_rl.experiments.report.output import write_files
from lightning_rl.utils.files import write_text
from lightning_rl.utils.paths import as_path
from tests.helpers import fit, run_cli
from tests.lightning_tools.runs import COMMAND, agent, assert_unbroken, copied_at, data, steps_of

pytestmark = pytest.mark.filterwarnings("ignore:Checkpoint directory")


def contents(folder):
    return {path.name: path.read_bytes() for path in as_path(folder).rglob("*") if path.is_file()}


def lost(before, folder):
    now = contents(folder).values()
    return [name for name, content in before.items() if not any(each.startswith(content) for each in now)]


class Note(Diagnostic):
    def draw(self, scene):
        scene.write("note.txt", f"step {scene.step}".encode())


def run(folder, steps, *callbacks, **options):
    options |= {"logger": CSVLogger(folder, "", ""), "callbacks": [Note(), *callbacks]}
    return fit(agent(), data(steps, log_info=["absent"]), folder, **options)


@pytest.mark.filterwarnings("ignore:log_info names")
class TestARunsFolder:
    @pytest.mark.parametrize("root", ["", "memory://rewound/"])
    def test_going_back_to_an_earlier_checkpoint(self, root):
        folder = f"{root}run"
        run(folder, 60, ModelCheckpoint(f"{folder}/checkpoints", "{epoch}", save_top_k=-1))
        before = contents(folder)
        run(folder, 40, ckpt_path=f"{folder}/checkpoints/epoch=0.ckpt")
        assert lost(before, folder) == []
        assert steps_of(f"{folder}/episodes.csv", "return")[-1] == 40
        assert_unbroken(load(f"{folder}/checkpoints/last.ckpt.1.old"))
        if root:
            as_path(root).fs.rm("rewound", recursive=True)

    def test_an_earlier_checkpoint_under_the_name_of_the_last(self):
        run("run", 60, RunCheckpoint(every=10), copied_at(30, "run", "early"))
        shutil.copy("early/checkpoints/last.ckpt", "run/checkpoints")
        before = contents("run")
        run("run", 40, ckpt_path="last")
        assert lost(before, "run") == ["last.ckpt"]

    def test_a_new_run_that_reuses_it(self):
        run("run", 40)
        before = contents("run")
        run("run", 20, RunFolder(reuse=True), seed=1)
        assert lost(before, "run") == []

    def test_a_trainer_that_goes_on_after_another_took_the_run_further(self):
        first = run("run", 20)
        run("run", 60, ckpt_path="last")
        before = contents("run")
        first.trainer.fit(first, data(40, log_info=["absent"]))
        assert lost(before, "run") == []

    def test_a_killed_run_and_one_that_just_goes_on(self):
        run("run", 60, RunCheckpoint(every=20), copied_at(40, "run", "killed"))
        assert not list(Path("run").rglob("*.old"))
        before = contents("killed")
        run("killed", 60, RunCheckpoint(every=20), ckpt_path="last")
        assert set(lost(before, "killed")) <= {"last.ckpt", "best.ckpt", "summary.json"}
        assert not list(Path("killed/checkpoints").glob("*.old"))


def test_saving_over_a_file():
    trained = fit(agent(), data(10))
    for name, save in (("agent.ckpt", trained.save), ("trainer.ckpt", trained.trainer.save_checkpoint)):
        Path(name).write_text("mine")
        save(name)
        assert Path(f"{name}.1.old").read_text() == "mine"
        assert load(name).progress.steps == 10


def test_a_file_that_stays_the_same_or_only_grows_needs_no_copy():
    for text in ("a", "a", "ab", "b", "c"):
        write_text(Path("file"), text)
    assert contents(".") == {"file": b"c", "file.1.old": b"ab", "file.2.old": b"b"}


def test_a_report_keeps_what_differs_of_the_earlier_one():
    write_files(Path("out"), {"same": b"1", "changed": b"2", "dropped": b"3"})
    write_files(Path("out"), {"same": b"1", "changed": b"4"})
    found = {name: content for name, content in contents("out").items() if name[0] != "."}
    assert found == {"same": b"1", "changed": b"4", "changed.1.old": b"2", "dropped.1.old": b"3"}


def test_a_trace_is_kept_and_a_gif_refused():
    playing = ["test", "--random", "--data.env", "CartPole-v1", "--episodes", 1]
    assert run_cli(*playing, "--trace", "steps.csv").status == 0
    first = Path("steps.csv").read_bytes()
    assert "kept as steps.csv.1.old" in run_cli(*playing, "--trace", "steps.csv", "--seed", 9).err
    assert Path("steps.csv.1.old").read_bytes() == first
    Path("mine.gif").write_text("mine")
    outcome = run_cli(*playing, "--gif", "mine.gif")
    assert (outcome.status, Path("mine.gif").read_text()) == (2, "mine")
    assert "--gif" in outcome.err


def test_the_same_command_works_after_the_config_could_not_be_written(monkeypatch):
    def write_all_but_the_config(path, text, **options):
        if path.name == "config.yaml":
            raise RunError("No space left on device.")
        write_text(path, text, **options)

    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "write_text", write_all_but_the_config)
        assert run_cli(*COMMAND, "--out", "run").status == 1
    assert run_cli(*COMMAND, "--out", "run").status == 0
    assert_unbroken(load("run/checkpoints/last.ckpt"))
