"""Trains on a device that is not the CPU as far as torch can tell, and prints how often it reads from there.

Like a GPU it refuses NumPy, and tensors of the host. A backend cannot be removed, so this is a process of its own.
"""

import gc
import itertools
import json
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import torch
from lightning import Callback
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import lightning_rl
from lightning_rl.agent import off_policy as off_policy
from lightning_rl.compiler import graphs
from lightning_rl.compiler.backends import interpreted_code
from lightning_rl.data.collection.stepping import CapturedSteps, Stepping
from lightning_rl.data.streams import online
from lightning_rl.runs.checkpoint import read_checkpoint
from lightning_rl.utils.devices import WITH_FLOAT64
from tests.batched.envs import MODES, SavedCounters
from tests.fast_paths.envs import Jolted
from tests.helpers import assert_same_weights, fit, tiny
from tests.simulators.imitations import ProtocolEnv

aten = torch.ops.aten
_setup_privateuseone_for_python_backend("remote")
torch.remote.get_amp_supported_dtype = lambda: [torch.float16]
torch.__future__.set_swap_module_params_on_conversion(True)  # so that optimisers keep their parameters, as on a GPU
DEVICE = torch.device("remote", 0)
MAY_MIX = (aten.copy_, aten.index, aten.index_put_, aten.index_put)
CAPTURED = (lightning_rl.PPO, lightning_rl.TD3)
READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Remote(torch.Tensor):
    reads = 0
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def tolist(self):
        return self.cpu().tolist()

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def __repr__(self):
        return f"Remote({self.held})"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})


def run(func, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    remote = {id(each.held): each for each in tensors if isinstance(each, Remote)}
    target = kwargs.get("device") or (DEVICE if remote else None)
    if not remote and target != DEVICE:
        return func(*args, **kwargs)
    on_host = [each for each in tensors if not isinstance(each, Remote) and each.ndim]
    if (
        remote
        and on_host
        and (func.overloadpacket not in MAY_MIX or (func is not aten.copy_.default and args[0].is_cpu))
    ):
        raise RuntimeError(f"{func} mixes tensors of the device and of the host")
    is_index = func.overloadpacket in MAY_MIX[1:]
    waits = any(getattr(each, "dtype", None) == torch.bool for each in args[1]) if is_index else READS & set(func.tags)
    leaves = target.type == "cpu" or (func is aten.copy_.default and args[0].is_cpu)
    Remote.reads += bool(waits or leaves)
    args, kwargs = tree_map_only(Remote, lambda each: each.held, (args, kwargs))
    result = func(*args, **kwargs | ({"device": torch.device("cpu")} if "device" in kwargs else {}))
    return (
        result
        if leaves
        else tree_map_only(torch.Tensor, lambda each: remote[id(each)] if id(each) in remote else Remote(each), result)
    )


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})


def through_the_host(make):
    """These constructors reach a backend without passing any dispatch mode."""

    def made(data, device=None, **options):
        return make(data, **options) if device is None else make(data, **options).to(device)

    return made


torch.tensor, torch.as_tensor = through_the_host(torch.tensor), through_the_host(torch.as_tensor)


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


class CountReads(Callback):
    """In the run's second cycle, which sets nothing up: the reads within its rounds, and those that finish it."""

    finishing = 0

    def on_train_batch_end(self, trainer, agent, *_):
        if agent.progress.cycles == 1:
            for owner in (agent.run, agent.run.stream):
                owner.finish_cycle = self.apart(owner.finish_cycle)
        if agent.progress.cycles == 2:
            self.reads = {"rounds": Remote.reads, "finishing": self.finishing, "host": agent.run.stream.needs_host}
        Remote.reads = self.finishing = 0

    def apart(self, finish_cycle):
        def counted():
            before = Remote.reads
            finish_cycle()
            self.finishing, Remote.reads = self.finishing + Remote.reads - before, before

        return counted


