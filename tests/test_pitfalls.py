"""Faults that users of other RL libraries have met, each on the smallest input that shows it."""

import itertools
from functools import partial

import pytest
import torch
from gymnasium import spaces
from lightning import Callback
from torch import nn

from lightning_rl import DDPG, DQN, PPO, SAC, TD3, EnvData, InputError, Rollout, Transitions, load
from lightning_rl.callbacks import RunCheckpoint
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from tests.helpers import curves, fit, sampled, tiny
from tests.toy_envs import Counter

LAST = "run/checkpoints/last.ckpt"


def pole(steps, **options):
    return EnvData("CartPole-v1", steps=steps, **{"eval_episodes": 0} | options)


def stored(agent, name):
    buffer = agent.run.stream.buffer
    return buffer.columns[name][: len(buffer)].flatten().tolist()


class Watch(Callback):
    """Notes `look(agent)` after each cycle, by step."""

    def __init__(self, look):
        self.look, self.seen = look, {}

    def on_train_batch_end(self, trainer, agent, *_):
        self.seen[agent.progress.steps] = self.look(agent)


@pytest.mark.parametrize(("terminated", "truncated", "target"), [(False, True, 10), (True, False, 1), (True, True, 1)])
def test_ppo_bootstraps_at_a_time_limit_only(terminated, truncated, target):
    class OneStep(Counter):
        def step(self, action):
            return self.observe(), 1.0, terminated, truncated, {}

    targets = []

    class Valued(PPO):
        def value(self, features):
            return torch.full(features.shape[:-1], 10.0)

        def learn(self, rollout: Rollout):
            targets.extend(self.samples(rollout).value_target.flatten().tolist())

    fit(Valued(gamma=0.9, rollout_steps=1, normalize_reward=False), EnvData(OneStep, steps=1, eval_episodes=0))
    assert targets == pytest.approx([target])


def test_the_successor_at_a_time_limit_is_not_the_reset_observation():
    agent = fit(tiny(TD3, update_every=6), EnvData(Counter, steps=6, eval_episodes=0))
    assert list(zip(stored(agent, "vector"), stored(agent, "next_vector"), strict=True)) == [(0, 1), (1, 2), (2, 3)] * 2


def test_several_envs_store_no_filler_steps():
    limits = itertools.cycle([2, 3])
    agent = fit(
        tiny(TD3, update_every=4), EnvData(lambda: Counter(next(limits)), steps=12, num_envs=2, eval_episodes=0)
    )
    assert agent.progress.steps == 12
    assert stored(agent, "reward") == [1] * 12
    assert stored(agent, "next_vector") == [obs + 1 for obs in stored(agent, "vector")]
    assert sorted(episode.length for episode in agent.progress.episodes) == [2, 2, 2, 3, 3]


def test_td3_target_noise_is_per_row_and_follows_the_action_range():
    torch.manual_seed(0)
    agent = tiny(TD3)
    agent.build_for(spaces.Box(-1, 1, (2,)), spaces.Box(-10, 10, (1,)))
    states = torch.zeros(1000, 2)
    noise = agent.actions(agent.next_action(states)) - agent.actions(agent.target_actor(states))
    assert noise.std() == pytest.approx(2, abs=0.15)
    assert 4.9 < noise.abs().max() <= 5 + 1e-5


def test_the_target_interval_survives_saving_and_loading():
    syncs = []

    class Noting(DQN):
        def build(self):
            super().build()
            self.target_q.follow = lambda tau: syncs.append(self.progress.steps)

    for steps in (140, 260, 380, 500):
        agent = tiny(Noting, target_every=100, update_every=20)
        fit(agent, pole(steps, num_envs=4), "run", ckpt_path=LAST if steps > 140 else None)
    assert load("run").target_every == 100
    assert syncs == [100, 200, 300, 400, 500]


def test_a_hard_sync_copies_batch_norm_statistics():
    agent = fit(tiny(DQN, encoder=nn.BatchNorm1d(4), target_every=1000), pole(60))
    name = "0.vector_network.running_mean"
    assert not torch.equal(agent.q.state_dict()[name], agent.target_q.network.state_dict()[name])
    agent.target_q.follow()
    torch.testing.assert_close(agent.target_q.network.state_dict(), agent.q.state_dict(), rtol=0, atol=0)


def test_exploration_goes_on_from_where_it_was():
    make = partial(tiny, DQN, epsilon={"start": 1, "end": 0, "steps": 1000}, warmup_steps=500, update_every=50)
    fit(make(), pole(600), "run")
    before = []

    class AtStart(Callback):
        def on_train_batch_start(self, trainer, agent, *_):
            before.append((float(agent.current("epsilon")), agent.run.stream.context.policy.warming_up))

    agent = fit(make(), pole(650), "run", ckpt_path=LAST, callbacks=[AtStart()])
    assert before == [(pytest.approx(0.4), False)]
    assert agent.progress.updates == 4 * 4


def test_parallel_evaluation_does_not_favour_short_episodes():
    limits = itertools.cycle([1, 10])
    data = EnvData(lambda: Counter(next(limits)), steps=10, num_envs=2, eval_episodes=4)
    assert fit(tiny(TD3), data).progress.evaluations[-1].mean == 5.5


