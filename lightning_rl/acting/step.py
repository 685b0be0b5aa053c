"""Runs an agent's acting step on an env's arrays, as cheaply as its networks allow."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from lightning_rl.compiler.backends import native_program
from lightning_rl.compiler.numpy_program import Mirrors, translate
from lightning_rl.compiler.reachable import HiddenFromTracer
from lightning_rl.compiler.rewrites import CPU_REWRITES, MANY_ROWS
from lightning_rl.compiler.self_check import Inspections, require_same_trace
from lightning_rl.compiler.tracing import Mismatch, Trace, record, trace
from lightning_rl.networks.action_noise import supplying
from lightning_rl.utils.arrays import Array, place_of, to_place
from lightning_rl.utils.devices import forked_generators

Mode = Literal["greedy", "explore", "warmup"]
Manner = Mode | Literal["note"]  # `note` explores, and also returns the columns that the algorithm keeps from acting
# (vector, pixels, memory, reward, any coloured noise, generator) to (action, the env's action, memory, *notes)
Program = Callable[..., tuple[Array, ...]]

MOST_PROGRAMS = 32  # each batch size has its own


@dataclass
class _Prepared:
    run: Program
    traced: Trace | None = None  # None where it runs in torch
    is_native: bool = False
    moment: int = -1  # at which its assumptions last held
    inspections: Inspections = field(default_factory=Inspections)


class Acting(HiddenFromTracer):
    """`decide` is the agent's step on tensors. Small networks run as NumPy code or C++, and all others in torch."""

    def __init__(self, agent: nn.Module, decide: Callable[..., tuple[Tensor, ...]]) -> None:
        self.agent, self._decide = agent, decide
        self.on_host = True
        self.compiles = False  # whether exploring in a large batch may run as C++
        self.is_trusted = True  # until a program is found to differ from `decide`
        self._moment = 0
        self.forget()

    def compile(self, wanted: bool) -> None:
        self.compiles = wanted
        self.forget()

    def forget(self) -> None:
        self.prepared: dict[tuple[Manner, int], _Prepared] = {}
        self._mirrors = Mirrors()

    def catch_up(self, *, after_updates: bool = False) -> None:
        """Other code has run, so the next step first looks whether that changed the agent."""
        self._moment += 1
        self._mirrors.is_stale |= after_updates

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Acting, (self.agent, self._decide)  # a copy must not read the original's weights

    def decide(self, *inputs: Tensor, mode: Manner) -> tuple[Tensor, ...]:
        agent: Any = self.agent
        with supplying(*inputs[4:]) as unused:
            results = self._decide(*inputs[:4], mode=mode)
        if unused and mode != "warmup" and agent.noise_color != type(agent).noise_color:
            warnings.warn(
                f"noise_color does not reach the policy of this {type(agent).__name__}, which has noise of its own. "
                "It colours the samples of our distributions, and lightning_rl.networks.action_noise.action_noise.",
                stacklevel=1,
            )
        return results

    def program(self, mode: Manner, inputs: tuple[Array, ...]) -> Program:
        if isinstance(inputs[0], Tensor):
            return partial(self._run_through_views if self.on_host and inputs[0].is_cpu else self._run_in_torch, mode)
        prepared = self.prepared.get((mode, len(inputs[0])))
        if prepared is None or prepared.moment != self._moment or prepared.inspections.is_due():
            prepared = self._prepare(mode, inputs, prepared)
        return prepared.run

    def compute(self, function: Callable[..., Tensor], steps: dict[str, Tensor]) -> Tensor:
        """`function(obs, action)` for collected columns, as [time, env, ...]. It is shown the privileged span too."""
        agent: Any = self.agent
        names = ["action", "vector", "pixels", *["privileged"] * ("privileged" in steps)]
        with self.inference(seed=None) as device:
            action, *seen = (steps[name].flatten(0, 1).to(device) for name in names)
            result = function(agent.preprocessor(*seen), action)
        return result.unflatten(0, steps["end"].shape).to(steps["end"].device)

    def _prepare(self, mode: Manner, inputs: tuple[Array, ...], known: _Prepared | None) -> _Prepared:
        prepared = _Prepared(partial(self._run_in_torch, mode))
        if not (self.on_host and self.is_trusted) or (known is None and len(self.prepared) >= MOST_PROGRAMS):
            return prepared
        try:
            prepared = known if known and self._still_holds(known, mode, inputs) else self._make(mode, inputs)
        except Mismatch as reason:
            self.is_trusted = False
            self.forget()
            warnings.warn(f"The policy acts in plain torch from here on, because {reason}.", stacklevel=2)
        except Exception:  # such as a convolution, or a number type that NumPy lacks; a fault in `act` shows in torch
            pass
        prepared.moment = self._moment
        self.prepared[mode, len(inputs[0])] = prepared
        return prepared

    def _make(self, mode: Manner, inputs: tuple[Array, ...]) -> _Prepared:
        self._mirrors.refresh()
        with self.inference(seed=0) as device:
            tensors, decide = [torch.tensor(array, device=device) for array in inputs], partial(self.decide, mode=mode)
            traced = trace(decide, tensors, self.agent)
            prepared = _Prepared(translate(traced, self._mirrors.array), traced)
            if self.compiles and mode in ("explore", "note") and len(tensors[0]) >= MANY_ROWS:
                try:
                    native = native_program(trace(decide, tensors, self.agent, CPU_REWRITES), tensors, prepared.run)
                    prepared.run, prepared.is_native = native, True
                except Mismatch:
                    raise
                except Exception:  # the update warns, if the compiler is at fault
                    self.compiles = False
        return prepared

    def _still_holds(self, prepared: _Prepared, mode: Manner, inputs: tuple[Array, ...]) -> bool:
        if (traced := prepared.traced) is None:
            return True
        is_due = prepared.moment == self._moment or prepared.inspections.is_due()
        changed = traced.assumptions.changed(modes=False)
        if changed or traced.assumptions.moved():
            self.compiles &= not prepared.is_native  # each change would be compiled anew
            self._mirrors.is_stale = True
            if changed or prepared.is_native or not traced.assumptions.follow_moves():
                return False
            prepared.run = translate(traced, self._mirrors.array, verify=False)
        self._mirrors.refresh()
        if is_due:
            with self.inference(seed=0) as device:
                tensors = [torch.tensor(array, device=device) for array in inputs]
                fresh = record(partial(self.decide, mode=mode), tensors, self.agent)
                require_same_trace(traced, fresh, self.agent)
                translate(fresh, self._mirrors.array)
        return True

    def _run_through_views(self, mode: Manner, *inputs: Array) -> tuple[Array, ...]:
        arrays = tuple(tensor.numpy() for tensor in inputs[:-1])
        return tuple(torch.from_numpy(np.array(each)) for each in self.program(mode, arrays)(*arrays, inputs[-1]))

    def _run_in_torch(self, mode: Manner, *inputs: Array) -> tuple[Array, ...]:
        *arrays, random = inputs
        assert isinstance(random, np.random.Generator)
        # Steps that stay on a device draw from its own generator, which runs save and evaluations fork.
        stays = isinstance(arrays[0], Tensor) and not arrays[0].is_cpu
        with self.inference(seed=None if stays else int(random.integers(2**63))) as device:
            results = self.decide(*(torch.as_tensor(array, device=device) for array in arrays), mode=mode)
            widened = (each.float() if each.dtype in (torch.bfloat16, torch.float16) else each for each in results)
            return tuple(to_place(result, place_of(arrays[0])) for result in widened)

    @contextmanager
    def inference(self, seed: int | None) -> Iterator[torch.device]:
        """No gradients, no dropout, full precision, and with a seed, noise that leaves the run's generator alone."""
        device = self.agent.get_buffer("actions.center").device
        training = [module for module in self.agent.modules() if module.training]
        try:
            for module in training:
                vars(module)["training"] = False
            with (
                nullcontext() if seed is None else forked_generators(device, seed),
                torch.inference_mode(False),
                torch.no_grad(),
                torch.autocast(device.type, enabled=False),
            ):
                yield device
        finally:
            for module in training:
                vars(module)["training"] = True
