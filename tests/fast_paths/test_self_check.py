"""A fast path that would change more than the speed is found out, and the run goes on in plain torch."""

import importlib
import random
import re
from functools import partial, reduce

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from benchmarks.agreement.difference import CASES, largest_difference
from lightning_rl import DQN, SAC, TD3, EnvData, Transitions
from lightning_rl.compiler import graphs, numpy_forms
from lightning_rl.compiler.backends import interpreted_code
from tests.algorithms.parts import box, built
from tests.helpers import ROOT, assert_same_weights, fit, tiny

pytestmark = pytest.mark.usefixtures("interpreted")
pole = partial(EnvData, "CartPole-v1", steps=100, eval_episodes=0)
SHALLOWER = {"FlashSAC": {"hidden": [128]}, "XQC": {"hidden": [256, 256]}}  # their further layers repeat these
OUTSIDE = {"scale": 1.0}


def fit_with_one_warning(agent, data, pattern):
    with pytest.warns(UserWarning, match=pattern) as caught:
        fit(agent, data)
    assert len([each for each in caught if re.search("eagerly|plain torch", str(each.message))]) == 1
    return agent


@pytest.mark.parametrize("name", CASES)
def test_each_familys_rewritten_update_equals_the_eager_one_at_real_widths(name):
    assert largest_difference(name, **SHALLOWER.get(name, {})) < 0.01


def forgets_a_step(traced, columns):
    run, bias = interpreted_code(traced, columns), [each for each in traced.state if isinstance(each, nn.Parameter)][1]

    def graph(*batch):
        before, results = bias.detach().clone(), run(*batch)
        bias.detach().copy_(before)
        return results

    return graph


def harms_and_raises(traced, columns):
    interpreted_code(traced, columns)(*columns)
    raise OSError("No space left on device")


def raises_when_run(traced, columns):
    return lambda *batch: harms_and_raises(traced, batch)


@pytest.mark.parametrize(
    ("compiler", "reason"),
    [
        (forgets_a_step, r"differs from plain torch in q\.1\.0\.bias"),
        (harms_and_raises, "compiling failed with OSError: No space"),
        (raises_when_run, "compiling failed with OSError: No space"),
    ],
)
def test_a_faulty_compiler_leaves_the_run_as_an_eager_one(compiler, reason, monkeypatch):
    monkeypatch.setattr(graphs, "native_code", compiler)
    agent = fit_with_one_warning(tiny(DQN, compile=True), pole(), reason)
    assert_same_weights(agent.state_dict(), fit(tiny(DQN), pole()).state_dict())


def test_a_step_that_rounding_alone_decides_is_no_fault(monkeypatch):
    class Normalised(DQN):
        def make_network(self, outputs, *_, **__):  # the first bias has no gradient but rounding error
            return nn.Sequential(nn.Linear(4, 600), nn.BatchNorm1d(600), nn.Linear(600, outputs))

    agent = fit(tiny(Normalised, compile=True, batch_size=600), pole(steps=30))
    assert agent.updater.graphs.failure is None


def backward_and_step(agent, batch):
    agent.q(batch.obs).mean().backward()
    agent.by_hand.step()
    return 1


HABITS = {
    "reads a tensor's value": lambda agent, batch: float(batch.reward.mean()),
    "reads `progress`": lambda agent, batch: agent.progress.steps,
    "uses the Trainer": lambda agent, batch: agent.global_step,
    "changes calls": lambda agent, batch: setattr(agent, "calls", agent.calls + 1) or agent.calls,
    "changes total": lambda agent, batch: setattr(agent, "total", agent.total + batch.reward.mean()) or agent.total,
    "changes recent": lambda agent, batch: agent.recent.append(batch.reward.mean()) or len(agent.recent),
    "draws from NumPy": lambda agent, batch: 1 + (np.random.rand() < 0.1),
    "draws from Python": lambda agent, batch: 1 + (random.random() < 0.1),
    "draws from generator": lambda agent, batch: 1 + (agent.generator.random() < 0.1),
    "(assigns q.*grad|changes by_hand)": backward_and_step,
}


