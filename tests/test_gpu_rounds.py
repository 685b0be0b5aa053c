"""Rounds that are captured on CUDA. These skip without a GPU."""

from contextlib import nullcontext
from functools import partial

import pytest
import torch

from lightning_rl import DAC, PPO, SAC, TD3
from lightning_rl.compiler import backends
from lightning_rl.data.collection.stepping import CapturedSteps
from lightning_rl.training.run import Run
from tests.fast_paths.envs import RECORDED, REFUSED, Jolted, Pushed
from tests.fast_paths.test_recorded_steps import assert_same_rows, collected, data_for
from tests.helpers import AtStep, assert_same_run, assert_same_weights, fit, tiny
from tests.test_contract import break_move_and_resume

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("error:.* runs eagerly", "error:.*differs from an unbroken"),
]
GPU = {"accelerator": "cuda", "devices": 1}
on_gpu = partial(collected, device="cuda")


class Masking(Pushed):
    """The assignment counts the mask's places on the host, below the operation that is recorded."""

    def push(self, torque):
        push = self.zeros()
        push[self.steps >= 0] = torque + torch.rand(self.num_envs, device=self.device, generator=self.generator)
        return push


class DrawingOnTheHost(Pushed):
    def push(self, torque):
        return torch.rand(())


class CountingOnTheHost(Pushed):
    def prepare(self):
        self.time = torch.zeros(())

    def push(self, torque):
        return self.time.add_(0.01)


ON_A_GPU = {Masking: "waits for the GPU", DrawingOnTheHost: "on the CPU", CountingOnTheHost: "changes env.time"}


@pytest.mark.parametrize("env", RECORDED)
def test_a_captured_env_gives_the_rows_of_eager_code(env):
    (ours, calls), (theirs, _) = (on_gpu(env, recorded=each, calls=6) for each in (True, False))
    assert_same_rows(ours, theirs)
    assert calls == 0 or env.__name__ == "Skipping"  # whose stretches differ in length


@pytest.mark.parametrize(("env", "reason"), (REFUSED | ON_A_GPU).items())
def test_any_other_falls_back_with_the_reason_and_loses_no_step(env, reason):
    with pytest.warns(UserWarning, match=f"Collecting from .* runs eagerly, because .*{reason}"):
        ours, _ = on_gpu(env, recorded=True)
    assert_same_rows(ours, on_gpu(env, recorded=False)[0])


@pytest.mark.parametrize(
    ("kind", "settings", "precision"),
    [(PPO, {}, 32), (PPO, {"recurrent": 4}, 32), (DAC, {}, 32), (TD3, {"n_step": 2}, 32), (SAC, {}, "bf16-mixed")],
)
def test_a_captured_run_resumes_exactly_and_equals_one_that_collects_eagerly(
    kind, settings, precision, tmp_path, monkeypatch
):
    make_agent, options = partial(tiny, kind, compile=True, **settings), GPU | {"precision": precision}
    make_data = partial(data_for, Jolted, 1200, "cuda", eval_episodes=1, eval_every=300)
    whole = fit(make_agent(), make_data(), tmp_path / "whole", **options)
    assert_same_run(
        tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (3,), **options)
    )
    monkeypatch.setattr(CapturedSteps, "eager_steps", 1000)
    monkeypatch.setattr("lightning_rl.training.updater.Updater.captured", lambda _, function, *each: function(*each))
    assert_same_weights(whole.state_dict(), fit(make_agent(), make_data(), **options).state_dict())


@pytest.mark.parametrize("kind", [PPO, SAC])
def test_a_round_never_waits_for_the_gpu(kind, monkeypatch):
    """In the fourth cycle, when all is captured and no graph is due to be inspected."""
    rounds = []

    def strictly(method, run_of):
        def call(owner, *arguments):
            rounds.append(is_strict := run_of(owner).progress.cycles == 3)
            torch.cuda.set_sync_debug_mode("error" if is_strict else "default")
            try:
                return method(owner, *arguments)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        return call

    monkeypatch.setattr("lightning_rl.compiler.self_check.Inspections.is_due", lambda _: False)
    monkeypatch.setattr(Run, "learn", strictly(Run.learn, lambda run: run))
    monkeypatch.setattr(CapturedSteps, "advance", strictly(CapturedSteps.advance, lambda each: each.collector))
    fit(tiny(kind, compile=True), data_for(Jolted, 800, "cuda"), **GPU)
    assert any(rounds)


def test_a_capture_that_fails_midway_leaves_the_generators_and_the_other_graphs_working(monkeypatch):
    """The update is captured first. The env then waits within the capture, as no rehearsal has found that out."""

    class Late(Masking):
        is_masking = False

        def push(self, torque):
            return super().push(torque) if self.is_masking else 0.0

    def train(**options):
        return fit(
            tiny(SAC, compile=True),
            data_for(Late, 600, "cuda"),
            callbacks=[AtStep(144, start_masking)],
            **GPU,
            **options,
        )

    def start_masking(agent):
        agent.run.stream.collector.envs.env.unwrapped.is_masking = True

    monkeypatch.setattr(backends, "_without_waiting", nullcontext)
    with pytest.warns(UserWarning, match="Collecting from .* runs eagerly, because compiling failed"):
        failed = train()
    monkeypatch.setattr(CapturedSteps, "eager_steps", 1000)
    assert_same_weights(failed.state_dict(), train().state_dict())
