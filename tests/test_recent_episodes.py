"""The mean of recent episodes favours neither short nor long ones, however many envs play."""

import numpy as np
import pytest
from gymnasium import Env, spaces

from lightning_rl import PPO, EnvData, load
from lightning_rl.callbacks import StopOnReward
from lightning_rl.callbacks import episode_tables as tables
from lightning_rl.runs.episodes import Episodes, env_numbers, recent_returns
from lightning_rl.runs.progress import Progress
from tests.helpers import curves, fit, tiny
from tests.report.test_fair_start import CHANCE, LIMIT, play


class Gamble(Env):
    """Pays 1 after one step, or nothing after 30, whatever the action."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wins, self.time = self.np_random.random() < 0.5, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.zeros(1, np.float32), float(self.wins), self.wins or self.time == 30, False, {"is_success": self.wins}


@pytest.mark.parametrize("envs", [1, 8, 1024])
def test_a_run_a_resumed_run_and_a_table_give_the_same_mean(envs):
    rows, episodes, means = play(envs, 8 * LIMIT, seed=0).astype(float), Episodes(), []
    episodes.come_from(envs)
    parts = np.array_split(rows, 9)
    for number, part in enumerate(parts):
        episodes.add(part, {"won": part[:, 1]})
        episodes = Episodes.from_state(episodes.state()) if number % 2 and envs > 1 else episodes
        recent = episodes.recent(20)
        assert recent.get("won") == recent.get("return")
        means.append(recent.get("return", np.nan))
    table = recent_returns(rows[:, 1], env_numbers(rows[:, 0], envs), envs, 20)
    np.testing.assert_allclose(means, table[np.cumsum(list(map(len, parts))) - 1], atol=1e-12)
    if envs > 1000:
        assert table[rows[:, 0] > LIMIT * envs] == pytest.approx(CHANCE, abs=0.05)


def test_no_curve_and_no_stop_goes_by_the_episodes_that_end_first():
    data = EnvData(Gamble, 128 * 60, num_envs=128, eval_episodes=0)
    agent = fit(tiny(PPO, rollout_steps=5, batch_size=640), data, "run", callbacks=[StopOnReward(0.95)])
    assert agent.run.status == "finished"
    assert curves("run")["train/return"][0][0] == 128 * 30
    assert curves("run")["train/return"] == curves("run")["train/is_success"]
    assert load("run/checkpoints/last.ckpt").progress.mean_return(50) == agent.progress.mean_return(50)


def test_a_table_that_lists_a_sample_of_its_episodes_is_taken_up(tmp_path, monkeypatch):
    rows, episodes, path = np.arange(1.0, 301)[:, None].repeat(3, axis=1), Episodes(), tmp_path / "episodes.csv"
    episodes.add(rows, {})
    progress = Progress(steps=300, episodes=Episodes.from_state(episodes.state()))
    path.write_text("step,return,length\n" + tables.episode_lines(rows[::2]))
    assert tables.read_episodes(path, progress) is None
    monkeypatch.setattr(tables, "THINNED_FROM", 100)
    assert tables.read_episodes(path, progress)[:, 0].tolist() == [*range(1, 200, 2), *range(201, 301)]
