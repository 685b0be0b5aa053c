"""Memory in acting, in chunks of a rollout and in windows of replay, mostly with the cell h ← h + o."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from lightning_rl import DQN, PPO, EnvData
from lightning_rl.data.batches import Round, merge_time
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.data.replay.windows import Windows
from lightning_rl.networks.cells import GRU, Cell
from lightning_rl.networks.encoders import Columns, Encoder
from lightning_rl.networks.recurrent import Recurrent, Window
from lightning_rl.spaces.layout import Layout
from tests.helpers import Given, fit, tiny
from tests.masks.envs import Gated

RAW = {"recurrent": 1, "normalize_obs": False, "normalize_reward": False, "lr": 0.0, "gamma": 0.5}


class Adding(Cell):
    def forward(self, inputs, state):
        return state + inputs[:, :1]


class Script(gym.Env):
    """Shows 1, 2, 3 and is cut off at 10; then 4, 5, 6 and so on, in episodes of three steps."""

    observation_space, action_space, shown = gym.spaces.Box(0, 999, (1,)), gym.spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown += 1
        return np.float32([self.shown]), {}

    def step(self, action):
        over = self.shown % 3 == 0
        self.shown += not over
        return np.float32([10 if over else self.shown]), 1.0, False, over, {}


class Watched(PPO):
    def samples(self, rollout):
        samples = super().samples(rollout)
        vars(self).setdefault("seen", []).append(samples)
        return samples


class Summing(Watched):
    def make_cell(self, inputs, width):
        return Adding()

    def make_critic(self, inputs):
        return Columns(0, 1)  # V = h


class SummingDQN(DQN):
    make_cell = Summing.make_cell


def test_memory_restarts_after_an_end_and_bootstraps_from_the_final_observation():
    agent = fit(tiny(Summing, **RAW, rollout_steps=5, gae_lambda=0.0), EnvData(Script, steps=5, eval_episodes=0))
    [samples] = agent.seen
    assert (samples.value_target - samples.advantage).flatten().tolist() == [1, 3, 6, 4, 9]
    assert samples.value_target.flatten().tolist() == [2.5, 4, 1 + 0.5 * 16, 5.5, 8.5]
    chunk = agent.with_history(next(agent.minibatches(samples)))
    assert agent.value(agent.features(chunk.obs)).tolist() == [1, 3, 6, 4, 9]


def test_neither_a_rollouts_end_nor_an_evaluation_changes_the_memory():
    def states(rollout_steps, **options):
        torch.manual_seed(0)
        agent = tiny(Watched, **RAW | {"recurrent": 4}, rollout_steps=rollout_steps)
        fit(agent, EnvData("CartPole-v1", steps=64, **options))
        return torch.cat([samples.obs[..., :8] for samples in agent.seen])

    assert states(64, eval_episodes=0).equal(states(32, eval_every=32, eval_episodes=1))


@pytest.mark.parametrize(("rollout_steps", "recurrent_steps"), [(12, 4), (11, 4), (6, 32)])
def test_unrolling_a_fresh_rollout_gives_the_memory_that_acting_had(rollout_steps, recurrent_steps):
    settings = RAW | {"recurrent": 5, "recurrent_reward": True, "recurrent_steps": recurrent_steps, "passes": 1}
    agent = tiny(Watched, **settings, rollout_steps=rollout_steps)
    fit(agent, EnvData(lambda: Gated("info", "Dict"), steps=60, num_envs=3, action_masks=True, eval_episodes=0))
    samples, learned = agent.seen[-1], set()
    for batch in agent.minibatches(samples):
        features = agent.features(agent.with_history(batch).obs)
        torch.testing.assert_close(features, agent.features(batch.obs), atol=1e-5, rtol=0)
        torch.testing.assert_close(agent.distribution(features).log_prob(batch.action), batch.log_prob)
        learned |= set(batch.advantage.tolist())
    assert learned == set(merge_time(samples).advantage.tolist())


def test_burn_in_sets_the_memory_and_carries_no_gradient():
    steps = torch.tensor([1.0, 2, 3], requires_grad=True)
    window = Window(None, steps.view(3, 1, 1), torch.zeros(3, 1, 0), torch.zeros(3, 1, 1, dtype=bool), burn_in=2)
    [[state, _]] = Recurrent(Encoder(1), Adding(), Layout(own=1), slice(0, 1))(window)
    assert state == 6
    assert torch.autograd.grad(state, steps)[0].tolist() == [0, 0, 1]


def test_the_fast_scan_equals_torchs_cell_with_its_gradients():
    torch.manual_seed(0)
    ours, theirs = GRU(3, 5), nn.GRUCell(3, 5)
    theirs.weight_ih, theirs.bias_ih, theirs.weight_hh = ours.parameters()
    nn.init.zeros_(theirs.bias_hh), nn.init.normal_(theirs.bias_ih)
    inputs = torch.randn(9, 4, 3, requires_grad=True)
    given = inputs, torch.randn(4, 5), torch.rand(9, 4, 1) < 0.15, torch.randn(9, 4, 5)
    weights, results = torch.randn(9, 4, 5), []
    for states in (Cell.unroll(theirs, *given), Cell.unroll(ours, *given), ours.unroll(*given)):
        results.append([states, *torch.autograd.grad((weights * states).sum(), [inputs, *ours.parameters()])])
    torch.testing.assert_close(results[1], results[0])
    torch.testing.assert_close(results[2], results[0])


def drawn(agent, batches):
    stream = agent.run.stream
    block = stream.pipeline.sample(stream.buffer, batches, agent.batch_size, np.random.default_rng(0))
    return map(agent.with_history, agent.batches(Round(None, [block], batches, agent.batch_size)))


@pytest.mark.parametrize("n_step", [1, 2])
def test_windows_stay_within_an_episode_of_one_env_and_before_the_write_position(n_step):
    settings = {"recurrent_steps": 2, "recurrent_burn_in": 2, "recurrent_windows": 3, "buffer_size": 14}
    agent = tiny(SummingDQN, **RAW, **settings, n_step=n_step)
    fit(agent, EnvData(Script, steps=40, num_envs=2, eval_episodes=0))
    seen = set()
    for batch in drawn(agent, 50):
        (before, obs), (after, next_obs) = (agent.q[0](each).T.tolist() for each in (batch.obs, batch.next_obs))
        assert (obs, next_obs) == (batch.obs.packed[:, 0].tolist(), batch.next_obs.packed[:, 0].tolist())
        seen |= set(zip(obs, before, after, strict=True))
    # Replay holds 14 to 20. The start of 14's episode is overwritten, and 20's is still open.
    sums = {14: [14, 29, 39], 15: [29, 39], 16: [16, 33, 51], 17: [33, 51, 61], 18: [51, 61], 19: [19, 39, 60]}
    sums[20] = [39, 60]
    assert seen == {(obs, each[0], each[min(n_step, len(each) - 1)]) for obs, each in sums.items()}


def test_every_step_is_equally_likely_and_padding_never_counts():
    agent = fit(tiny(DQN, recurrent=2), EnvData("CartPole-v1", steps=90, eval_episodes=0))
    buffer, random = agent.run.stream.buffer, np.random.default_rng(0)
    rows = Pipeline(stages=[Windows(3, 16, windows=4)]).sample(buffer, 90_000 // 8, 8, random)
    counts = Counter(rows.vector[:, 3].tolist())
    assert len(counts) == 90
    assert 850 < min(counts.values()) < max(counts.values()) < 1150

    short = fit(tiny(DQN, recurrent=2), EnvData(Script, steps=10, max_episode_steps=2, eval_episodes=0))
    pipeline = Pipeline(Given([0]), [Windows(0, 4, windows=1)])
    windows = {
        tuple(sorted(pipeline.sample(short.run.stream.buffer, 1, 4, random).vector[:, 0].tolist())) for _ in range(30)
    }
    assert windows == {(1, 1, 2, 2), (1, 1, 1, 1)}  # the second ends just after the episode's first step
