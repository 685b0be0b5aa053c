"""Trains and resumes on a device that, like Apple's GPU, refuses float64 and has a random generator of its own.

It checks the cases that it is given, or else all of them, with every algorithm, and prints their names.
"""

import json
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import torch
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.utils._pytree import tree_leaves

from lightning_rl import PPO, SGEE, EnvData, load
from lightning_rl.runs.checkpoint import read_checkpoint
from lightning_rl.utils.devices import forked_generators
from tests.batched import imitated_device
from tests.batched.envs import SavedCounters
from tests.batched.imitated_device import DEVICE, Accelerator, Factories, Remote
from tests.helpers import assert_same_weights, fit, tiny
from tests.test_contract import KINDS, OBSERVATIONS, data_for, policy_of

GENERATOR = torch.Generator()
run_as_cuda = imitated_device.run


def run_as_mac(func, args, kwargs):
    leaves = tree_leaves((args, kwargs))
    if not any(isinstance(each, Remote) for each in leaves) and kwargs.get("device") != DEVICE:
        return func(*args, **kwargs)
    if any(getattr(each, "dtype", each) is torch.float64 for each in leaves):
        raise TypeError(f"{func} brings float64 to the device")
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return run_as_cuda(func, args, kwargs)
    host = torch.get_rng_state()
    torch.set_rng_state(GENERATOR.get_state())
    result = run_as_cuda(func, args, kwargs)
    GENERATOR.set_state(torch.get_rng_state())
    torch.set_rng_state(host)
    return result


imitated_device.run = run_as_mac
torch.remote.manual_seed = torch.remote.manual_seed_all = GENERATOR.manual_seed
torch.remote.get_rng_state = lambda device: GENERATOR.get_state()
torch.remote.set_rng_state = lambda state, device: GENERATOR.set_state(state)
torch.Tensor.pin_memory = torch.Tensor.clone
torch.accelerator.synchronize = nullcontext


def train(agent, data, folder, **options):
    strategy = SingleDeviceStrategy(DEVICE, Accelerator())
    return fit(agent, data, folder, accelerator="auto", strategy=strategy, **options)


def resumes_exactly(make_agent, make_data, folder):
    whole, broken = folder / "whole", folder / "broken"
    train(make_agent(), make_data(), whole, max_steps=4)
    train(make_agent(), make_data(), broken, max_steps=3)
    train(make_agent(), make_data(), broken, max_steps=4, ckpt_path=broken / "checkpoints/last.ckpt")
    assert_same_weights(*(read_checkpoint(run / "checkpoints/last.ckpt")["state_dict"] for run in (whole, broken)))


def trains(name, folder):
    kind = KINDS[name]
    settings = {"normalize_reward": True} if "normalize_reward" in kind.setting_types else {}
    settings |= {"tdm_steps": 3, "tdm_warmup_steps": 1} if name == "TSRL" else {}
    data = data_for(kind, "stack" if name == "VAE" else "vector", kind.action_spaces[0])
    data.steps = 2 if not isinstance(data, EnvData) else 80 if name == "SGEE" else 40
    assert train(tiny(kind, **settings), data, folder).progress.updates > 0
    agent = load(folder, map_location=DEVICE)
    assert {each.device for each in agent.parameters()} == {DEVICE}
    if kind.has_policy:
        assert policy_of(agent)(OBSERVATIONS["vector"].sample()) in agent.actions.space


def envs_on_the_device():
    arguments = {"mode": "SameStep", "tensors": True, "device": DEVICE}
    return EnvData(SavedCounters, 48, num_envs=4, vectorized=True, env_kwargs=arguments, eval_episodes=4)


def check(case, folder):
    if case == "generators":
        before = GENERATOR.get_state()
        with forked_generators(DEVICE, seed=3):
            drawn = torch.rand(4, device=DEVICE).cpu()
        assert torch.equal(drawn, torch.rand(4, generator=torch.Generator().manual_seed(3)))
        assert torch.equal(GENERATOR.get_state(), before)
    elif case == "resuming":
        resumes_exactly(lambda: tiny(KINDS["SAC"]), lambda: data_for(KINDS["SAC"], "vector", "Box"), folder)
    elif case == "envs":
        sgee = tiny(SGEE, admission="reference", filter_prob=1, warmup_steps=4, updates=1)
        for agent in (tiny(PPO, normalize_reward=True, passes=1), sgee):
            assert train(agent, envs_on_the_device(), None).progress.evaluations[-1].mean == 22.5
    else:
        trains(case, folder)


if __name__ == "__main__":
    cases = sys.argv[1:] or ["generators", "resuming", "envs", *KINDS]
    with tempfile.TemporaryDirectory() as scratch, Factories():
        for case in cases:
            check(case, Path(scratch, case))
    print(json.dumps(cases))
