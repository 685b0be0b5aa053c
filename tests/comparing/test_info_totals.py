"""Sums and means in `log_info`, on the curves and in the tables."""

from pathlib import Path

import pandas as pd
import pytest

from lightning_rl import PPO, EnvData
from lightning_rl.experiments.policies import play_episodes
from tests.batched.envs import MODES, SavedCounters, limit_of
from tests.comparing.envs import Rising, Shop, shops
from tests.helpers import curves, fit, tiny

KEYS = ["hour", "sum(hour)", "mean(hour)", "sum(sold)", "sum(rush)", "mean(rush)"]


class Timed(SavedCounters):
    """Reports the step's number, and nonsense for a step that only resets."""

    def step(self, actions):
        obs, reward, terminated, truncated, info = super().step(actions)
        if "final_info" in info:
            info["final_info"]["time"] = reward
            return obs, reward, terminated, truncated, info | {"time": reward + 50 * (terminated | truncated)}
        return obs, reward, terminated, truncated, info | {"time": reward}


class SavedShop(Shop):
    """Restores itself, and reports a count that outlives episodes."""

    steps = 0

    def step(self, action):
        self.steps += 1
        *outcome, info = super().step(action)
        return *outcome, info | {"sold": self.steps}

    def state_dict(self):
        return {"steps": self.steps, "hour": self.hour, "day": self.day}

    def load_state_dict(self, state):
        vars(self).update(state)


FORMS = {
    "single": {"env": Shop},
    "workers": {"env": Shop, "num_envs": 2, "subprocesses": True},
    "restores itself": {"env": SavedShop},
    "batched": {"env": shops, "num_envs": 2, "vectorized": True, "env_kwargs": {"mode": "SameStep"}},
}


def test_totals_of_an_episode():
    odd, even = play_episodes(Rising, EnvData(Shop, log_info=KEYS, eval_scenarios=[{"day": 1}, {"day": 2}]))
    assert even.info == {"hour": 3, "sum(hour)": 6, "mean(hour)": 2, "sum(sold)": 6}
    assert odd.info == even.info | {"sum(rush)": 2, "mean(rush)": 2}


@pytest.mark.parametrize("tensors", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_totals_in_every_kind_of_batch(mode, tensors):
    options = {"env_kwargs": {"mode": mode.value, "tensors": tensors}, "log_info": ["sum(time)", "mean(time)"]}
    episodes = fit(
        tiny(PPO), EnvData(Timed, 80, num_envs=4, vectorized=True, eval_episodes=0, **options)
    ).progress.episodes
    assert {episode.length for episode in episodes} == set(map(limit_of, range(4)))
    for _, total, length, info in episodes:
        assert (info["sum(time)"], info["mean(time)"]) == (total, (length + 1) / 2)


@pytest.mark.filterwarnings("ignore:Only some episodes")
@pytest.mark.parametrize("form", FORMS)
def test_totals_reach_curves_and_tables_and_survive_a_resume(form):
    def train(folder, steps, **options):
        every = 10 * FORMS[form].get("num_envs", 1)  # a round, after which the episodes of three steps are open
        scenarios = [{"day": 1}, {"day": 2}]
        data = EnvData(**FORMS[form], steps=steps * every, eval_every=every, eval_scenarios=scenarios, log_info=KEYS)
        fit(tiny(PPO), data, folder, **options)

    train("whole", 2)
    tables = (pd.read_csv(f"whole/{name}_info.csv") for name in ("episodes", "evaluations"))
    episodes, evaluations = (table.rename(columns={f"info/{key}": key for key in KEYS}) for table in tables)
    assert episodes.iloc[:, :3].equals(pd.read_csv("whole/episodes.csv"))
    assert (episodes[KEYS[:3]] == [3, 6, 2]).all(axis=None) and set(episodes["sum(rush)"]) == {0, 2}
    assert evaluations[["sum(hour)", "sum(rush)", "mean(rush)"]].to_numpy().tolist() == [[6, 1, 2]] * 2
    assert {value for tag in ("train", "eval") for _, value in curves("whole")[f"{tag}/sum(hour)"]} == {6}
    if form == "workers":
        return  # they run the same code as a single env, and take long to start
    train("broken", 1)
    with Path("broken/episodes_info.csv").open("a") as table:
        table.write("999,1,3,3,6,2,1,0,\n100")  # as a run does that is killed after its checkpoint
    train("broken", 2, ckpt_path="broken/checkpoints/last.ckpt")
    for name in ("episodes_info.csv", "evaluations_info.csv"):
        assert Path("broken", name).read_text() == Path("whole", name).read_text()
