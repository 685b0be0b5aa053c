"""The copies that the Ray runner makes, with a stand-in for training whose files hold only their step."""

from pathlib import Path
from unittest import mock

import pytest

from lightning_rl.experiments.runners import ray_worker
from lightning_rl.experiments.trials.trial import PlannedTrial
from lightning_rl.runs.folder import RunPaths

HOME = RunPaths("home")


def tables(paths):
    return paths.episodes, paths.evaluations, paths.episodes_info, paths.evaluations_info


def save(paths, step):
    paths.checkpoints.mkdir(parents=True, exist_ok=True)
    for path in (*tables(paths), paths.last, paths.best):
        path.write_text(f"{step:{step}}")  # of a new size, since the clock may not have ticked


def assert_can_resume(paths):
    saved = int(paths.last.read_text()) if paths.last.exists() else 0
    if saved:
        assert min(int(table.read_text()) for table in tables(paths)) >= saved
    return saved


@pytest.fixture
def worker(monkeypatch, tmp_path):
    """A worker that was sent a run at step 1, and the folder that it trains in."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    job = mock.Mock()
    job.return_value.poll.return_value = None
    monkeypatch.setattr(ray_worker, "LocalJob", job)
    monkeypatch.setattr(ray_worker, "WAIT_SECONDS", 0)
    save(HOME, 1)
    worker = ray_worker.Worker(print, ".", 0)
    worker.start(PlannedTrial("seed_0", None, 0, HOME.root), whole_folder(HOME))
    return worker, RunPaths(job.call_args.args[1].folder)


@pytest.mark.parametrize("trial_survives", [True, False])
def test_a_killed_workers_folder_is_removed_by_its_trial_or_the_next_worker(worker, trial_survives):
    worker, scratch = worker
    command_line = ray_worker.LocalJob.call_args.args[0]
    command_line([])
    assert scratch.last.is_file()
    worker._lock.release()  # as the system does when the process ends
    if trial_survives:
        command_line([])
    else:
        ray_worker.Worker(print, ".", 0).start(PlannedTrial("seed_1", None, 1, HOME.root), {})
    assert not list(Path().glob(f"{scratch.root.stem}*"))


def whole_folder(paths):
    return ray_worker.read_files(paths.root, ray_worker.file_names(paths.root))


@pytest.mark.parametrize("tables_had_changed", [False, True])
@pytest.mark.parametrize("reads_before", range(6))
def test_a_save_during_an_exchange_never_sends_a_checkpoint_ahead_of_its_tables(
    worker, reads_before, tables_had_changed
):
    worker, scratch = worker
    if tables_had_changed:
        save(scratch, 2)
    else:  # no episode ended between two saves
        scratch.last.write_text("1 ")
    read_bytes, reads = Path.read_bytes, []

    def read_while_training_goes_on(path):
        if len(reads) == reads_before:
            save(scratch, 3)
        reads.append(path)
        return read_bytes(path)

    with mock.patch.object(Path, "read_bytes", read_while_training_goes_on):
        _, files = worker.exchange(False)
    assert ray_worker.LAST in files
    ray_worker.write_files(HOME.root, files)
    assert_can_resume(HOME)


@pytest.mark.parametrize("to_a_new_worker", [False, True])
@pytest.mark.parametrize("writes", range(6))
def test_a_copy_that_is_cut_between_two_files_can_resume(worker, writes, to_a_new_worker):
    worker, scratch = worker
    save(scratch, 2)
    target, files = (RunPaths("new"), whole_folder(scratch)) if to_a_new_worker else (HOME, worker.exchange(False)[1])
    replacing, written = ray_worker.replacing, []

    def replace_until_cut(path, keep):
        if len(written) == writes:
            raise KeyboardInterrupt
        written.append(path)
        return replacing(path, keep=keep)

    with mock.patch.object(ray_worker, "replacing", replace_until_cut), pytest.raises(KeyboardInterrupt):
        ray_worker.write_files(target.root, files)
    assert_can_resume(target)
    ray_worker.write_files(target.root, files)
    assert assert_can_resume(target) == 2
