import numpy as np
import pytest

from tests.report.folders import log_scalars, write_run
from tests.report.test_curves import curves

LIMIT, CHANCE = 100, 0.3


def play(envs, env_steps, seed):
    """Rows of a policy that never learns: it succeeds early by chance, and else runs into the time limit."""
    random = np.random.default_rng(seed)
    won = random.random((envs, 60)) < CHANCE
    lengths = np.where(won, random.integers(1, LIMIT // 2, won.shape), LIMIT)
    times = lengths.cumsum(axis=1)
    rows = np.stack([(times - 1) * envs + np.arange(envs)[:, None] + 1, won, lengths], axis=-1)[times <= env_steps]
    return rows[rows[:, 0].argsort()]


def write_played(folder, envs, env_steps, seed=0):
    rows, run = play(envs, env_steps, seed), write_run(folder, seed=seed, num_envs=envs, status=None)
    np.savetxt(run / "episodes.csv", rows, fmt="%d", delimiter=",", header="step,return,length", comments="")
    return rows


@pytest.mark.parametrize(("envs", "runs"), [(8, 40), (512, 20)])
def test_a_policy_that_never_learns_has_a_flat_curve(tmp_path, envs, runs):
    for seed in range(runs):
        write_played(tmp_path / str(seed), envs, 12 * LIMIT + 50, seed)
    band = curves(tmp_path, window=50)[0].band
    assert band.index[0] <= LIMIT * envs
    assert set(band["runs"].loc[: 10 * LIMIT * envs]) == {runs}
    assert band["mean"].to_numpy() == pytest.approx(CHANCE, abs=0.08)


def test_the_mean_over_runs_waits_for_the_one_whose_first_episode_is_long(tmp_path):
    for seed, rows in enumerate(["5,1,5\n105,0,100\n", "100,0,100\n105,1,5\n"]):
        (write_run(tmp_path / str(seed), seed=seed) / "episodes.csv").write_text(f"step,return,length\n{rows}")
    assert curves(tmp_path, window=50)[0].band.index[0] == 100


def test_the_score_is_the_mean_of_each_envs_latest_episodes(tmp_path):
    rows = write_played(tmp_path / "run", 8, 20 * LIMIT)
    [trial] = curves(tmp_path, window=50)[0].trials
    latest = [rows[rows[:, 0] % 8 == env][-7:, 1] for env in range(8)]
    assert (trial.last_step, trial.score) == pytest.approx((rows[-1, 0], np.mean(latest)))


def test_a_run_that_ends_before_its_first_long_episode_gets_no_score(tmp_path):
    write_played(tmp_path / "short", 64, LIMIT - 1)
    write_played(tmp_path / "long", 64, LIMIT, seed=1)
    method, notes = curves(tmp_path, window=50)
    assert [trial.run.path.name for trial in method.trials] == ["long"]
    assert "some of its envs finished no episode" in notes


def test_a_logged_mean_of_episodes_leaves_out_its_unfair_start(tmp_path):
    write_played(tmp_path / "run", 8, 10 * LIMIT)
    for tag in ("train/is_success", "loss/actor"):
        log_scalars(tmp_path / "run", tag, dict.fromkeys(range(100, 8000, 100), 1))
    assert curves(tmp_path, "train/is_success")[0].band.index[0] == 8 * LIMIT
    assert curves(tmp_path, "loss/actor")[0].band.index[0] == 100


def test_monitor_files_of_several_envs_start_fairly_too(tmp_path):
    tables = ["1,1,1\n1,1,2\n1,1,3\n0,10,13\n", "0,10,10\n0,10,20\n"]
    for env, table in enumerate(tables):
        (tmp_path / f"{env}.monitor.csv").write_text(f'#{{"t_start": 0, "env_id": "Rooms-v0"}}\nr,l,t\n{table}')
    [trial] = curves(tmp_path, window=50)[0].trials
    assert trial.steps[0] == 13  # when the second env's first episode ends
