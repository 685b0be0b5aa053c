"""Coloured exploration noise: its statistics, and its way into each algorithm's actions."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
import yaml
from gymnasium.spaces import Box, Discrete
from scipy import signal, stats

from examples.a2c import A2C
from examples.torch_pendulum import TorchPendulum
from lightning_rl import DQN, PPO, SAC, TD3, EnvData, FlashSAC, InputError, MultiAgentData
from lightning_rl.acting.colored_noise import ColoredNoise, stored_course
from lightning_rl.cli.experiment import checked_method
from lightning_rl.experiments.export import export_policy
from lightning_rl.utils.settings import with_former_defaults
from tests.agents.envs import MIXED, Crowd
from tests.batched.test_resuming import assert_resumes_exactly
from tests.helpers import fit, tiny
from tests.test_contract import KINDS

BOX = Box(-1, 1, (2,))
COLORED = {name: kind for name, kind in KINDS.items() if "noise_color" in kind.setting_types and name != "MAPPO"}


def series(color, steps, rows):
    noise, random, course, found = ColoredNoise(color, 2), np.random.default_rng(0), None, []
    for _ in range(steps):
        values, course = noise.draw(course, rows, random, None)
        found.append(values.ravel())
    return np.array(found)


def correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def built(kind, actions=BOX, **settings):
    torch.manual_seed(0)
    agent = tiny(kind, **settings)
    agent.build_for(BOX, actions)
    return agent


def persistence(policy, part=lambda action: action):
    """The correlation between one step's actions and the next's, for an observation that stays."""
    actions = np.array([part(policy(np.zeros((200, 2)))) for _ in range(16)], float)
    actions -= actions.mean(axis=(0, 1))
    return correlation(actions[1:], actions[:-1])


@pytest.mark.parametrize(("color", "rows"), [(0.01, 40), (0.5, 1100), (1, 40), (1.5, 40)])
def test_the_noise_is_standard_normal_and_its_power_falls_by_its_color(color, rows):
    noise = series(color, 2048, rows)[:, :400]
    frequencies, power = signal.welch(noise, nperseg=512, axis=0)
    # The law holds from the slowest octave's frequency, 1 / 64, upwards.
    slope = np.polyfit(np.log(frequencies[8:96]), np.log(power[8:96].mean(axis=1)), 1)[0]
    assert slope == pytest.approx(-color, abs=0.12)
    assert stats.kstest(noise[::512].ravel(), "norm").pvalue > 0.01
    assert abs(correlation(noise[:, 1:], noise[:, :-1])) < 0.1


@pytest.mark.parametrize("rows", [1, 100, 5000])
def test_a_stored_course_goes_on_as_the_original_does(rows):
    noise, random, course = ColoredNoise(1, 1), np.random.default_rng(0), None
    for _ in range(509):
        _, course = noise.draw(course, rows, random, None)
    stored, twin = stored_course(course), copy.deepcopy(random)
    for _ in range(40):
        (ours, course), (theirs, stored) = noise.draw(course, rows, random, None), noise.draw(stored, rows, twin, None)
        assert isinstance(theirs, np.ndarray) and np.array_equal(ours, theirs)


@pytest.mark.parametrize("kind", [*COLORED.values(), A2C])
def test_it_reaches_every_algorithms_actions_in_numpy(kind):
    own = {name: 1 for name in ("options", "noise_hold") if name in kind.setting_types}
    agent = built(kind, noise_color=1, **own)
    assert persistence(agent.policy(explore=True, seed=0)) > 0.55
    assert [each.traced is not None for each in agent.acting.prepared.values()] == [True]


def test_white_noise_stays_white_and_torch_gets_the_same_colored_noise_as_numpy():
    assert abs(persistence(built(SAC, noise_color=0).policy(explore=True, seed=0))) < 0.05
    agent, actions = built(SAC, noise_color=1), []
    for on_host in (True, False):
        agent.act_on_host(on_host)
        agent.acting.forget()
        actions.append(agent.policy(explore=True, seed=0)(np.zeros((3, 2))))
    np.testing.assert_allclose(*actions, atol=1e-5)


def test_the_warm_up_is_colored_and_still_uniform():
    agent = built(TD3, noise_color=1)
    policy = agent.policy(explore=True, seed=0)
    policy.warming_up = True
    assert persistence(policy) > 0.6
    assert agent.acting.prepared["warmup", 200].traced is not None
    assert stats.kstest(policy(np.zeros((2000, 2))).ravel(), "uniform", (-1, 2)).pvalue > 0.01


def test_only_the_box_of_a_dict_action_is_colored():
    policy = built(PPO, MIXED, noise_color=1).policy(explore=True, seed=0)
    assert persistence(policy, lambda action: action["speed"]) > 0.6
    assert abs(persistence(policy, lambda action: action["machine"])) < 0.06


def test_held_noise_is_drawn_from_it():
    white, pink = (built(FlashSAC, noise_color=color).policy(explore=True, seed=0) for color in (0, 1))
    assert persistence(pink) > persistence(white) + 0.15


def test_greedy_policies_and_exports_know_nothing_of_it():
    white, pink = (built(SAC, noise_color=color) for color in (0, 1))
    assert np.array_equal(white.policy()([0.5, 0.5]), pink.policy()([0.5, 0.5]))
    assert len(export_policy(pink, "policy.pt2")[0]) == 1


def test_each_agent_of_a_team_has_noise_of_its_own():
    agent = fit(tiny(PPO, noise_color=2), MultiAgentData(Crowd, 20, env_kwargs={"mixed": True}, eval_episodes=0))
    policy, env = agent.policy(explore=True, seed=0), Crowd(mixed=True)
    obs = np.repeat([next(iter(env.reset(seed=0)[0].values()))], 500, axis=0)
    first, other, again = (policy(obs, agent=env.possible_agents[index])["speed"] for index in (0, 1, 0))
    assert correlation(first, again) > 0.9 and abs(correlation(first, other)) < 0.15


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (partial(tiny, PPO, recurrent=4), {"env": "Pendulum-v1"}),
        (partial(tiny, TD3, warmup_steps=60), {"env": TorchPendulum, "vectorized": True}),
    ],
)
def test_a_run_resumes_exactly(agent, env, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "lightning_rl.acting.colored_noise.AHEAD", 24
    )  # so that it stops within a block, and passes more
    data = partial(EnvData, **env, steps=150, num_envs=3, max_episode_steps=7, eval_episodes=1)
    assert_resumes_exactly(partial(agent, noise_color=0.7), data, tmp_path)


def test_a_color_that_cannot_apply_is_named():
    with pytest.raises(InputError, match="noise_color is for Box actions"):
        built(PPO, Discrete(2), noise_color=0.7)
    with pytest.raises(InputError, match="no option 'noise_color'"):
        DQN(noise_color=1)
    with pytest.raises(InputError, match="noise_color cannot be 3"):
        SAC(noise_color=3)
    with pytest.warns(UserWarning, match="noise_color does not reach"):
        built(TD3, noise_color=0.7, noise_correlation=0.9).policy(explore=True)([0, 0])


@pytest.mark.parametrize("kind", COLORED.values())
def test_runs_from_before_the_setting_keep_white_noise(kind):
    assert (kind.default_settings() | with_former_defaults(kind, {}))["noise_color"] == 0


def test_a_colored_warm_up_follows_the_budget_unless_it_was_given():
    def warmup(agent, steps):
        agent.size_for(EnvData("Pendulum-v1", steps))
        return agent.warmup_steps

    assert [warmup(SAC(), steps) for steps in (3000, 20_000, 10**6)] == [1000, 2000, 5000]
    assert [warmup(agent, 10**6) for agent in (SAC(noise_color=0), TD3(warmup_steps=1000), DQN())] == [1000] * 3


def test_trials_can_go_on_with_a_larger_budget_although_it_would_choose_another_warm_up(tmp_path):
    def method(steps, *more):
        return checked_method(["--model=SAC", "--data.env=Pendulum-v1", f"--data.steps={steps}", *more], build=False)

    (tmp_path / "config.yaml").write_text(yaml.safe_dump(method(20_000).config))
    method(40_000).require_same_as(tmp_path)
    with pytest.raises(InputError, match="warmup_steps was 2000"):
        method(40_000, "--model.warmup_steps=4000").require_same_as(tmp_path)
