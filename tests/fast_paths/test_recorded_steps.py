"""A tensor env's steps as graphs: the rows are those of eager code, or it falls back and says why."""

from unittest import mock

import pytest
import torch
from lightning import seed_everything

from lightning_rl import PPO, EnvData
from lightning_rl.data.collection.stepping import stepping_for
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from tests.fast_paths.envs import RECORDED, REFUSED, Jolted, Pushed
from tests.helpers import assert_same_weights, fit, tiny

pytestmark = [pytest.mark.usefixtures("interpreted"), pytest.mark.filterwarnings("error:Collecting")]
READ = ("vector", "action", "reward", "discount", "next_vector", "end")


def data_for(env, steps=1000, device="cpu", **options):
    arguments = {"num_envs": 4, "vectorized": True, "env_kwargs": {"device": device}, "eval_episodes": 0}
    return EnvData(env, steps, **arguments | options)


def collected(env, *, recorded, device="cpu", calls=4, between=lambda env: None):
    """The rows and episodes of some calls of a collector, and how many times the env's Python code ran in the last."""
    seed_everything(0, verbose=False)
    agent, progress = tiny(PPO, compile=True), Progress(seed=0)
    collector = agent.prepare(data_for(env, device=device, log_info=["sum(speed)"])).collector
    collector.open(agent.to(device).policy(explore=True, seed=0), progress, Ranks())
    collector.stepping = stepping_for(collector, agent if recorded else None, 10, None)
    rows = []
    for _ in range(calls):
        between(collector.envs.env.unwrapped)
        with mock.patch.object(collector.envs, "step", wraps=collector.envs.step) as step:
            rows.append(dict(collector.collect(10).only(READ)))
        rows[-1] |= {name: each[rows[-1]["end"]] for name, each in collector.counter.unsettled[0].items()}
        collector.finish_cycle()
    return rows, step.call_count


def assert_same_rows(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("env", RECORDED)
def test_a_recorded_env_gives_the_rows_of_eager_code(env):
    (ours, calls), (theirs, eager_calls) = (collected(env, recorded=each) for each in (True, False))
    assert_same_rows(ours, theirs)
    assert calls <= 4 and eager_calls >= 10


@pytest.mark.parametrize(("env", "reason"), REFUSED.items())
def test_any_other_falls_back_with_the_reason_and_loses_no_step(env, reason):
    with pytest.warns(UserWarning, match=f"Collecting from .* runs eagerly, because .*{reason}"):
        ours, _ = collected(env, recorded=True)
    assert_same_rows(ours, collected(env, recorded=False)[0])


def test_what_a_callback_changes_in_the_env_takes_effect_at_once():
    def strengthen(env):
        env.strength += 0.1

    with pytest.warns(UserWarning, match="env.strength keeps changing"):
        ours, _ = collected(Pushed, recorded=True, calls=6, between=strengthen)
    assert_same_rows(ours, collected(Pushed, recorded=False, calls=6, between=strengthen)[0])


def test_a_resumed_run_compiles_the_steps_that_an_unbroken_one_does(tmp_path, monkeypatch):
    """Its graphs round differently, as real ones do."""

    def rounding(traced, columns):
        module, state = traced.module(), [tensor.detach() for tensor in traced.state]
        return lambda *batch: [each * 1.00001 if each.is_floating_point() else each for each in module(*batch, *state)]

    monkeypatch.setattr("lightning_rl.compiler.graphs.native_code", rounding)
    whole = fit(tiny(PPO, compile=True), data_for(Jolted, 120))
    fit(tiny(PPO, compile=True), data_for(Jolted, 40), tmp_path)
    resumed = fit(tiny(PPO, compile=True), data_for(Jolted, 120), tmp_path, ckpt_path="checkpoints/last.ckpt")
    assert_same_weights(whole.state_dict(), resumed.state_dict())
    monkeypatch.setattr("lightning_rl.data.collection.stepping.SHORTEST_COMPILED", 100)
    eager = fit(tiny(PPO, compile=True), data_for(Jolted, 120))
    assert not torch.equal(whole.preprocessor.normalizer.moments, eager.preprocessor.normalizer.moments)
