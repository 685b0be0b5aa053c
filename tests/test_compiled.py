"""The compiled path. Compiling is slow, so one algorithm stands for all; test_contract.py checks each one's graph."""

import shutil
from functools import partial

import pytest
import torch

from lightning_rl import DQN, EnvData
from lightning_rl.compiler.rewrites import unfused_adam
from lightning_rl.compiler.update import choose_compilation
from lightning_rl.core.optimizers import Adam
from tests.helpers import assert_same_weights, fit, tiny

needs_compiler = pytest.mark.skipif(shutil.which("g++") is None, reason="needs a C++ compiler")
pole = partial(EnvData, "CartPole-v1", steps=100, eval_episodes=0)
CPU = torch.device("cpu")


@needs_compiler
def test_compiled_updates_match_eager_ones_and_follow_a_schedule():
    make = partial(tiny, DQN, hidden=[8], lr={"start": 0.01, "end": 0})
    compiled, eager = fit(make(compile=True), pole()), fit(make(compile=False), pole())
    assert compiled.run.compiled
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=1e-5, rtol=1e-4)


def test_the_elementwise_adam_step_is_the_fused_one():
    torch.manual_seed(0)
    parameter = torch.randn(5, 3)
    ours, mean, square = parameter.clone(), torch.zeros(5, 3), torch.zeros(5, 3)
    fused = Adam([parameter], weight_decay=0.1)
    fused.prepare(torch.tensor(0.1))
    for step in range(1, 6):
        gradient = torch.randn(5, 3)
        fused.descend([parameter], [gradient])
        steps, options = [torch.tensor(float(step))], {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.1, "eps": 1e-8}
        unfused_adam([ours], [gradient], [mean], [square], [], steps, lr=torch.tensor(0.1), **options)
    torch.testing.assert_close(ours, parameter)


@needs_compiler
@pytest.mark.parametrize("habit", ["item", "progress", "counter"])
def test_an_update_that_a_graph_would_get_wrong_runs_eagerly(habit):
    class Careless(DQN):
        def update(self, batch):
            self.calls = getattr(self, "calls", 0) + 1
            scale = {
                "item": lambda: float(batch.reward.mean()),
                "progress": lambda: self.progress.steps,
                "counter": lambda: self.calls,
            }
            self.track("careless/scaled", batch.reward.sum() * scale[habit]())
            super().update(batch)

    with pytest.warns(UserWarning, match="runs eagerly, because"):
        agent = fit(tiny(Careless, compile=True), pole())
    assert_same_weights(agent.state_dict(), fit(tiny(DQN), pole()).state_dict())


def test_without_a_compiler_updates_are_eager(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert fit(tiny(DQN, compile=True), pole()).run.compiled is False
    assert "Updates are eager: there is no C++ compiler" in capsys.readouterr().err


@needs_compiler
def test_auto_compiles_only_where_it_pays():
    choose = partial(choose_compilation, "auto", CPU)
    assert choose(updates=10**6, ranks=1)[0]
    assert not choose(updates=1000, ranks=1)[0]
    assert not choose(updates=10**6, ranks=2)[0]
