import shutil

import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import load_results

from lightning_rl.experiments.report.curves import task_curves
from lightning_rl.experiments.report.grouping import group_runs
from lightning_rl.experiments.report.logs import read_scalars
from lightning_rl.experiments.report.runs import find_runs, read_run
from lightning_rl.experiments.report.scores import score_task
from lightning_rl.utils.errors import InputError
from tests.report.folders import write_run


def methods(*paths, monitor_env=None):
    notes = []
    tasks = group_runs(find_runs(paths, monitor_env, notes), notes)
    return {(task.title, method.label): len(method.runs) for task in tasks for method in task.methods}, " ".join(notes)


def test_a_log_cut_at_any_byte_never_gives_a_wrong_row(tmp_path):
    log = write_run(tmp_path / "run") / "episodes.csv"
    text = "step,return,length\n10,-1.5e1,10\n25,275,1.5e+1\n"
    for size in range(len(text) + 1):
        log.write_text(text[:size])
        whole_rows = ("e1,1" in text[:size]) + ("275,1" in text[:size])
        assert read_run(log.parent).episodes.tolist() == [[10, -15], [25, 275]][:whole_rows]


def test_a_log_saved_by_a_spreadsheet_reads_the_same(tmp_path):
    log = write_run(tmp_path / "run") / "episodes.csv"
    log.write_bytes(b'\xef\xbb\xbfStep, return,length\r\n20,"2",10\r\n,,\r\n\r\n10,1,10')
    assert read_run(log.parent).episodes.tolist() == [[10, 1], [20, 2]]