@pytest.mark.parametrize("habit", HABITS)
def test_an_update_that_a_graph_would_get_wrong_runs_eagerly_and_unharmed(habit):
    class Careless(DQN):
        def build(self):
            super().build()
            self.calls, self.recent, self.generator = 0, [], np.random.default_rng(0)
            self.by_hand = torch.optim.SGD(self.q.parameters(), lr=1e-3, momentum=0.5)
            self.register_buffer("total", torch.zeros(()))

        def update(self, batch):
            super().update(batch._replace(reward=batch.reward * HABITS[habit](self, batch)))

    agent = fit_with_one_warning(tiny(Careless, compile=True), pole(), f"runs eagerly, because it {habit}")
    assert_same_weights(agent.state_dict(), fit(tiny(Careless), pole()).state_dict())


def test_an_update_that_raises_does_so_without_blaming_the_compiler(recwarn):
    class Broken(DQN):
        def update(self, batch):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fit(tiny(Broken, compile=True), pole())
    assert not [each for each in recwarn if "eagerly" in str(each.message)]


def test_columns_of_another_shape_or_type_do_not_reach_the_graph():
    class Summing(DQN):
        def update(self, batch):
            self.track("sum", batch.reward.view(len(batch.obs), -1).sum() / batch.reward.numel())

    agent, obs = built(Summing, box(2), spaces.Discrete(2)), torch.ones(4, 2)
    agent.updater.compile(True)
    for reward in (torch.ones(4), torch.ones(4, 3), torch.ones(4, dtype=torch.long), torch.ones(8)[::2]):
        agent.optimize(Transitions(obs, obs, reward, obs, obs))
        agent.metrics.finish_cycle(0)
        assert agent.metrics.take() == {"sum": 1}
    assert agent.updater.graphs.failure is None


def test_a_later_inspection_finds_a_global_that_changed(monkeypatch):
    class Global(TD3):
        def act(self, obs, *, explore):
            return OUTSIDE["scale"] * super().act(obs, explore=explore)

        def critic_loss(self, batch):
            return OUTSIDE["scale"] * super().critic_loss(batch)

        def on_train_batch_end(self, *_):
            monkeypatch.setitem(OUTSIDE, "scale", 0.5 if self.progress.steps > 30 else 1.0)

    with pytest.warns(UserWarning, match="differs from its recording, at its step mul") as caught:
        agent = fit(tiny(Global, compile=True), EnvData("Pendulum-v1", 200, eval_episodes=0))
    said = [str(each.message)[:15] for each in caught if "recording" in str(each.message)]
    assert sorted(said) == ["The policy acts", "The update runs"]
    obs = np.ones(3, np.float32)
    assert agent.policy()(obs) == pytest.approx(
        2 * agent.act(agent.preprocessor(torch.ones(1, 3), torch.ones(1, 0)), explore=False).item()
    )


@pytest.mark.parametrize("wrong_from", [0, 50])
def test_numpy_code_that_differs_from_the_module_is_dropped(wrong_from, monkeypatch):
    """One form is wrong from the start, and the other only for the large inputs that come later."""
    monkeypatch.setitem(numpy_forms.OPERATIONS, "relu", lambda x: f"np.clip({x}, 0, {wrong_from})")
    agent = built(TD3, box(3), box(1), hidden=[16], normalize_obs=False)
    policy = agent.policy()
    with pytest.warns(UserWarning, match="in NumPy its step relu") as caught:
        for size in [1] * 5 + [1000] * 20:
            policy(np.full(3, size, np.float32))
    assert len(caught) == 1
    agent.actor[1][-1].weight.data *= 1e-3
    assert policy(np.full(3, 1000, np.float32)) == pytest.approx(
        agent.actor(torch.full((1, 3), 1000.0)).item(), rel=1e-4
    )


