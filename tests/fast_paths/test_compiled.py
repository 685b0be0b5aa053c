"""When a run compiles, and the rewrites. Few tests use Inductor, which is slow. benchmarks/agreement does."""

import re
import shutil
import sys
from functools import partial

import pytest
import torch
from gymnasium import spaces

from examples.torch_pendulum import TorchPendulum
from lightning_rl import DQN, PPO, EnvData
from lightning_rl.algorithms.ppo import Samples
from lightning_rl.compiler.backends import choose_compilation
from lightning_rl.compiler.layers import rational_tanh, with_fastest_layers
from lightning_rl.compiler.products import suits_processor
from lightning_rl.compiler.rewrites import CPU_REWRITES, unfused_adam
from lightning_rl.compiler.tracing import preserved, trace
from lightning_rl.model.optimizers import Adam
from tests.algorithms.parts import box, built
from tests.helpers import fit, tiny

needs_compiler = pytest.mark.skipif(shutil.which("g++") is None, reason="needs a C++ compiler")
pole = partial(EnvData, "CartPole-v1", steps=100, eval_episodes=0)
CPU = torch.device("cpu")


def test_compiled_updates_match_eager_ones_and_follow_a_schedule(interpreted):
    make = partial(tiny, DQN, hidden=[8], lr={"start": 0.01, "end": 0})
    compiled, eager = fit(make(compile=True), pole()), fit(make(compile=False), pole())
    assert compiled.run.compiled
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=1e-5, rtol=1e-4)


def test_the_elementwise_adam_step_is_the_fused_one():
    torch.manual_seed(0)
    parameter = torch.randn(5, 3, requires_grad=True)
    ours, mean, square = parameter.detach().clone(), torch.zeros(5, 3), torch.zeros(5, 3)
    fused = Adam([{"params": parameter}], lr=0.1, weight_decay=0.1)
    fused.prepare({})
    for step in range(1, 6):
        gradient = torch.randn(5, 3)
        fused.descend({parameter: gradient})
        steps, options = [torch.tensor(float(step))], {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.1, "eps": 1e-8}
        unfused_adam([ours], [gradient], [mean], [square], [], steps, lr=torch.tensor(0.1), **options)
    torch.testing.assert_close(ours, parameter)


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


def test_the_rational_tanh_is_tanh_and_never_reaches_past_one():
    values = torch.cat([torch.linspace(-12, 12, 2_000_001), torch.tensor([1e-30, 3e38, -torch.inf])])[:, None]
    ours = rational_tanh(values)
    torch.testing.assert_close(ours.double(), values.double().tanh(), rtol=6e-7, atol=1e-30)
    assert ours.abs().max() <= 1
    assert rational_tanh(torch.full((512, 1), torch.nan)).isnan().all()


@pytest.mark.parametrize("actions", [spaces.Discrete(2), spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (6,))])
@pytest.mark.parametrize("has_own_products", [False, *[True] * suits_processor()])
def test_the_rewrites_for_many_rows_keep_an_update_and_its_gradients(actions, has_own_products, monkeypatch):
    if not has_own_products:
        monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    agent = built(PPO, box(4), actions, hidden=[64, 64])
    batch = Samples(torch.randn(600, 4), agent.actions.uniform(600), *torch.randn(3, 600))

    def update(*columns):
        return [agent.updater.measure(Samples(*columns), {})[1]]

    traced = trace(update, batch, agent, CPU_REWRITES)
    module = with_fastest_layers(traced)
    assert not re.search(r"aten\.(tanh|addmm)\.", str(module.graph))
    outcomes = []
    for run in (update, lambda *columns: module(*columns, *(each.detach() for each in traced.state))):
        with preserved(agent.updater.learned_tensors(), CPU):
            outcomes.append([*run(*batch), *(10 * state["exp_avg"] for state in agent.optimizer.state.values())])
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-6)


@needs_compiler
def test_a_large_batch_acts_and_is_judged_in_native_code_as_it_is_eagerly():
    samples, programs = [], []

    def run(compiled):
        agent = PPO(hidden=[16], rollout_steps=33, compile=compiled, normalize_obs=False)
        agent.optimize = lambda batch, **_: programs.append(agent.acting.prepared["note", 512].run.__name__)
        agent.minibatches = lambda given: samples.append(given) or [given]
        data = EnvData(TorchPendulum, 512 * 33, num_envs=512, vectorized=True, eval_episodes=0, max_episode_steps=9)
        return fit(agent, data)

    agent, _ = run(True), run(False)
    assert programs == ["compiled", "program"]
    torch.testing.assert_close(*samples, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(samples[0].log_prob, agent.distribution(samples[0].obs).log_prob(samples[0].action))


def test_auto_counts_a_large_minibatch_as_several_updates(monkeypatch):
    monkeypatch.setenv("CXX", sys.executable)
    choose = partial(choose_compilation, "auto", CPU, updates=10_000, ranks=1)
    assert (choose(batch_size=256)[0], choose(batch_size=4096)[0]) == (False, True)
