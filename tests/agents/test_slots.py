"""What is collected from agents that leave and join, against values worked by hand."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import Env
from lightning import Callback
from pettingzoo.utils.wrappers import BaseParallelWrapper

from lightning_rl import MAPPO, PPO, EnvData, MultiAgentData
from lightning_rl.data.batches import Rows
from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.streams.online import filled_up
from tests.agents.envs import Crowd, Scripted, Stateless
from tests.helpers import assert_same_weights, fit, tiny

RAW = {"normalize_obs": False, "normalize_reward": False, "gamma": 0.5, "gae_lambda": 1.0}
JOINING = {"A": (0, 4, "truncated"), "C": (2, 4, "truncated")}


def one_round(kind, env, steps, settings=None, **options):
    """The agent, the rows that it collected, and its rollout."""
    agent, seen = tiny(kind, rollout_steps=steps, **RAW | (settings or {})), []
    learn_round, agent.learn = agent.learn_round, seen.append
    agent.learn_round = lambda round: (seen.append(round.fresh), learn_round(round))
    fit(agent, MultiAgentData(env, steps=steps, eval_episodes=0, **options))
    return agent, *seen


def test_an_agent_that_leaves_ends_its_own_return_and_a_time_limit_bootstraps():
    agent, rows, rollout = one_round(PPO, Scripted, 3)
    targets = agent.advantages(rollout, torch.zeros(3, 2), lambda obs, _: torch.full((len(obs),), 4.0))
    assert targets[:2, 0].tolist() == [1.5, 1]
    assert targets[:, 1].tolist() == [2.25, 2.5, 3]
    assert (rows.count, agent.progress.steps) == (5, 3)
    assert agent.progress.episodes.since(0).tolist() == [[3, 2.5, 3]]


def test_nothing_in_an_empty_slot_reaches_the_losses_or_the_normalizers(monkeypatch):
    data = partial(MultiAgentData, Crowd, steps=40, num_envs=2, eval_episodes=0)
    clean, collect = fit(tiny(MAPPO), data()), Collector.collect

    def poisoned(collector, length):
        rows = collect(collector, length).map(torch.clone)
        assert not rows.real.all()
        for column in filter(torch.is_floating_point, rows.values()):
            column[~rows.real] = torch.nan
        return rows

    monkeypatch.setattr(Collector, "collect", poisoned)
    assert_same_weights(clean.state_dict(), fit(tiny(MAPPO), data()).state_dict())


def test_normalizers_count_each_living_row_once():
    agent, *_ = one_round(
        MAPPO, Scripted, 3, {"normalize_obs": True, "normalize_reward": True, "steady_scaling": False}
    )
    assert agent.preprocessor.normalizer.moments[:2, 0].tolist() == pytest.approx([5, 0.8])
    assert agent.preprocessor.privileged_normalizer.moments[:2, 0].tolist() == pytest.approx([5, 8])
    assert agent.reward_scaler.moments[:2, 0].tolist() == pytest.approx([5, (1 + 1.5 + 1 + 1.5 + 1.75) / 5])


@pytest.mark.parametrize("masks", ["obs", "info"])
def test_the_others_go_on_when_a_masked_agent_leaves(masks):
    _, rows, _ = one_round(MAPPO, partial(Crowd, masks), 40, action_masks=True)
    assert rows.vector[:, -3:].gather(1, rows.action[:, None]).all()
    assert (rows.vector[:, -3:].sum(dim=1) == 2).all()
    assert rows.next_vector[rows.end, -3:].all()
    assert (rows.end & (rows.episode_length == 0)).any()


class KeepsListing(Scripted):
    def step(self, actions):
        results = super().step(actions)
        self.agents = self.possible_agents
        return results


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (partial(Scripted, dict.fromkeys("AB", (0, 2, "truncated"))), {}),
        (partial(KeepsListing, dict.fromkeys("AB", (0, 2, "truncated"))), {}),
        (partial(Scripted, dict.fromkeys("AB", (0, 9, "terminated"))), {"max_episode_steps": 2}),
    ],
)
def test_a_time_limit_for_all_resets_and_bootstraps_from_the_state_before(env, options):
    _, _, rollout = one_round(MAPPO, env, 4, **options)
    assert rollout.obs[:, 0, :2].tolist() == [[0, 0], [10, 1]] * 2
    assert rollout.next_obs[:, 1, :2].tolist() == [[10, 1], [20, 2]] * 2
    assert rollout.end.tolist() == [[False, False], [True, True]] * 2
    assert (rollout.discount == 0.5).all()


class Counting(PPO):
    def build(self):
        super().build()
        self.memory_size = 1

    def act_with_memory(self, obs, memory, reward, mode):
        return self.act(obs, explore=mode == "explore"), memory + 1


def test_an_agent_that_joins_first_acts_in_the_next_step_with_no_memory():
    agent, rows, _ = one_round(Counting, partial(Scripted, JOINING), 8)
    late = rows.env == 1
    assert rows.vector[late, 0].tolist() == [2, 3] * 2
    assert rows.memory[late, 0].tolist() == [0, 1] * 2
    assert rows.memory[~late, 0].tolist() == [0, 1, 2, 3] * 2
    assert agent.progress.episodes.since(0)[:, 1].tolist() == [3, 3]


def test_an_agent_that_never_appears_does_not_lower_the_mean():
    agent, *_ = one_round(PPO, partial(Scripted, JOINING | {"D": (50, 60, "truncated")}), 4, log_info=["place"])
    assert agent.progress.episodes.means("train") == {"train/return": 3, "train/length": 4, "train/place": 0.5}


def test_the_order_of_the_dicts_changes_nothing():
    ours, theirs = (
        fit(tiny(MAPPO), MultiAgentData(partial(Crowd, shuffled=shuffled), steps=40, eval_every=20, eval_episodes=2))
        for shuffled in (False, True)
    )
    assert_same_weights(ours.state_dict(), theirs.state_dict())
    assert ours.progress.evaluations == theirs.progress.evaluations


def test_one_agent_without_a_number_learns_as_plain_ppo_does():
    team = partial(Scripted, {"A": (0, 7, "truncated")})

    class Alone(Env):
        def __init__(self):
            self.team = team()
            self.observation_space, self.action_space = self.team.observation_space("A"), self.team.action_space("A")

        def reset(self, *, seed=None, options=None):
            return tuple(each["A"] for each in self.team.reset(seed))

        def step(self, action):
            return tuple(each["A"] for each in self.team.step({"A": action}))

    options = {"steps": 60, "num_envs": 2, "eval_episodes": 0}
    shared = fit(tiny(PPO), MultiAgentData(team, agent_ids=False, **options))
    assert_same_weights(shared.state_dict(), fit(tiny(PPO), EnvData(Alone, **options)).state_dict())


@pytest.mark.parametrize(("env", "options"), [(Stateless, {}), (Scripted, {"global_state": "observations"})])
def test_without_a_state_the_critic_sees_all_observations_and_zeros_for_the_absent(env, options):
    _, rows, _ = one_round(MAPPO, env, 3, **options)
    assert rows.privileged[rows.env == 1].tolist() == [[0, 0], [1, 1], [0, 2]]
    assert rows.next_privileged[-1].tolist() == [0, 3]


def test_ppo_never_needs_the_state():
    class Broken(Scripted):
        def state(self):
            raise ZeroDivisionError

    assert "privileged" not in one_round(PPO, Broken, 3)[1]


def test_summed_rewards_are_learned_from_but_not_logged():
    agent, rows, _ = one_round(PPO, Scripted, 3, sum_rewards=True)
    assert rows.reward.tolist() == [2, 2, 2, 2, 1]
    assert agent.progress.episodes.since(0)[0, 1] == 2.5


def test_a_filled_up_rollout_weighs_rows_alike_and_ends_wherever_they_do_not_follow_on():
    env = torch.tensor([0, 2, 0, 2, 0, 0])
    rows, random = Rows(env=env, number=torch.tensor([0, 10, 1, 11, 2, 3]), end=env < 0), np.random.default_rng(0)
    used = []
    for _ in range(300):
        filled = filled_up(rows, 3, 5, random).map(lambda column: column.view(5, 3))
        assert torch.equal(filled.end[:-1], filled.number[1:] != filled.number[:-1] + 1)
        used.append(filled.number.unique(return_counts=True)[1])
    used = torch.stack(used).float()
    assert (used.min(), used.max()) == (2, 3)
    assert used.mean(dim=0).tolist() == pytest.approx([2.5] * 6, abs=0.12)


def test_callbacks_reach_the_env_inside_its_wrappers():
    class Raising(Callback):
        def on_train_start(self, trainer, agent):
            trainer.datamodule.set_attr("bonus", 1000.0)

    data = MultiAgentData(Crowd, steps=10, wrappers=[BaseParallelWrapper], eval_episodes=0)
    assert fit(tiny(PPO), data, callbacks=[Raising()]).progress.episodes.since(0)[0, 1] > 1000
