"""PPO and SAC take a clone's policy over as it is, and learn its values before they change it."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightning_rl import BC, PPO, SAC, TD3, DAgger, EnvData, load
from lightning_rl.functional.objectives import held_near
from tests.helpers import AtStep, assert_same_run, fit, run_cli, tiny
from tests.teachers.test_dagger import SPLIT, built
from tests.test_contract import ACTIONS, OBSERVATIONS, break_move_and_resume
from tests.toy_envs import Sampled

VECTOR, BOX = OBSERVATIONS["vector"], ACTIONS["Box"]
MEMORY = {"recurrent": 4}
CNN = {"encoder": {"name": "cnn", "layers": [[2, 3, 3]]}}


def actions_of(agent, space):
    space.seed(0)
    agent.act_on_host(False)
    policy = agent.policy()
    return np.array([spaces.flatten(agent.actions.space, policy(space.sample(), reward=1.0)) for _ in range(8)])


def starting(kind, **settings):
    rhythm = {"rollout_steps": 10, "passes": 2, "warmup_steps": 10, "update_every": 10, "updates": 2, "batch_size": 10}
    rhythm = {name: value for name, value in rhythm.items() if name in kind.setting_types}
    return kind(**rhythm | settings).init_from("clone.ckpt")


@pytest.mark.parametrize(
    ("source", "kind", "observed", "acted", "settings"),
    [
        (BC, PPO, VECTOR, BOX, {}),
        (BC, SAC, VECTOR, BOX, {}),
        (BC, PPO, OBSERVATIONS["stack"], ACTIONS["Discrete"], CNN),
        (DAgger, PPO, SPLIT, BOX, MEMORY),
        (DAgger, SAC, SPLIT, BOX, MEMORY),
        (DAgger, TD3, VECTOR, BOX, MEMORY),
        (DAgger, PPO, VECTOR, ACTIONS["Dict"], {"activation": "elu"}),
        (DAgger, PPO, VECTOR, spaces.Box(-np.inf, np.inf, (2,)), {}),
    ],
)
def test_the_policy_is_the_clone_until_its_values_are_learned(source, kind, observed, acted, settings):
    clone = built(source, observed, acted, **settings)
    with torch.no_grad():  # as if trained, or the new run would rescale what lies far out
        if (normalizer := clone.preprocessor.normalizer) is not None:
            normalizer.update(torch.linspace(-20, 20, 50)[:, None].expand(-1, clone.preprocessor.continuous))
    clone.save("clone.ckpt")
    agent, seen = starting(kind, critic_warmup=3 if kind is PPO else 4), []
    note = AtStep(20, lambda agent: seen.append(actions_of(agent, observed)))
    fit(agent, EnvData(partial(Sampled, observed, acted), 40, eval_episodes=0), callbacks=[note]).save("tuned.ckpt")
    np.testing.assert_allclose(seen[0], actions_of(clone, observed), atol=1e-5)
    assert agent.warm_start_record.critic_updates == 4
    assert not torch.equal(*(list(each.actor.parameters())[-3] for each in (agent, clone)))
    np.testing.assert_array_equal(actions_of(load("tuned.ckpt"), observed), actions_of(agent, observed))


def test_a_clone_that_is_sure_of_its_choices_leaves_ppo_room_to_explore():
    clone = built(DAgger, VECTOR, ACTIONS["Discrete"])
    with torch.no_grad():
        clone.actor[1][-1].weight.mul_(200)
    clone.save("clone.ckpt")
    agent = starting(PPO)
    agent.prepare(EnvData(partial(Sampled, VECTOR, ACTIONS["Discrete"])))
    obs = np.array([VECTOR.sample() for _ in range(100)])
    before, after = (each.policy().inspect(obs)["action_probabilities"] for each in (clone, agent))
    assert before.max(axis=1).mean() > 0.98 > 0.95 > after.max(axis=1).mean() > 0.8
    np.testing.assert_array_equal(before.argmax(axis=1), after.argmax(axis=1))


@pytest.mark.parametrize("units", [1e-3, 1e3])
def test_no_loss_takes_a_policy_beyond_the_anchors_reach(units):
    values = torch.zeros(5, requires_grad=True)
    optimizer = torch.optim.Adam([values], 0.005)
    for _ in range(150):
        optimizer.zero_grad()
        (units * (held_near(values, torch.zeros(5), 0.05) - 9).square().sum()).backward()
        optimizer.step()
    np.testing.assert_allclose(values.detach(), 0.05, atol=0.002)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("kind", [PPO, SAC])
def test_it_compiles_and_resumes_exactly_on_both_sides_of_the_warm_up(kind, tmp_path, recwarn):
    built(DAgger, VECTOR, BOX).save("clone.ckpt")
    make_agent = partial(starting, kind, critic_warmup=4, compile=True)
    make_data = partial(EnvData, partial(Sampled, VECTOR, BOX), 50, eval_episodes=0)
    fit(make_agent(), make_data(), tmp_path / "whole")
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (2, 4)))
    assert not [each for each in recwarn if "eager" in str(each.message)]


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_the_clone_stays_the_best_policy_of_a_run_that_does_worse(name):
    env = ["--data.env", "tests.toy_envs:Target-v0"]
    clone = tiny(DAgger, teacher="tests.teachers.rules:nearest", lr=0.03, updates=10)
    fit(clone, EnvData(env[1], 100, eval_episodes=0)).save("clone.ckpt")
    rhythm = ["--model.rollout_steps", 50] if name == "PPO" else ["--model.warmup_steps", 0, "--model.updates", 3]
    command = ["fit", "--model", name, "--init_from", "clone.ckpt", *env, *rhythm, "--data.steps", 50, "--out", "run"]
    outcome = run_cli(*command, "--model.lr", 3, "--model.critic_warmup", 0, "--data.cost_limits", "{error: 100}")
    assert outcome.status == 0, outcome.err
    assert load("run").progress.steps == 0
    space = clone.observations.space
    np.testing.assert_allclose(actions_of(load("run"), space), actions_of(clone, space), atol=1e-4)
