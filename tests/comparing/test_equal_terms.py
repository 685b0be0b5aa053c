"""Fixed evaluation episodes, hand-written policies, and the env that `test` plays in."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from lightning_rl import BC, PPO, EnvData, InputError, OfflineData
from lightning_rl.data.datasets import read_dataset
from lightning_rl.experiments.policies import play_episodes
from tests.comparing.envs import SHOP, Rising, Shop, one, shops
from tests.helpers import fit, run_cli, tiny, trainer_for
from tests.toy_envs import Sampled

DAYS = [{"day": day} for day in (90, 7, 300, 41, 8)]
RULES = "tests.comparing.envs"
FORMS = {
    "single": {"env": Shop},
    "workers": {"env": Shop, "num_envs": 2, "subprocesses": True},
    "batched": {"env": shops, "num_envs": 3, "vectorized": True},
    "batch object": {"env": shops(3)},
}


def returns(policy, data, *more):
    return [episode.total_reward for episode in play_episodes(policy, data, *more)]


def succeed(*arguments):
    outcome = run_cli(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


@pytest.mark.parametrize("form", ["single", "workers", "batched"])
def test_each_scenario_is_played_once(form):
    data = EnvData(**FORMS[form], eval_scenarios=DAYS)
    assert returns(one, data) == [3 * each["day"] for each in DAYS]
    assert returns(Rising, data, 2) == [6 * 90, 6 * 7]
    with pytest.warns(UserWarning, match="5 episodes and not 9"):
        assert len(returns("random", data, 9)) == 5
    assert data.eval_scenarios == DAYS


def test_a_rule_with_state_has_a_copy_for_each_env_of_a_batch():
    single, batched = (EnvData(**FORMS[form], eval_seed=4) for form in ("single", "batch object"))
    expected = [6 * Shop().reset(seed=4 + number)[0][0] for number in range(7)]
    assert returns(Rising, single, 7) == returns(Rising, batched, 7) == returns(Rising(), batched, 7) == expected


@pytest.mark.parametrize("fixed", [{}, {"eval_seed": 3}, {"eval_scenarios": DAYS}])
def test_evaluation_episodes_follow_the_run_unless_they_are_fixed(fixed):
    class Steady(PPO):
        def act(self, obs, *, explore):
            return obs[:, :1] * 0

    runs = [fit(tiny(Steady), EnvData(Shop, 20, **fixed), f"run{seed}", seed=seed) for seed in (1, 2)]
    first, second = (run.progress.evaluations[-1].mean for run in runs)
    assert (first == second) == bool(fixed)
    if fixed:
        assert first == np.mean(returns(lambda obs: 2, EnvData(Shop, **fixed)))
        assert trainer_for().test(runs[0], EnvData(Shop, **fixed), verbose=False)[0]["test/return"] == pytest.approx(
            first
        )
        assert json.loads(Path("run1/summary.json").read_text())["evaluation_seed"] == fixed.get("eval_seed", 0)


def test_an_offline_run_takes_scenarios():
    log = {"observations": np.ones((9, 2)), "actions": np.ones((9, 1)), "rewards": np.ones(9), "terminals": np.ones(9)}
    data = OfflineData(log, 2, env=Shop, eval_scenarios=DAYS)
    agent = fit(tiny(BC), data)
    assert agent.progress.evaluations[-1].mean == np.mean(returns(agent, EnvData(Shop, eval_scenarios=DAYS)))
    with pytest.raises(InputError, match="needs an env"):
        fit(tiny(BC), OfflineData(log, 2, eval_scenarios=DAYS))


def test_unusable_scenarios_are_refused_before_training():
    with pytest.raises(InputError, match=r"number 2 of eval_scenarios: KeyError: 'day'"):
        fit(tiny(PPO), EnvData(Shop, 20, eval_scenarios=[{"day": 1}, {"dya": 2}]))
    with pytest.raises(InputError, match="EnvPool's reset takes no options"):
        EnvData("envpool:CartPole-v1", eval_scenarios=DAYS).evaluation_envs(1)
    for scenarios in ([], [90], {"day": 90}):
        with pytest.raises(InputError, match="eval_scenarios cannot be"):
            EnvData(Shop, eval_scenarios=scenarios)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda obs: obs[5], r"raised IndexError.*test_equal_terms.py, line \d+.* at the observation"),
        (lambda obs: None, "returned None, which is not made of finite numbers"),
        (lambda obs: np.nan, "not made of finite numbers"),
        (lambda obs: [1, 2], r"has the shape \(2,\)"),
        (lambda obs: 4.1, "out of bounds"),
        (lambda obs, info: 1, "does not take one observation"),
        (Shop, "cannot be called"),
        (f"{RULES}:onee", "Did you mean one"),
        ("no_such_module:rule", "work from the folder that holds no_such_module"),
        ("rules.py:rule", "not its file: rules:rule"),
        ("randon", "Did you mean random"),
    ],
)
def test_a_faulty_rule_is_named(policy, message):
    with pytest.raises(InputError, match=message):
        play_episodes(policy, EnvData(Shop), 1)


def test_a_rule_sees_choices_as_numbers_and_may_answer_in_any_number_type():
    observed = spaces.Dict({"mode": spaces.Discrete(2, start=5), "level": spaces.Box(0, 1, (2,))})
    data = EnvData(Sampled, env_kwargs={"observation_space": observed, "action_space": spaces.Discrete(2)}, eval_seed=0)
    expected = returns(lambda obs: {5: 0, 6: 1}[obs["mode"]], data)
    assert 0 < sum(expected) < sum(returns(lambda obs: 1, data))
    for form in (np.bool_, float, lambda action: np.array([action])):
        assert returns(lambda obs, form=form: form(obs["mode"] - 5), data) == expected
    for wrong in (2, 0.5):
        with pytest.raises(InputError, match="not one of the choices"):
            returns(lambda obs, wrong=wrong: wrong, data)


def test_a_rule_is_tested_and_recorded_without_a_checkpoint():
    env = "--data.env", SHOP, "--data.eval_scenarios", "[{day: 2}, {day: 4}]"
    assert "mean return 18.00 ± 6.00 over 2 episodes" in succeed("test", "--policy", f"{RULES}:Rising", *env).out
    succeed("record", "--policy", f"{RULES}:two", *env, "--out", "log")
    log = read_dataset("log")
    assert log.rewards.tolist() == [4, 4, 4, 8, 8, 8]
    assert set(log.observations[:, 0].tolist()) == {2, 4}
    assert succeed("test", "--policy", "random", *env).out == succeed("test", "--random", *env).out


def test_testing_a_run_changes_only_what_is_named():
    held_out = "--data.env_kwargs", "{days: [1, 2], price: 2}", "--data.eval_env_kwargs", "{days: [90, 91], price: 2}"
    succeed(
        "fit",
        "--model",
        "PPO",
        "--model.rollout_steps",
        8,
        "--data.env",
        SHOP,
        "--data.steps",
        8,
        *held_out,
        "--out",
        "run",
    )
    rule = "test", "--policy", f"{RULES}:one", "--episodes", 1
    for source in (["--ckpt_path", "run"], ["--config", "data.yaml"]):
        Path("data.yaml").write_text(f"data: {{init_args: {{env: '{SHOP}', eval_env_kwargs: {held_out[3]}}}}}")
        assert "return 540.00" in succeed(*rule, *source).out
        for change in (["--data.env_kwargs", "{price: 10}"], ["--data.init_args.env_kwargs={price: 10}"]):
            changed = succeed(*rule, *source, *change)
            assert "return 2700.00" in changed.out
            assert f"Playing in {SHOP} with env_kwargs {{'days': [90, 91], 'price': 10}}." in changed.err
    assert "return 2700.00" in succeed(*rule, "--ckpt_path", "run", "--data.eval_env_kwargs", "{price: 10}").out
    assert f"Playing in {SHOP}." in succeed(*rule, "--ckpt_path", "run", "--data.env_kwargs", "null").err


class Coin(gym.Env):
    """Pays 1 for guessing a hidden toss."""

    observation_space, action_space = spaces.Discrete(1), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float((action[0] > 0) == self.np_random.integers(2)), True, False, {}


def test_random_actions_are_not_the_envs_own_random_numbers():
    assert 30 < sum(episode.total_reward for episode in play_episodes("random", EnvData(Coin), 100)) < 70
