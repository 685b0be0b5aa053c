"""The ways in which envs end their agents' lives, and pay those that have left."""

from functools import partial

import pytest

from lightning_rl import MAPPO, PPO, MultiAgentData
from lightning_rl.acting.player import PlayPlan
from lightning_rl.runs.steps import lives
from tests.agents.envs import Crowd, Scripted
from tests.agents.test_slots import RAW, one_round
from tests.helpers import assert_same_run, fit, tiny

EARLY = {"A": (0, 2, "terminated"), "B": (0, 5, "terminated")}


def played_lives(env):
    """Each life's rewards, and whether it terminated."""
    agent, data = tiny(PPO), MultiAgentData(env)
    agent.fit_to_spaces(*data.spaces())
    steps = list(agent.evaluator.play(data.evaluation_envs(1), PlayPlan(1, wants_observations=True)))
    return [([step.reward for step in life], life[-1].terminated) for life in lives(steps)]


class AllAtOnce(Scripted):
    def __init__(self, part):
        super().__init__(dict.fromkeys("AB", (0, 99, "terminated")))
        self.part = part

    def step(self, actions):
        results = super().step(actions)
        results[self.part]["__all__"] = self.time == 2
        return results


@pytest.mark.parametrize(("part", "discount"), [(2, 0), (3, 0.5)])
def test_one_flag_for_all_ends_the_episode(part, discount):
    agent, rows, _ = one_round(PPO, partial(AllAtOnce, part), 4)
    assert [(each.total_reward, each.length) for each in agent.progress.episodes] == [(2, 2)] * 2
    assert rows.discount.tolist() == [0.5, 0.5, discount, discount] * 2
    assert played_lives(partial(AllAtOnce, part)) == [([1, 1], discount == 0)] * 2


def test_an_env_may_end_its_agents_one_by_one_and_never_strike_them_off_its_list():
    class Unchanging(Scripted):
        def step(self, actions):
            self.agents = self.living()
            results = super().step({name: actions[name] for name in self.agents})
            results[2]["__all__"], self.agents = not self.agents, self.possible_agents
            return results

    agent, rows, _ = one_round(PPO, partial(Unchanging, EARLY), 10)
    assert ([each.total_reward for each in agent.progress.episodes], rows.count) == ([3.5, 3.5], 14)


class Prize(Scripted):
    """All get 16 at the end. If it `lists` the agent that has left, it flags that at every step."""

    def __init__(self, lists=False):
        super().__init__(EARLY)
        self.lists = lists

    def step(self, actions):
        self.agents = self.living()
        obs, rewards, terminations, *rest = super().step({name: actions[name] for name in self.agents})
        if self.lists:
            self.agents, obs = self.possible_agents, {name: self.observe(name) for name in EARLY}
            terminations = {name: name not in self.living() for name in EARLY}
        return obs, {name: rewards.get(name, 0) + 16 * (self.time == 5) for name in EARLY}, terminations, *rest


@pytest.mark.parametrize("lists", [False, True])
def test_a_prize_counts_for_an_agent_that_has_left_and_is_learned_from_its_last_step(lists):
    agent, rows, _ = one_round(MAPPO, partial(Prize, lists), 10)
    assert [each.total_reward for each in agent.progress.episodes] == [(18 + 21) / 2] * 2
    first = rows.select((rows.env == 0).nonzero()[:, 0])
    assert first.vector[:, 0].tolist() == [0, 1] * 2
    assert first.reward.tolist() == [1, 1 + 16 * 0.5**3] * 2
    assert (first.discount.tolist(), first.end.tolist()) == ([0.5, 0] * 2, [False, True] * 2)
    assert played_lives(partial(Prize, lists)) == [([1, 17], True), ([1, 1, 1, 1, 17], True)]


def test_a_last_step_waits_for_its_prize_across_rollouts_and_a_resume():
    def run(steps, folder, **options):
        agent, seen = tiny(PPO, rollout_steps=2, **RAW), []
        learn_round = agent.learn_round
        agent.learn_round = lambda round: (seen.extend(round.fresh.reward.tolist()), learn_round(round))
        fit(agent, MultiAgentData(Prize, steps=steps, eval_every=8, eval_episodes=1), folder, **options)
        return seen

    assert run(16, "whole").count(3) == 2
    run(8, "parts")
    assert run(16, "parts", ckpt_path="parts/checkpoints/last.ckpt").count(3) == 2
    assert_same_run("whole", "parts")


class Respawning(Scripted):
    """A is hit in three steps of the five, and stays."""

    def __init__(self):
        super().__init__(dict.fromkeys("AB", (0, 5, "truncated")))

    def step(self, actions):
        results = super().step(actions)
        results[2]["A"] = self.time in (1, 3, 4)
        return results


def test_an_agent_that_is_terminated_and_stays_begins_a_new_life():
    _, rows, _ = one_round(PPO, Respawning, 5)
    assert rows.discount[rows.env == 0].tolist() == [0, 0.5, 0, 0, 0.5]
    assert rows.end[rows.env == 0].tolist() == [True, False, True, True, True]
    assert [len(rewards) for rewards, _ in played_lives(Respawning)] == [1, 5, 2, 1, 1]


def test_an_agent_that_has_ended_and_is_still_listed_needs_no_mask():
    class Listing(Crowd):
        def step(self, actions):
            self.agents = self.living()
            obs, rewards, _, truncations, infos = super().step({name: actions[name] for name in self.agents})
            self.agents = list(obs)
            return obs, rewards, {name: name not in self.living() for name in self.lives}, truncations, infos

        def mask(self, name):
            return super().mask(name) * (name in self.living())

    data = MultiAgentData(partial(Listing, "info"), steps=30, action_masks=True, eval_episodes=1)
    assert fit(tiny(PPO), data).progress.steps == 30