def train(name, mode, length, cycles, folder, **options):
    """A cycle is `length` steps of four envs: one rollout, or as many rounds of replay."""
    kind = getattr(lightning_rl, name)
    on_policy = issubclass(kind, lightning_rl.OnPolicyAgent)
    rhythm = {"rollout_steps": length} if on_policy else {"update_every": 4, "updates": 1, "warmup_steps": 0}
    off_policy.CYCLE_UPDATES = length
    wanted = {"n_step": 2, "epsilon": 0.5, "batch_size": 16, "passes": 1}
    wanted |= {"adaptive_kl": 0.01, "symmetry": lambda obs, action: (obs, -action)}
    extras = {name: value for name, value in wanted.items() if name in kind.setting_types}
    arguments = {"mode": mode.value, "tensors": True, "device": DEVICE, "discrete": name in ("DQN", "DAC")}
    data = lightning_rl.EnvData(
        SavedCounters, 4 * length * cycles, num_envs=4, vectorized=True, env_kwargs=arguments, eval_episodes=4
    )
    counter, strategy = CountReads(), SingleDeviceStrategy(DEVICE, Accelerator())
    agent = fit(
        tiny(kind, **rhythm, **extras),
        data,
        folder,
        accelerator="auto",
        strategy=strategy,
        callbacks=[counter],
        **options,
    )
    assert agent.progress.evaluations[-1].mean == 22.5
    assert on_policy or agent.run.stream.buffer.columns["vector"].device == DEVICE
    return getattr(counter, "reads", None)


def train_in_simulator(length):
    data = lightning_rl.EnvData(
        ProtocolEnv, 8 * length, num_envs=4, vectorized=True, env_kwargs={"device": DEVICE}, eval_episodes=0
    )
    agent, counter = tiny(lightning_rl.PPO, rollout_steps=length, batch_size=16, passes=1), CountReads()
    fit(agent, data, accelerator="auto", strategy=SingleDeviceStrategy(DEVICE, Accelerator()), callbacks=[counter])
    assert agent.trainer.callback_metrics["Episode/rew_speed"] == 7
    return counter.reads


class LetGo(Callback):
    """This device cannot move weights back to the host while a graph holds them."""

    def on_train_end(self, trainer, agent):
        agent.run.stream.collector.stepping = Stepping(agent.run.stream.collector)
        gc.collect()


def train_captured(kind, folder, **options):
    """The graph's operations run one by one, where a GPU would replay them."""
    rhythm = {"rollout_steps": 3} if kind is lightning_rl.PPO else {"update_every": 4, "updates": 1, "warmup_steps": 16}
    off_policy.CYCLE_UPDATES, arguments = 3, {"device": DEVICE, "max_episode_steps": 5}
    steps, strategy = options.pop("steps", 48), SingleDeviceStrategy(DEVICE, Accelerator())
    data = lightning_rl.EnvData(Jolted, steps, num_envs=4, vectorized=True, env_kwargs=arguments, eval_episodes=0)
    agent = tiny(kind, **rhythm, recurrent=4 if kind is lightning_rl.PPO else None, noise_color=0.5)
    return fit(agent, data, folder, accelerator="auto", strategy=strategy, callbacks=[LetGo()], **options).state_dict()


def compare_captured(kind, folder):
    """Returns the size of each graph that collected."""
    eager, made = train_captured(kind, None), []

    def backend(traced, columns):
        made.append(len(traced.graph.nodes))
        return interpreted_code(traced, columns)

    with (
        mock.patch.object(graphs, "native_code", backend),
        mock.patch.object(
            online, "stepping_for", lambda each, _, __, saved: CapturedSteps(each, agent_of(each), saved)
        ),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("error", "Collecting")
        train_captured(kind, folder, steps=24)
        assert_same_weights(train_captured(kind, folder, ckpt_path=folder / "checkpoints/last.ckpt"), eager)
    return made


def agent_of(collector):
    return collector.policy._acting.agent


def main():
    reads = {}
    WITH_FLOAT64.add(DEVICE.type)  # as on CUDA
    with tempfile.TemporaryDirectory() as scratch, Factories():
        for name, mode in zip(sys.argv[1:], itertools.cycle(MODES[::-1]), strict=False):
            whole, broken = Path(scratch, name, "whole"), Path(scratch, name, "broken")
            reads[name] = [train(name, mode, 4, 2, whole), train(name, mode, 12, 2, None)]
            train(name, mode, 4, 1, broken)
            train(name, mode, 4, 2, broken, ckpt_path=broken / "checkpoints/last.ckpt")
            assert_same_weights(
                *(read_checkpoint(run / "checkpoints/last.ckpt")["state_dict"] for run in (whole, broken))
            )
        reads["simulator"] = [train_in_simulator(6), train_in_simulator(12)]
        reads["captured"] = [compare_captured(kind, Path(scratch, "captured", kind.__name__)) for kind in CAPTURED]
    print(json.dumps(reads))


if __name__ == "__main__":
    main()
