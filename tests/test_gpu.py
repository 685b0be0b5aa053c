"""CUDA. These skip without a GPU."""

from functools import partial

import numpy as np
import pytest
import torch

from examples.torch_pendulum import TorchPendulum
from lightning_rl import SAC, TD3, EnvData, load
from lightning_rl.callbacks import DevicePlacement
from tests.helpers import assert_same_run, fit, tiny
from tests.test_contract import (
    ACTIONS,
    KINDS,
    OBSERVATIONS,
    break_move_and_resume,
    cases,
    data_for,
    is_offline,
    policy_of,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GPU = {"accelerator": "cuda", "devices": 1}


@pytest.mark.filterwarnings("error:The update runs eagerly")
@pytest.mark.parametrize(
    ("name", "observations", "actions"), [case for case in cases() if case[1] in ("vector", "dict") or case[0] == "VAE"]
)
def test_trains_as_a_cuda_graph_resumes_exactly_and_loads_on_the_cpu(
    name, observations, actions, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    kind = KINDS[name]
    make_agent, make_data = partial(tiny, kind), partial(data_for, kind, observations, actions)
    assert fit(make_agent(), make_data(), tmp_path / "whole", **GPU).run.compiled
    resumed = break_move_and_resume(
        make_agent, make_data, tmp_path / "broken", (2,) if is_offline(kind) else (3, 6), **GPU
    )
    assert_same_run(tmp_path / "whole", resumed)
    loaded = load(resumed)
    assert loaded.device.type == "cpu"
    assert not kind.has_policy or ACTIONS[actions].contains(policy_of(loaded)(OBSERVATIONS[observations].sample()))


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", ["PPO", "DQN", "DDPG", "DAC", "TRPO"])
def test_the_graph_equals_eager_updates(name, precision):
    kind = KINDS[name]
    data = partial(data_for, kind, "vector", kind.action_spaces[0])
    graphed, eager = (fit(tiny(kind, compile=each), data(), precision=precision, **GPU) for each in (True, False))
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", [TD3, SAC])
def test_the_buffer_is_on_the_device_and_an_update_never_waits_for_it(kind):
    class Strict(kind):
        def optimize(self, batch):
            torch.cuda.set_sync_debug_mode("error" if self.progress.updates > 2 else "default")
            try:
                super().optimize(batch)
            finally:
                torch.cuda.set_sync_debug_mode("default")

    for compiled in (True, False):
        agent = fit(tiny(Strict, compile=compiled), EnvData("Pendulum-v1", steps=100, eval_episodes=0), **GPU)
        assert agent.run.stream.buffer.columns["vector"].is_cuda


def test_acting_on_the_host_follows_the_weights_on_the_device():
    agent = fit(tiny(TD3), EnvData("Pendulum-v1", steps=100, eval_episodes=1), "run", **GPU)
    on_device = fit(
        tiny(TD3, warmup_action="zero", exploration_noise=0),
        EnvData("Pendulum-v1", steps=100),
        callbacks=[DevicePlacement(buffer="cpu", acting="device")],
        **GPU,
    )
    on_host = fit(tiny(TD3, warmup_action="zero", exploration_noise=0), EnvData("Pendulum-v1", steps=100), **GPU)
    assert not on_device.run.stream.buffer.columns["vector"].is_cuda
    torch.testing.assert_close(on_device.state_dict(), on_host.state_dict(), atol=1e-4, rtol=1e-3)
    obs = np.ones(3)
    np.testing.assert_allclose(agent.to("cuda").policy()(obs), load("run").policy()(obs), atol=1e-5)
    assert (
        fit(tiny(TD3), EnvData("Pendulum-v1", steps=150), "run", ckpt_path="run/checkpoints/last.ckpt").progress.steps
        == 150
    )


@pytest.mark.filterwarnings("error:The update runs eagerly", "error:.*differs from an unbroken")
@pytest.mark.parametrize("name", ["PPO", "DAC", "TD3", "SAC", "ALH"])
def test_a_batched_env_on_the_gpu_is_stepped_without_waiting_and_resumes_exactly(name, tmp_path):
    class Strict(TorchPendulum):
        """From one step to the next of a round, nothing may wait for the GPU."""

        def step(self, actions):
            self.calls = getattr(self, "calls", 0) + 1
            torch.cuda.set_sync_debug_mode("error" if self.num_envs == 2 and self.calls % 5 else "default")
            return super().step(actions)

    options = {"num_envs": 2, "vectorized": True, "env_kwargs": {"device": "cuda"}, "max_episode_steps": 7}
    make_agent = partial(tiny, KINDS[name])
    make_data = partial(EnvData, Strict, 1200, eval_episodes=1, eval_every=300, **options)
    fit(make_agent(), make_data(), tmp_path / "whole", **GPU)
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (3,), **GPU))