def test_tables_that_a_spreadsheet_held_open_are_read_from_their_stand_ins(tmp_path):
    folder = write_run(tmp_path / "run", evaluations=[1])
    (folder / "metrics.csv").write_text("step,loss\n10,1\n")
    (folder / "metrics.csv.pending").write_text("step,loss\n10,1\n20,2\n")
    (folder / "episodes.csv.pending").write_text("step,return,length\n10,7,10\n")
    (folder / "evaluations.csv.pending").write_text("step,mean,std\n100,8,0\n")
    run = read_run(folder)
    assert (run.episodes.tolist(), run.evaluations.tolist()) == ([[10, 7]], [[100, 8]])
    assert read_scalars(folder)["loss"].tolist() == [[10, 1], [20, 2]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("episodes.csv", "step,return,length\n1,2,1\n\n2,oops,1\n", "line 4: 'oops' under return"),
        ("episodes.csv", "step;return;length\n1;2;1\n", "expected the header step,return,length"),
        ("episodes.csv", "step,return,length\n1,2,5,1\n", "more fields"),
        ("episodes.csv", "step,return,length\n,2,1\n", "without a step"),
        ("config.yaml", "model: [", "line 1"),
        ("config.yaml", "model: 1", "model.class_path"),
        ("monitor.csv", "r,l,t\n1,2,3\n", "Monitor header"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, text, message):
    (write_run(tmp_path / "run") / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        methods(tmp_path)


@pytest.mark.parametrize("summary", ['{"status": "fini', '{"status": "finished", "steps": 10}'])
def test_a_half_written_or_stale_summary_means_running(tmp_path, summary):
    (write_run(tmp_path / "run") / "summary.json").write_text(summary)
    assert read_run(tmp_path / "run").status == "running"


def test_seeds_pool_across_folders_and_spellings(tmp_path):
    write_run(tmp_path / "a", model={"clip": 1}, other={"out": "a", "trainer": {"default_root_dir": "a"}})
    write_run(tmp_path / "b", seed=1, model={"clip": 1.0}, algorithm="lightning_rl.algorithms.ppo.PPO")
    (tmp_path / "summary.json").write_text("{}")
    (tmp_path / "trials.csv").touch()
    assert methods(tmp_path) == ({("CartPole-v1", "PPO"): 2}, "")


@pytest.mark.parametrize(
    ("change", "labels"),
    [
        ({"model": {"lr": 0.1}}, ["PPO (lr=0.0003)", "PPO (lr=0.1)"]),
        ({"model": {"lr": {"start": 1, "end": 0}}}, ["PPO (lr=0.0003)", "PPO (lr.end=0, lr.start=1)"]),
        ({"steps": 5}, ["PPO (steps=100000)", "PPO (steps=5)"]),
        ({"other": {"trainer": {"devices": 2}}}, ["PPO (trainer.devices=unset)", "PPO (trainer.devices=2)"]),
        ({"algorithm": "mine.PPO"}, ["PPO (class_path=lightning_rl.PPO)", "PPO (class_path=mine.PPO)"]),
        ({"model": {"hidden": [64] * 9, "lr": 0.1}}, ["PPO (a)", "PPO (b)"]),
    ],
)
def test_different_settings_are_different_methods(tmp_path, change, labels):
    write_run(tmp_path / "a/seed_0")
    write_run(tmp_path / "b/seed_1", seed=1, **change)
    assert methods(tmp_path)[0] == {("CartPole-v1", label): 1 for label in labels}


def test_envs_and_datasets_are_kept_apart(tmp_path):
    write_run(tmp_path / "a", dataset="expert/data.hdf5")
    write_run(tmp_path / "b", dataset="./expert/data.hdf5", seed=1)
    write_run(tmp_path / "c", dataset="random/data.hdf5")
    write_run(tmp_path / "d", env="one:Plant-v0")
    write_run(tmp_path / "e", env="two:Plant-v0")
    found, notes = methods(tmp_path)
    assert found == {
        ("CartPole-v1, expert/data.hdf5", "PPO"): 2,
        ("CartPole-v1, random/data.hdf5", "PPO"): 1,
        ("Plant-v0", "PPO (env_module=one)"): 1,
        ("Plant-v0", "PPO (env_module=two)"): 1,
    }
    assert "may not be comparable" in notes


@pytest.mark.parametrize(
    ("change", "apart_by"),
    [
        ({"env_kwargs": {"g": 5}}, ["training", "evaluation"]),
        ({"max_episode_steps": 9}, ["training", "evaluation"]),
        ({"wrappers": [{"ClipReward": {"max_reward": 1}}]}, ["training", "evaluation"]),
        ({"env_kwargs": {"g": 5}, "eval_env_kwargs": {}}, ["training"]),
        ({"eval_scenarios": [{"day": 1}]}, ["evaluation"]),
        ({"wrappers": [{"FrameStackObservation": {"stack_size": 2}}], "env": "envpool:CartPole-v1"}, []),
    ],
)
def test_methods_are_ranked_together_only_on_one_env(tmp_path, change, apart_by):
    write_run(tmp_path / "a", evaluations=[1])
    write_run(tmp_path / "b", evaluations=[2], **change)
    [task] = group_runs(find_runs([tmp_path], None, []), [])
    for metric in ("training", "evaluation"):
        result = score_task(task_curves(task, metric, 1, None, []), [], 0, notes := [])
        assert (len(result.comparisons), len(notes)) == ((0, 1) if metric in apart_by else (1, 0))


@pytest.mark.parametrize("source", [{"env": "<partial>"}, {"env": "<<lambda>>"}, {"dataset": "<arrays>"}])
def test_anonymous_envs_and_datasets_pool_only_within_a_folder_and_with_a_note(tmp_path, source):
    for seed, folder in enumerate(["one/a", "one/b", "two/a"]):
        write_run(tmp_path / folder, seed=seed, **source)
    found, notes = methods(tmp_path)
    assert list(found.values()) == [2, 1]
    assert "assumed to share one" in notes


def test_a_run_that_is_older_than_a_setting_pools_with_those_that_have_its_default(tmp_path):
    for seed, model in enumerate([{}, {"n_step": 1}, {"n_step": 3}]):
        write_run(tmp_path / str(seed), seed=seed, algorithm="lightning_rl.TD3", model=model)
    assert methods(tmp_path)[0] == {("CartPole-v1", "TD3 (n_step=1)"): 2, ("CartPole-v1", "TD3 (n_step=3)"): 1}


@pytest.mark.posix
def test_a_run_counts_once_however_it_is_reached(tmp_path):
    run = write_run(tmp_path / "runs/seed_0")
    (tmp_path / "link").symlink_to(run)
    (run / "loop").symlink_to(tmp_path)
    assert methods(tmp_path, run, tmp_path / "link") == ({("CartPole-v1", "PPO"): 1}, "")


def test_a_repeated_seed_counts_only_if_it_went_differently(tmp_path):
    write_run(tmp_path / "a", [1, 2])
    write_run(tmp_path / "b", [1, 2, 3])
    write_run(tmp_path / "c", [1, 5, 3])
    found, notes = methods(tmp_path)
    assert found == {("CartPole-v1", "PPO"): 2}
    assert f"Left out {tmp_path / 'a'}: it repeats {tmp_path / 'b'}" in notes
    assert "Both count" in notes


def test_real_monitor_files_match_their_own_loader(tmp_path):
    envs = make_vec_env("CartPole-v1", n_envs=3, seed=0, monitor_dir=str(tmp_path))
    envs.reset()
    for step in range(100):
        envs.step([0, 1, step % 2])
    envs.close()
    expected = load_results(str(tmp_path))
    (run,) = find_runs([tmp_path, *tmp_path.iterdir()], None, [])
    assert run.env == "CartPole-v1"
    assert run.episodes.T.tolist() == [expected["l"].cumsum().tolist(), expected["r"].tolist()]


def test_monitor_runs_pool_only_by_a_final_number(tmp_path):
    names = ["ppo/seed_0/", "ppo/seed_1/", "a2c/", "lr_0.1/", "lr_0.3/", "dqn_1.", "dqn_12."]
    for index, name in enumerate(names):
        path = tmp_path / f"{name}monitor.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#{{"t_start": {index}, "env_id": "None"}}\nr,l,t\n1,5,0.1\n')
    shutil.copytree(tmp_path / "ppo/seed_0", tmp_path / "ppo/seed_2")
    found, notes = methods(tmp_path, monitor_env="Plant-v0")
    counts = {"ppo": 2, "a2c": 1, "lr_0.1": 1, "lr_0.3": 1, "dqn": 2}
    assert found == {("Plant-v0", f"SB3 ({name})"): count for name, count in counts.items()}
    assert "record no settings" in notes
    assert "--monitor_env" in methods(tmp_path / "a2c")[1]


def test_a_surplus_field_is_found_deep_in_a_table_that_is_read_in_pieces(tmp_path):
    log, piece = write_run(tmp_path / "run") / "episodes.csv", 2**18
    log.write_text("step,return,length\n" + "1,2,1\n" * piece + "1,2,5,1\n1,2,1\n")
    with pytest.raises(InputError, match=f"line {piece + 2}"):
        read_run(log.parent)