@pytest.mark.parametrize(
    "layer",
    [nn.GELU(), nn.GELU("tanh"), nn.ELU(0.5), nn.SELU(), nn.SiLU(), nn.Mish(), nn.LeakyReLU(0.2), nn.LayerNorm(8)],
)
@pytest.mark.filterwarnings("error")
def test_common_layers_have_numpy_forms(layer):
    agent = built(SAC, box(3), box(1), hidden=[8], normalize_obs=False)
    agent.actor[1][1], obs = layer, 5 * torch.randn(20, 3)
    np.testing.assert_allclose(agent.policy()(obs.numpy()), agent.act(obs, explore=False).detach(), atol=1e-5)
    assert agent.acting.prepared["greedy", 20].traced is not None


@pytest.mark.parametrize("space", [box(3), spaces.Box(0, 255, (8, 8), np.uint8)], ids=["vector", "image"])
@pytest.mark.filterwarnings("error")
def test_a_step_in_place_is_not_blamed_on_numpy(space):
    """An image is scaled in place."""
    agent = built(TD3, space, box(1), hidden=[8], encoder="mlp")
    agent.actor[1][1], obs = nn.ReLU(inplace=space.dtype != np.uint8), np.full((2, *space.shape), 100, space.dtype)
    np.testing.assert_allclose(agent.policy()(obs), agent.actor(torch.tensor(obs).flatten(1)).detach(), atol=1e-6)
    assert agent.acting.is_trusted


def test_acting_with_state_of_its_own_counts_each_step_once():
    class Counting(DQN):
        def act(self, obs, *, explore):
            self.calls = getattr(self, "calls", 0) + 1
            return super().act(obs, explore=explore)

    assert fit(tiny(Counting, warmup_steps=0), pole()).calls == 100


PRIVATE_NAMES = [
    "torch.utils._python_dispatch:TorchDispatchMode",
    "torch._inductor:standalone_compile",
    "torch._inductor.output_code:CompiledFxGraph.__call__",
    "torch._inductor.select_algorithm:ExternKernelChoice.bind",
    "torch._inductor.lowering:register_lowering",
    *(f"torch._inductor.ir:{name}" for name in ("ExternKernel.realize_input", "FixedLayout")),
    "torch:Generator._cdata",
    "torch:_C._storage_Use_Count",
    *(f"torch:ops.aten.{name}" for name in ("_to_copy.default", "_foreach_add_.Scalar", "_foreach_lerp_.Scalar")),
    "torch:ops.aten._foreach_mul.Tensor",
    "torch:ops.aten._unsafe_view.default._schema.is_mutable",
    "torch._inductor.config:patch",
    "torch._inductor.codecache:CppPythonBindingsCodeCache.load_pybinding",
    "torch:ops.aten._fused_adam_.tensor_lr",
    "torch:ops.aten._foreach_norm.Scalar",
    "torch:Tensor._version",
    *(f"torch:{name}" for name in ("_fused_adam_", "_foreach_add_", "_foreach_copy_", "_foreach_lerp_")),
    *(f"torch:{name}" for name in ("_foreach_mul", "_foreach_norm")),
]


@pytest.mark.parametrize("name", PRIVATE_NAMES)
def test_torch_still_has_the_private_name(name):
    module, _, path = name.partition(":")
    try:
        reduce(getattr, path.split("."), importlib.import_module(module))
    except (ImportError, AttributeError):
        pytest.fail(f"torch {torch.__version__} has moved {name}. Mend compiler/torch_internals.py.")


def test_only_one_file_uses_torchs_private_names():
    sources = [*(ROOT / "lightning_rl").rglob("*.py"), *(ROOT / "callbacks").rglob("*.py")]
    users = {
        each.name for each in sources if re.search(r"(?<![\"\w`])(torch(\.\w+)*|aten)\._[a-z]", each.read_text("utf-8"))
    }
    assert users == {"torch_internals.py"}
