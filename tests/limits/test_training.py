import json
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from lightning_rl import PPO, SAC, TD3, EnvData, FlashSAC, load
from lightning_rl.agent.parts.cost_limits import ReplayLimits
from lightning_rl.agent.parts.multiplier import Multiplier
from lightning_rl.callbacks import StopOnReward
from lightning_rl.runs.checkpoint import read_checkpoint
from lightning_rl.utils.errors import InputError, RunError
from tests.helpers import assert_same_run, fit, run_cli, tiny
from tests.limits.envs import THROTTLE, Switch, Throttle

START = np.zeros(1, np.float32)
SHORT = {PPO: {"passes": 1}, SAC: {"update_every": 40, "recurrent_burn_in": 0}}
both = pytest.mark.parametrize("kind", [PPO, SAC])


def data(steps=160, limits=None, env=Throttle, **settings):
    settings = {"num_envs": 4, "eval_every": 40, "eval_episodes": 3} | settings
    return EnvData(env, steps, cost_limits=limits or {"fuel": 0.6}, **settings)


def small(kind, **settings):
    return tiny(
        kind,
        **({"update_every": 20} if kind is SAC else {}) | {"compile": False, "batch_size": 20, "lr": 0.01} | settings,
    )


def quick():
    return PPO(hidden=[8], rollout_steps=16, batch_size=128, passes=4, lr=0.02, compile=False)


def best_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())["best"]


@pytest.fixture(autouse=True)
def _moves_soon(monkeypatch):
    monkeypatch.setattr(ReplayLimits, "fewest_updates", 4)


def test_the_policy_that_is_handed_over_uses_most_of_the_limit_and_no_more():
    fit(quick(), data(6000, {"fuel/miles": 0.15, "miles": 5}, num_envs=8, eval_every=500), "run")
    policy = load("run").policy()
    assert 0.5 < policy(START) + policy(START + 0.5) <= 0.6
    assert [cost["key"] for cost in best_of("run")["costs"]] == ["fuel/miles", "miles"]


def test_a_greedy_policy_that_costs_more_than_the_exploring_one_lowers_the_aim():
    """Exploring keeps 1.6 by switching on 80% of the time, and the greedy policy would then always do so."""
    agent = fit(quick(), data(5000, {"fuel": 1.6}, Switch, num_envs=8, eval_every=250), "run")
    assert agent.cost_accounts["<fuel>"].multiplier.shift < -0.1
    assert best_of("run")["costs"][0]["high"] < 1.6


@both
def test_other_units_give_the_same_run(kind):
    one, other = (
        fit(small(kind), data(limits={"fuel/miles": 0.15 * unit}, env_kwargs={"unit": unit})) for unit in (1, 1024)
    )
    assert 0 < one.cost_accounts["<fuel/miles>"].multiplier.value != Multiplier().value
    assert all(map(torch.equal, one.parameters(), other.parameters()))


@both
def test_it_resumes_exactly_with_memory(kind):
    for folder, budgets in {"whole": [240], "broken": [120, 240]}.items():
        for steps in budgets:
            resumed = Path(folder, "checkpoints/last.ckpt")
            agent = small(kind, recurrent=4, recurrent_steps=2, **SHORT[kind])
            fit(agent, data(steps, eval_every=80), folder, ckpt_path=resumed if resumed.exists() else None)
    whole, broken = (read_checkpoint(f"{each}/checkpoints/last.ckpt")["state_dict"] for each in ("whole", "broken"))
    assert all(torch.equal(whole[name], broken[name]) for name in whole)
    assert agent.cost_accounts["<fuel>"].multiplier.shift


def test_the_best_by_training_resumes_exactly():
    for folder, budgets in {"whole": [200], "broken": [120, 200]}.items():
        for steps in budgets:
            resumed = Path(folder, "checkpoints/last.ckpt")
            agent, given = small(PPO, passes=1, rollout_steps=20), data(steps, num_envs=1, eval_episodes=0)
            fit(agent, given, folder, ckpt_path=resumed if resumed.exists() else None)
    assert_same_run("whole", "broken")
    assert best_of("whole") == best_of("broken")
    assert best_of("whole")["costs"][0]["episodes"] == 50


@both
@pytest.mark.usefixtures("interpreted")
def test_a_compiled_update_follows_the_multiplier(kind):
    eager, compiled = (fit(small(kind, compile=each), data(eval_episodes=0)) for each in (False, True))
    assert compiled.run.compiled
    for ours, theirs in zip(eager.parameters(), compiled.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_batched_env_in_any_mode_gives_each_steps_cost(mode):
    def make(num_envs):
        return SyncVectorEnv([lambda: Throttle(noise=0)] * num_envs, autoreset_mode=mode)

    agent = fit(small(SAC, n_step=2), data(40, {"fuel/miles": 0.1}, make, vectorized=True))
    buffer, rows = agent.run.stream.buffer, torch.arange(40)
    torch.testing.assert_close(buffer.take("cost_0", rows), (buffer.take("action", rows)[:, 0] + 1) / 2 - 0.2)


def test_a_run_starts_from_weights_with_other_limits_or_none():
    first = fit(small(PPO), data(), "run")
    kept = small(PPO).init_from("run/checkpoints/last.ckpt")
    kept.prepare(data(limits={"miles": 1, "fuel": 0.5}))
    assert kept.cost_accounts["<fuel>"].multiplier == first.cost_accounts["<fuel>"].multiplier
    assert kept.cost_accounts["<miles>"].multiplier == Multiplier()
    free = fit(load("run"), EnvData(Throttle, 20, eval_episodes=0))
    assert not hasattr(free, "cost_accounts")
    assert fit(free, data(40)).cost_accounts["<fuel>"].multiplier != Multiplier()


def test_a_return_that_is_earned_over_the_limit_stops_no_run():
    over = fit(small(PPO), data(80, env_kwargs={"idle": 1}), callbacks=[StopOnReward(0, window=2)])
    within = fit(small(PPO), data(80, {"fuel": 3}), callbacks=[StopOnReward(0, window=2)])
    unchecked = fit(small(PPO), data(80, env_kwargs={"idle": 1}, eval_episodes=0), callbacks=[StopOnReward(0, 2)])
    assert [agent.run.status for agent in (over, within, unchecked)] == ["finished", "solved", "finished"]


class Unheeding(PPO):
    def update(self, batch, *, actor_due=True):
        self.minimize(self.actor_loss(batch, self.features(batch.obs)), self.optimizer, name="actor")


@pytest.mark.parametrize("kind", [TD3, FlashSAC, Unheeding])
def test_an_algorithm_that_would_ignore_the_limit_refuses_it(kind):
    with pytest.raises(InputError, match=f"{kind.__name__} cannot keep cost_limits"):
        fit(small(kind), data())


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ("{fule: 1}", "the keys fuel, miles. Did you mean fuel?"),
        ("{a/b/c: 1}", "numerator/denominator"),
        ("{fuel: .nan}", "finite"),
    ],
)
def test_a_wrong_limit_is_refused_before_anything_is_written(limits, message):
    outcome = run_cli("fit", "--model", "PPO", "--data.env", THROTTLE, "--data.cost_limits", limits, "--out", "run")
    assert (outcome.status, message in outcome.err, Path("run").exists()) == (2, True, False)


def test_a_cost_that_is_not_a_number_stops_the_run():
    with pytest.raises(RunError, match=r"no finite info\['fuel'\] at step 1"):
        fit(small(PPO), data(env_kwargs={"idle": np.nan}))