def test_n_step_returns_stop_at_a_termination_and_at_the_write_position():
    class Rising(Counter):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, float(self.count), *rest

    env = partial(Rising, limit=2, terminate=True, discrete=True)
    agent = fit(tiny(DQN, n_step=3, gamma=0.5, buffer_size=5, update_every=7), EnvData(env, steps=7, eval_episodes=0))
    rows = sampled(agent, *range(5))  # steps 6, 7, 3, 4, 5 of the run
    assert rows.reward.tolist() == [2, 1, 2, 2, 2]
    assert rows.discount.tolist() == [0, 0.5, 0, 0, 0]


@pytest.mark.parametrize(("limit", "target"), [(9, 1), (2, 2)])
def test_the_n_step_bootstrap_is_discounted_once_for_each_step(limit, target):
    env = partial(Counter, limit=limit, reward=0.0, discrete=True)
    agent = fit(tiny(DQN, n_step=3, gamma=0.5), EnvData(env, steps=10, eval_episodes=0))
    agent.target_q.forward = lambda obs: torch.full((len(obs), 2), 8.0)
    batch: Transitions = agent.transitions(sampled(agent, 0))
    assert agent.td_target(batch).tolist() == [target]


@pytest.mark.parametrize("kind", [DDPG, TD3, SAC])
def test_actor_critics_take_n_step_returns_too(kind):
    agent = fit(tiny(kind, n_step=3, gamma=0.5), EnvData(partial(Counter, limit=9), steps=10, eval_episodes=0))
    rows = sampled(agent, 0)
    assert (rows.reward.item(), rows.discount.item(), rows.next_vector.item()) == (1.75, 0.125, 3)


def test_resuming_without_the_buffer_refills_it_and_makes_no_burst_of_updates():
    make = partial(tiny, DQN, updates=None, warmup_steps=30)
    fit(make(), pole(100), "run", callbacks=[RunCheckpoint(buffer=False)])
    updates = Watch(lambda agent: agent.progress.updates)
    fit(make(), pole(150), "run", ckpt_path=LAST, callbacks=[updates])
    assert updates.seen == {110: 80, 120: 80, 130: 90, 140: 100, 150: 110}


def test_a_new_budget_and_learning_rate_apply_on_resume_and_other_changes_are_refused():
    fit(tiny(DQN, lr=0.1), pole(100), "run")
    with pytest.raises(InputError, match=r"cannot change gamma from 0\.99 to 0\.5"):
        fit(tiny(DQN, lr=0.1, gamma=0.5), pole(200), "run", ckpt_path=LAST)
    before = read_checkpoint(LAST)["state_dict"]
    agent = fit(tiny(DQN, lr=0), pole(200), "run", ckpt_path=LAST)
    assert agent.progress.steps == 200
    assert all(torch.equal(before[f"q.{name}"], value) for name, value in agent.q.state_dict().items())


@pytest.mark.parametrize("kind", [DQN, TD3, SAC])
def test_saves_and_curves_count_env_steps_whatever_the_number_of_optimisers(kind):
    saved = []

    class Saves(Callback):
        def on_save_checkpoint(self, trainer, agent, checkpoint):
            saved.append((agent.progress.steps, trainer.global_step))

    data = EnvData("CartPole-v1" if kind is DQN else "Pendulum-v1", steps=300, eval_episodes=1)
    fit(tiny(kind, update_every=50), data, "run", callbacks=[RunCheckpoint(every=100), Saves()])
    assert saved == [(100, 2), (200, 4), (300, 6)]
    assert read_checkpoint(LAST)[SECTION]["progress"]["steps"] == 300
    assert {points[-1][0] for tag, points in curves("run").items() if tag.startswith(("loss", "eval", "time"))} == {300}


def test_ppo_passes_over_every_row_and_starts_each_rollout_at_ratio_one():
    batches = []

    class Noting(PPO):
        def update(self, batch, **flags):
            ratio = (self.distribution(batch.obs).log_prob(batch.action) - batch.log_prob).exp()
            batches.append((batch.action.flatten().tolist(), ratio.detach()))
            super().update(batch, **flags)

    fit(Noting(rollout_steps=8, batch_size=4, passes=3, lr=0.01), EnvData("Pendulum-v1", steps=24, eval_episodes=0))
    assert len(batches) == 18
    for first in (0, 6, 12):
        used = [action for actions, _ in batches[first : first + 6] for action in actions]
        assert [used.count(action) for action in set(used)] == [3] * 8
        torch.testing.assert_close(batches[first][1], torch.ones(4))
        assert not torch.allclose(batches[first + 5][1], torch.ones(4))


def test_the_seed_decides_the_warm_up():
    runs = [
        fit(tiny(TD3, warmup_steps=50), EnvData("Pendulum-v1", steps=50, eval_episodes=0), seed=seed)
        for seed in (1, 1, 2)
    ]
    for column in ("action", "vector"):
        assert stored(runs[0], column) == stored(runs[1], column) != stored(runs[2], column)


def test_acting_before_there_are_networks_says_what_to_do():
    with pytest.raises(InputError, match=r"no networks yet.*Fit it"):
        TD3().policy()
