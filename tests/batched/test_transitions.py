"""What is stored and learned from a batched env is what the same envs give when stepped singly."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from lightning import Callback

from lightning_rl import DQN, PPO, SGEE, TD3, EnvData
from lightning_rl.data.batches import sort_by_env
from lightning_rl.data.columns import ColumnSpec, Recorder
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from tests.batched.envs import FORMS, LIMITS, MODES, Counters, Numbered, limit_of, synced, terminates
from tests.helpers import assert_same_weights, curves, fit, sampled, tiny

every_batch = pytest.mark.parametrize(("form", "mode"), list(itertools.product(FORMS, MODES)))


def batch(form, mode, steps=120, num_envs=4, discrete=False, **options):
    env, arguments = FORMS[form]
    options = {"eval_episodes": 0, "env_kwargs": arguments | {"mode": mode.value, "discrete": discrete}} | options
    return EnvData(env, steps, num_envs=num_envs, vectorized=True, **options)


def assert_true_transitions(obs, reward, discount, next_obs):
    env, count = obs.reshape(-1, 2).T
    is_last = count + 1 == torch.tensor([limit_of(each) for each in env])
    assert next_obs.reshape(-1, 2).tolist() == torch.stack([env, count + 1], dim=1).tolist()
    assert reward.flatten().tolist() == (count + 1).tolist()
    assert discount.flatten().tolist() == (0.5 * ~(is_last & terminates(env))).tolist()
    return is_last


@every_batch
def test_replay_holds_each_envs_own_steps_in_order_and_nothing_else(form, mode):
    agent = fit(tiny(TD3, gamma=0.5, update_every=12), batch(form, mode), "run")
    rows = sampled(agent, *range(len(agent.run.stream.buffer)))
    assert rows.count == agent.progress.steps == 120
    is_last = assert_true_transitions(rows.vector, rows.reward, rows.discount, rows.next_vector)
    for env, limit in enumerate(LIMITS):
        counts = rows.vector[rows.vector[:, 0] == env, 1].tolist()
        assert counts == [step % limit for step in range(len(counts))] != []
    expected = [(int(row) + 1, int(rows.next_vector[row, 1])) for row in is_last.nonzero()]
    episodes = agent.progress.episodes
    assert [(each.step, each.length) for each in episodes] == expected
    assert [each.total_reward for each in episodes] == [length * (length + 1) / 2 for _, length in expected]
    assert [each.info for each in episodes] == [{"is_success": 1} if length == 10 else {} for _, length in expected]


@every_batch
def test_a_rollout_has_true_successors_and_ends_wherever_its_next_step_does_not_follow(form, mode):
    seen = []

    class Noting(PPO):
        def learn(self, rollout):
            seen.append(rollout)
            super().learn(rollout)

    fit(tiny(Noting, gamma=0.5, normalize_obs=False, normalize_reward=False), batch(form, mode))
    assert [rollout.reward.shape for rollout in seen] == [(10, 4)] * 3
    for rollout in seen:
        is_last = assert_true_transitions(rollout.obs, rollout.reward, rollout.discount, rollout.next_obs).view(10, 4)
        follows = (rollout.next_obs[:-1] == rollout.obs[1:]).all(dim=-1)
        assert (follows | rollout.end[:-1]).all() and rollout.end[is_last].all()
        if mode.value != "NextStep" or form == "sync":
            assert torch.equal(rollout.end, is_last)
    for env, limit in enumerate(LIMITS):  # no step is dropped or learned twice
        counts = torch.cat([rollout.obs[rollout.obs[..., 0] == env][:, 1] for rollout in seen]).tolist()
        assert sorted(counts) == sorted(step % limit for step in range(len(counts)))


@every_batch
def test_n_step_returns_follow_each_envs_own_episode(form, mode):
    agent = fit(tiny(DQN, gamma=0.5, n_step=3, buffer_size=50, update_every=12), batch(form, mode, discrete=True))
    rows = sampled(agent, *(np.arange(70, 100) % 50))  # whose successors have all been written
    for (env, count), reward, (next_env, next_count) in zip(
        rows.vector.tolist(), rows.reward, rows.next_vector, strict=True
    ):
        last = min(count + 3, limit_of(env))
        assert (next_env, next_count) == (env, last)
        assert reward == sum(0.5**age * paid for age, paid in enumerate(range(int(count) + 1, int(last) + 1)))


@every_batch
def test_sgee_puts_whole_episodes_together(form, mode):
    episodes = []

    class Noting(SGEE):
        def admit(self, episode):
            episodes.append(episode.vector.T.tolist())
            return super().admit(episode)

    agent = fit(tiny(Noting, warmup_steps=0, updates=1), batch(form, mode))
    assert len(episodes) == len(agent.progress.episodes) > 10
    assert all((envs, counts) == (envs[:1] * len(envs), list(range(limit_of(envs[0])))) for envs, counts in episodes)


@every_batch
def test_evaluation_does_not_favour_short_episodes(form, mode):
    fit(tiny(TD3), batch(form, mode, 12, eval_episodes=8), "run")
    logged = {tag: points[-1][1] for tag, points in curves("run").items()}
    assert (logged["eval/length"], logged["eval/is_success"]) == (np.mean(LIMITS), 0.25)
    assert logged["eval/return"] == np.mean([limit * (limit + 1) / 2 for limit in LIMITS])


@every_batch
def test_memory_and_the_running_return_start_afresh_with_each_episode(form, mode):
    class Counting(PPO):
        def build(self):
            super().build()
            self.memory_size = 1

        def act_with_memory(self, obs, memory, reward, mode):
            return self.act(obs, explore=True), memory + 1

    class Check(Callback):
        def on_train_batch_start(self, trainer, agent, cycle, _):
            rows = cycle.first.fresh
            assert rows.memory[:, 0].tolist() == rows.vector[:, 1].tolist()
            expected = [
                sum(0.5**age * (last - age) for age in range(int(last))) for last in rows.next_vector[:, 1].tolist()
            ]
            assert rows.running_return.tolist() == pytest.approx(expected)

    assert (
        fit(tiny(Counting, gamma=0.5, steady_scaling=False), batch(form, mode), callbacks=[Check()]).progress.cycles
        == 3
    )


@pytest.mark.parametrize("kind", [PPO, TD3])
@pytest.mark.parametrize("mode", MODES)
def test_a_sync_vector_env_trains_the_same_weights_as_its_envs_alone(kind, mode):
    numbers = itertools.count(-1)  # the first is made only for its spaces
    alone = EnvData(lambda: Numbered(next(numbers) % 4), 120, num_envs=4, eval_episodes=0)
    alone.require_usable = lambda: None  # which would make two more
    together = EnvData(synced, 120, num_envs=4, eval_episodes=0, vectorized=True, env_kwargs={"mode": mode.value})
    assert_same_weights(*(fit(tiny(kind), data).state_dict() for data in (alone, together)))


@pytest.mark.parametrize("kind", [PPO, TD3])
def test_the_largest_batch_trains(kind):
    agent = tiny(kind, batch_size=2**15, **{"rollout_steps": 2} if kind is PPO else {})
    fit(agent, EnvData(Counters, 2**17, num_envs=2**16, vectorized=True, eval_episodes=4))
    assert (agent.progress.steps, agent.progress.evaluations[-1].mean) == (2**17, 22.5)
    assert agent.progress.updates > 0 and len(agent.progress.episodes) >= 2**14


@pytest.mark.parametrize("last", [255, 256, 2**16 - 1, 2**16])
def test_rows_sort_by_env_in_time_order_whatever_the_number_of_envs(last):
    env, order = sort_by_env(torch.tensor([last, 0, 1, last, 0]))
    assert (env.tolist(), order.tolist()) == ([0, 0, 1, last, last], [1, 4, 2, 0, 3])


def test_what_passes_between_steps_is_written_in_place():
    agent = tiny(PPO, recurrent=4)
    collector = agent.prepare(batch("torch", AutoresetMode.SAME_STEP)).collector
    collector.open(agent.policy(explore=True), Progress(seed=0), Ranks())
    reward, memory = collector.carry
    rows = collector.collect(2)
    assert reward.tolist() == [1, 2, 2, 2]
    assert memory.any() and torch.equal(memory, (rows.next_memory * ~rows.end[:, None])[4:])


def test_two_recorders_of_one_class_each_run_and_keep_their_state():
    class Count(Recorder):
        def __init__(self, name, stride):
            self.name, self.stride, self.total = name, stride, 0

        def record(self, steps):
            self.total += self.stride
            return {self.name: torch.full_like(steps.discount, self.total)}

        def state(self):
            return self.total

    class Counting(TD3):
        def make_columns(self, data):
            return [ColumnSpec(name, Count(name, stride)) for name, stride in (("ones", 1), ("tens", 10))]

    stream = fit(tiny(Counting, warmup_steps=100), EnvData(Numbered, 20, env_kwargs={"number": 2})).run.stream
    rows = stream.buffer.gather(np.array([0, 19]))
    assert (rows.ones.tolist(), rows.tens.tolist()) == ([1, 2], [10, 20])
    assert list(stream.collector.state()["recorders"].values()) == [2, 20]


@pytest.mark.parametrize("kind", [PPO, TD3])
def test_a_declared_column_reaches_the_update_and_survives_a_resume(kind):
    class Doubled(Recorder):
        def record(self, steps):
            return {"double": 2 * steps.vector[..., 1], "next_double": 2 * steps.next_vector[..., 1]}

    class Wanting(kind):
        def make_columns(self, data):
            own = ColumnSpec("double", recorder := Doubled()), ColumnSpec("next_double", recorder, reach="round")
            return [*super().make_columns(data), *own]

        def extra_columns(self):
            return ("next_double",)

        def check(self, batch):
            assert torch.equal(batch.double, 2 * batch.obs[..., 1])
            assert torch.equal(batch.next_double, 2 * batch.next_obs[..., 1])
            checked.append(batch._fields[:5])

        def learn(self, rollout):
            self.check(rollout)

        def update(self, batch, **flags):
            self.check(batch)
            super().update(batch, **flags)

    settings = {"normalize_obs": False} | ({"n_step": 2} if kind is TD3 else {})
    for steps, checkpoint in ((40, None), (80, "run/checkpoints/last.ckpt")):
        checked = []
        fit(tiny(Wanting, **settings), batch("numpy", MODES[0], steps), "run", ckpt_path=checkpoint)
        assert set(checked) == {("obs", "action", "reward", "discount", "next_obs")}
