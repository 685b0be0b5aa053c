"""Memory and files follow the job, and tiny rounds share a cycle without changing what is learned."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from lightning import Callback

from lightning_rl import DQN, PPO, SAC, TD3, EnvData, load
from lightning_rl.callbacks import StopOnReward
from lightning_rl.experiments.export import export_policy
from lightning_rl.networks import normalizers
from lightning_rl.networks.one_hot import OneHot
from lightning_rl.runs import episodes
from tests.batched.envs import SavedCounters
from tests.helpers import assert_same_run, assert_same_weights, fit, tiny
from tests.toy_envs import Counter, Sampled

LAST = Path("run/checkpoints/last.ckpt")


def short_episodes(steps, folder="run", **options):
    data = EnvData(partial(Counter, 1), steps, eval_episodes=0, eval_every=10**6)
    return fit(tiny(PPO, rollout_steps=200, batch_size=200), data, folder, **options)


def test_the_checkpoint_does_not_grow_with_episodes_and_the_table_survives_a_resume():
    short_episodes(2000)  # by the next run, the ranges of what was seen have reached their full size
    short_episodes(2200, ckpt_path=LAST)  # pickle shares fewer strings after a resume, so both sizes come from one
    size = LAST.stat().st_size
    with Path("run/episodes.csv").open("a") as table:
        table.write("2201,1.0,1\n22")  # as a killed run leaves it
    agent = short_episodes(3000, ckpt_path=LAST)
    assert LAST.stat().st_size < size + 100
    assert [episode.step for episode in agent.progress.episodes] == list(range(1, 3001))
    assert list(load(LAST).progress.episodes) == list(agent.progress.episodes)
    short_episodes(3200, "elsewhere", ckpt_path=LAST)
    short_episodes(3200, "whole")
    assert_same_run("whole", "elsewhere")


def test_a_table_that_does_not_match_is_kept_and_a_lone_checkpoint_resumes():
    short_episodes(400)
    shutil.copy(LAST, "alone.ckpt")
    Path("run/episodes.csv").write_text("my notes")
    for folder, checkpoint in (("run", LAST), ("other", "alone.ckpt")):
        with pytest.warns(UserWarning, match="starts at episode 301"):
            assert len(short_episodes(600, folder, ckpt_path=checkpoint).progress.episodes) == 600
    assert Path("run/episodes.csv.1.old").read_text() == "my notes"
    short_episodes(800, ckpt_path=LAST)
    assert np.loadtxt("run/episodes.csv", delimiter=",", skiprows=1)[:, 0].tolist() == list(range(301, 801))


def test_a_batched_runs_table_lists_every_episode_and_memory_holds_only_the_newest(monkeypatch):
    monkeypatch.setattr(episodes, "MOST_HELD", 1000)

    def run(steps, folder, **options):
        data = EnvData(SavedCounters, steps, num_envs=64, vectorized=True, eval_episodes=0)
        return fit(tiny(PPO, rollout_steps=25, batch_size=1600), data, folder, **options)

    played = run(32_000, "whole").progress.episodes
    assert len(played) > 9000 and len(played) - played.first < 4000
    with pytest.warns(UserWarning, match="are not in memory"):
        assert played[:5] == []
    rows = np.loadtxt("whole/episodes.csv", delimiter=",", skiprows=1)
    assert len(rows) == len(played) and rows[:, 2].sum() > 0.98 * 32_000
    run(16_000, "run")
    run(32_000, "run", ckpt_path=LAST)
    assert_same_run("whole", "run")


def test_replay_reserves_only_what_the_run_can_fill_and_grows_with_the_budget():
    data = partial(EnvData, partial(Sampled, spaces.Box(-1, 1, (5000,)), spaces.Discrete(2)), eval_episodes=0)
    assert fit(tiny(DQN), data(steps=30), "run").run.stream.buffer.bytes_needed() < 2e6
    resumed, whole = fit(tiny(DQN), data(steps=90), "run", ckpt_path=LAST), fit(tiny(DQN), data(steps=90))
    assert_same_weights(resumed.state_dict(), whole.state_dict())

    class Extend(Callback):
        def on_train_start(self, trainer, agent):
            agent.progress.budget = 90

    grown = fit(tiny(DQN, epsilon=0.1), data(steps=30), callbacks=[Extend()])
    assert_same_weights(grown.state_dict(), fit(tiny(DQN, epsilon=0.1), data(steps=90)).state_dict())


@pytest.mark.parametrize("kind", [DQN, PPO, SAC])
def test_a_large_choice_stays_an_index_and_learns_what_one_hot_would(kind, monkeypatch):
    space = spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2000, start=5), spaces.Box(-1, 1, (2,))])
    env = partial(Sampled, space, spaces.Box(-1, 1, (1,)) if kind is SAC else spaces.Discrete(2))
    with monkeypatch.context() as patch:
        patch.setattr(OneHot, "expanded", lambda _: pytest.fail("it was expanded"))
        indexed = fit(tiny(kind), EnvData(env, 50, eval_episodes=1), "run")
        export_policy(indexed, "policy.pt2")
    assert indexed.preprocessor.width == 6
    monkeypatch.setattr(normalizers, "MOST_EXPANDED", 10**6)
    expanded = fit(tiny(kind), EnvData(env, 50, eval_episodes=1))
    assert expanded.preprocessor.width == 2005
    torch.testing.assert_close(indexed.state_dict(), expanded.state_dict(), atol=1e-5, rtol=1e-4)
    obs = space.sample()
    np.testing.assert_allclose(load("run").policy()(obs), indexed.policy()(obs), atol=1e-6)


def test_any_other_use_of_indexed_features_sees_the_one_hot_tensor():
    features, expected = OneHot(torch.tensor([[0.5, 2.0]]), {1: 3}), torch.tensor([[0.5, 0, 0, 1]])
    assert torch.equal(torch.cat([features, 2 * features - 1], dim=1), torch.cat([expected, 2 * expected - 1], dim=1))
    assert (features.shape, features[0, 3], features.sum()) == ((1, 4), 1, 1.5)


def alternating(steps, folder, **options):
    data = EnvData("Pendulum-v1", steps, max_episode_steps=9, eval_every=70, eval_episodes=1)
    return fit(tiny(TD3, update_every=1, updates=1, lr={"start": 0.01, "end": 0, "steps": 99}), data, folder, **options)


def test_alternating_rounds_share_cycles_and_learn_the_same():
    shared, apart = alternating(153, "shared"), alternating(153, "apart", max_steps=1000)
    assert (shared.progress.cycles, apart.progress.cycles) == (5, 153)
    assert_same_weights(shared.state_dict(), apart.state_dict())
    assert list(shared.progress.episodes) == list(apart.progress.episodes)
    assert shared.progress.evaluations == apart.progress.evaluations
    assert [each.step for each in shared.progress.evaluations] == [70, 140, 153]


@pytest.mark.parametrize("stop", [33, 50, 61, 70])
def test_a_run_that_ended_within_a_shared_cycle_goes_on_exactly(stop):
    alternating(stop, "run")
    resumed, whole = alternating(153, "run", ckpt_path=LAST), alternating(153, "whole")
    assert_same_weights(resumed.state_dict(), whole.state_dict())
    assert resumed.progress.evaluations[-3:] == whole.progress.evaluations


def test_a_return_reached_within_a_shared_cycle_stops_the_run_at_its_end():
    agent = alternating(153, "run", callbacks=[StopOnReward(-1e9, window=2)])
    assert (agent.progress.steps, agent.run.status, agent.run.best.step) == (50, "solved", 50)


def test_an_env_that_follows_the_run_is_told_of_every_episode_within_a_shared_cycle():
    told = []

    class Following(Counter):
        def follow_run(self, seed, episodes):
            told.append(episodes)

    fit(tiny(TD3, update_every=1, updates=1), EnvData(Following, 60, eval_episodes=0))
    assert told == list(range(21))
