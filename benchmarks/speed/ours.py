"""lightning_rl through the real Trainer with its default callbacks, and the floor that no library can go under."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from lightning import Callback, Trainer, seed_everything
from torch.utils._python_dispatch import TorchDispatchMode

import lightning_rl
from benchmarks.speed.cases import ENVPOOL, TORCH_ENV, WARMUP, Case, make_batched_env, make_dataset, make_env
from benchmarks.speed.contestant import Turns

PRODUCTS = ("mm", "addmm", "bmm", "convolution", "convolution_backward")


def train(name: str, case: Case, device: str, turns: Turns) -> None:
    """`name` is compiled, eager or mixed (compiled, in bfloat16).

    Or it is a compiled peer: td3, for ALH; python-envs, which steps Gymnasium's envs in place of EnvPool's; alone,
    which is one seed of a stacked case; or earlier, another checkout of this library.
    """
    if case.seeds > 1 and name != "alone":
        train_stacked(name, case, device, turns)
    agent = _make_agent(name, case)

    class Clock(Callback):
        def on_train_start(self, *_: Any) -> None:
            turns.started()

        def on_train_batch_end(self, *_: Any) -> None:
            turns.tick(agent.progress.steps)

    if name in ("eager", "alone") and device == "cpu":
        turns.extras = partial(floor, agent, case)
    _fit(agent, name, case, device, 0, [Clock()])


def train_stacked(name: str, case: Case, device: str, turns: Turns) -> None:
    """As in the process of `trials --stack`, but a turn ends only when every seed has finished a cycle."""
    from lightning_rl.compiler.stack import STACKS, Stacks  # an earlier checkout may have none
    from lightning_rl.utils.turns import Task, taking_turns

    stacks, agents = Stacks(case.seeds), [_make_agent(name, case) for _ in range(case.seeds)]

    def fit(seed: int) -> None:
        STACKS.set(stacks)
        _fit(agents[seed], name, case, device, seed, [])

    tasks = [Task(partial(fit, seed), sys.stderr) for seed in range(case.seeds)]
    turns.started()
    with taking_turns():
        for task in tasks * 2:  # to its start, and to its first update
            task.resume()
        for cycles in count(max(agent.progress.cycles for agent in agents) + 1):
            for task, agent in zip(tasks, agents, strict=True):
                while agent.progress.cycles < cycles:
                    stacks.advance(task)
            turns.tick(sum(agent.progress.steps for agent in agents))


def _fit(agent: Any, name: str, case: Case, device: str, seed: int, callbacks: list[Callback]) -> None:
    if name == "python-envs":
        case = replace(case, env=case.env.removeprefix(ENVPOOL), vectorized=False)
    seed_everything(seed)
    precision: Any = "bf16-mixed" if name == "mixed" else 32
    trainer = Trainer(
        accelerator=device, devices=1, precision=precision, callbacks=callbacks, default_root_dir=f"{name}_{seed}"
    )
    trainer.fit(agent, _make_data(case, device))


def _make_agent(name: str, case: Case) -> Any:
    settings: dict[str, Any] = {"hidden": case.hidden, "batch_size": case.batch_size, "compile": name != "eager"}
    if not case.as_by_default:
        settings |= {"normalize_obs": False, "normalize_reward": False}  # the peers' defaults
    if case.on_policy:
        settings |= {"rollout_steps": case.cycle, "passes": case.updates}
    elif case.env != "dataset":
        settings |= {
            "update_every": case.cycle * case.envs,
            "updates": case.updates,
            "warmup_steps": WARMUP,
            "buffer_size": 50_000,
        }
    if case.hindsight:
        settings["hindsight"] = case.hindsight
    if case.algorithm == "DQN":
        settings |= {"double_q": False, "epsilon": 0.05}  # the peers' DQN is not double
    if case.env == "dataset":  # the papers' algorithms, as the peers have them
        settings |= {"max_leeway": None} | ({"policy_delay": 2} if case.algorithm == "TD3BC" else {})
    if case.env == "frames":
        settings["encoder"] = {"name": "cnn", "features": 512}
    if case.memory:
        settings["recurrent"] = case.memory
    return getattr(lightning_rl, "TD3" if name == "td3" else case.algorithm)(**settings)


def _make_data(case: Case, device: str) -> Any:
    if case.env == "dataset":
        return lightning_rl.OfflineData(make_dataset(), steps=case.budget, held_out=0)
    env = partial(make_env, case.env) if case.env in ("frames", "taxi") else case.env
    settings: dict[str, Any] = {"steps": case.budget, "num_envs": case.envs, "action_masks": case.env == "taxi"}
    if case.vectorized:
        settings |= {"vectorized": True, "env_kwargs": case.env_kwargs(device), "eval_every": 10**6}
    if case.as_by_default:  # the default's share of evaluation, in pieces so small that each turn has some
        return lightning_rl.EnvData(env, eval_every=1000, eval_episodes=1, **settings)
    return lightning_rl.EnvData(env, eval_episodes=0, **settings)  # the peers do not evaluate


class _Products(TorchDispatchMode):
    """Counts each kind and shape of matrix product or convolution, and keeps one example."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: dict[str, list[Any]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket.__name__ in PRODUCTS:
            key = str(
                [func, *((each.shape, each.stride()) if isinstance(each, torch.Tensor) else each for each in args)]
            )
            self.seen.setdefault(key, [(func, args, kwargs or {}), 0])[1] += 1
        return func(*args, **kwargs or {})


