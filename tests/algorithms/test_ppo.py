import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from lightning_rl import DDPG, PPO, TRPO, EnvData
from lightning_rl.data.batches import merge_time
from lightning_rl.functional.objectives import approximate_kl, clipped_surrogate, explained_variance, standardize
from tests.algorithms.parts import (
    assert_near,
    box,
    built,
    changed,
    fix_output,
    floats,
    logged,
    measured,
    rollout_of,
    steps_of,
    weights_of,
)
from tests.helpers import fit, tiny
from tests.toy_envs import Counter, Sampled


def test_clipped_surrogate():
    ratio = floats(1.5, 0.5, 1.5, 0.5).requires_grad_()
    objective = clipped_surrogate(ratio, floats(1, 1, -1, -1), 0.2)
    assert_near(objective, (1.2, 0.5, -1.5, -0.8))
    assert_near(-objective.mean(), 0.15)
    assert_near(torch.autograd.grad(objective.sum(), ratio)[0], (0, 1, -1, 0))


@pytest.mark.parametrize(("ratio", "expected"), [(2, 0.3069), (0.5, 0.1931), (1, 0)])
def test_kl_estimate(ratio, expected):
    assert_near(approximate_kl(floats(ratio).log()), expected, 1e-4)


def test_standardizing():
    assert_near(standardize(floats(1, 2, 3)), (-1, 0, 1))
    assert_near(standardize(floats(5, 5)), (0, 0))
    assert_near(standardize(floats(5)), (5,))


def test_explained_variance():
    assert_near(explained_variance(floats(1, 3), floats(0, 4)), 0.75)


def test_the_whole_loss():
    agent = built(PPO, actions=Discrete(2), entropy_weight=0.1)
    fix_output(agent.actor, 0, 0)
    fix_output(agent.critic, 1)
    batch = merge_time(agent.samples(rollout_of(agent)))._replace(
        obs=torch.zeros(3, 2),
        action=torch.tensor([0, 1, 0]),
        log_prob=(0.5 / floats(0.5, 1, 1.5)).log(),
        advantage=floats(1, 2, 3),
        value_target=floats(1, 1, 4),
    )
    values = measured(agent, batch)
    assert values["loss/actor"] == pytest.approx(-(-0.8 + 0 + 1.2) / 3)
    assert values["loss/total"] == pytest.approx(-0.133333 + 0.5 * 3 - 0.1 * 0.693147, abs=1e-5)
    assert values["ppo/clip_fraction"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("observations", [Box(100, 200, (3,)), Box(0, 255, (12, 12, 3), np.uint8)], ids=str)
@pytest.mark.parametrize("steady", [False, True])
def test_the_first_ratios_are_one_with_normalisation_images_and_clipped_actions(observations, steady):
    errors, largest_actions = [], []

    class Watched(PPO):
        def samples(self, rollout):
            samples = super().samples(rollout)
            when_acting = -(0.5 * 1.5**2 + 0.918939 + self.head.log_std.detach()).sum()
            now = self.distribution(self.features(rollout.obs[:, 0])).log_prob(rollout.action[:, 0]).detach()
            errors.extend(float((each - when_acting).abs().max()) for each in (now, samples.log_prob))
            largest_actions.append(float(rollout.action.abs().max()))
            return samples

        def act(self, obs, *, explore):
            """Always 1.5 deviations above the mean, so that the density when acting is known."""
            return super().act(obs, explore=False) + 1.5 * self.head.log_std.exp()

    agent = tiny(Watched, lr=0.02, steady_scaling=steady)
    fit(agent, EnvData(lambda: Sampled(observations, box(2)), steps=30, eval_episodes=0))
    assert len(errors) == 6
    # Steady scaling plays the first rollout without seeing, which a new actor hardly notices.
    assert max(errors[:2]) < (0.05 if steady and agent.preprocessor.normalizer else 1e-5)
    assert max(errors[2:]) < 1e-5
    assert largest_actions[0] > 1


def test_past_the_target_kl_only_the_critic_goes_on():
    agent = built(PPO, target_kl=1e-12, lr=0.01)
    agent.learn(rollout_of(agent))
    steps = {name: int(agent.optimizer.state[getattr(agent, name)[0].weight]["step"]) for name in ("actor", "critic")}
    assert steps == {"actor": 1, "critic": 6}


def test_each_pass_visits_every_step_once_in_a_new_order():
    agent = built(PPO)
    rollout = rollout_of(agent)
    first, second = torch.cat([batch.reward for batch in agent.minibatches(rollout)]).chunk(2)
    assert not torch.equal(first, second)
    assert sorted(first.tolist()) == sorted(second.tolist()) == sorted(rollout.reward.flatten().tolist())


def test_one_rollout_moves_actor_deviation_and_critic():
    agent = built(PPO)
    before = weights_of(agent)
    agent.learn(rollout_of(agent))
    assert changed(agent, before) == {"actor", "head", "critic"}
    assert steps_of(agent.optimizer) == 6
    assert logged(agent)["ppo/std"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("terminate", "expected"), [(False, 10), (True, 1)])
@pytest.mark.parametrize("kind", [PPO, TRPO, DDPG])
def test_a_time_limit_bootstraps_and_a_termination_does_not(kind, terminate, expected):
    """One state with reward 1 and γ = 0.9, where every step ends its episode."""
    settings = {"tau": 1.0, "updates": 6} if kind is DDPG else {"passes": 4, "batch_size": 10}
    agent = tiny(kind, hidden=[], gamma=0.9, lr={"start": 0.3, "end": 0.01}, normalize_reward=False, **settings)
    fit(agent, EnvData(lambda: Counter(limit=1, terminate=terminate, constant=True), steps=700, eval_episodes=0))
    obs = torch.zeros(1, 1)
    value = agent.critics.first(obs, agent.actor(obs)) if kind is DDPG else agent.value(obs)
    assert_near(value, [expected], 0.03 * expected)