def floor(agent: Any, case: Case) -> dict[str, float]:
    """Microseconds a step spent in the env alone, and in learning's matrix products, each in its fastest kernel."""
    before = agent.progress.steps
    agent.updater.compile(False)
    with _Products() as products:
        for _ in range(1 if case.on_policy or case.cycle > 1 else 2):
            agent.learn_round(agent.run.stream.next_round())
    with torch.no_grad():
        seconds = sum(calls * min(map(_fastest, _kernels(*example))) for example, calls in products.seen.values())
    return {"products": 1e6 * seconds / (agent.progress.steps - before), "env": 1e6 * _env_step_seconds(case)}


def _kernels(func: Any, args: Any, kwargs: Any) -> list[Callable[[], Any]]:
    """Ways to work out one product: torch's own, NumPy's, oneDNN's on operands in its layout, and ours."""
    from lightning_rl.compiler.products import layer, suits_processor  # an earlier checkout may have none

    kernels: list[Callable[[], Any]] = [partial(func, *args, **kwargs)]
    if func.overloadpacket.__name__.startswith("convolution"):
        return kernels
    left, right = (each.detach() for each in args[-2:])
    kernels.append(partial(np.matmul, left.numpy(), right.numpy()))
    if torch.backends.mkldnn.is_available():
        matrices = (each.reshape(-1, *each.shape[-2:]) for each in (left, right.mT))
        pairs = [[each.contiguous().to_mkldnn() for each in pair] for pair in zip(*matrices, strict=True)]
        kernels.append(lambda: [torch.nn.functional.linear(*pair) for pair in pairs])
    if suits_processor():
        kernels.append(partial(layer, left, right, None, 0))
    return kernels


def _fastest(call: Any) -> float:
    times = []
    for _ in range(10):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def _env_step_seconds(case: Case, steps: int = 3000) -> float:
    if case.env == "dataset":
        return 0.0
    if case.vectorized:
        return _batched_env_step_seconds(case)
    env = make_env(case.env)
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(steps)]
    started = time.perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return (time.perf_counter() - started) / steps


def _batched_env_step_seconds(case: Case, steps: int = 300) -> float:
    """One env's share of a batched step. These envs reset themselves."""
    env = make_batched_env(case, "cpu")
    env.reset()
    space = gym.vector.utils.batch_space(env.single_action_space, case.envs)
    actions = [torch.from_numpy(space.sample()) if case.env == TORCH_ENV else space.sample() for _ in range(steps)]
    started = time.perf_counter()
    for action in actions:
        env.step(action)
    return (time.perf_counter() - started) / (steps * case.envs)
