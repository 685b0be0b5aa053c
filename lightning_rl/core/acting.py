"""Runs an agent's acting step on an env's arrays, as cheaply as its networks allow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from lightning_rl.compiler.native_program import native_program
from lightning_rl.compiler.numpy_program import translate
from lightning_rl.compiler.rewrites import CPU_REWRITES, MANY_ROWS
from lightning_rl.compiler.tracing import Untraceable, trace
from lightning_rl.utils.arrays import Array, place_of, to_place

Mode = Literal["greedy", "explore", "warmup"]
Manner = Mode | Literal["note"]  # `note` explores, and also returns the columns that the algorithm keeps from acting
# (vector, pixels, memory, reward, generator) to (action, the env's action, memory, *notes)
Program = Callable[..., tuple[Array, ...]]

MOST_PROGRAMS = 32  # each batch size has its own


class Acting:
    """`decide` is the agent's step on tensors. Small networks run as NumPy code or C++, and all others in torch."""

    def __init__(self, agent: nn.Module, decide: Callable[..., tuple[Tensor, ...]]) -> None:
        self.agent, self.decide = agent, decide
        self.on_host = True
        self.compiles = False  # whether exploring in a large batch may run as C++
        self.forget()

    def compile(self, wanted: bool) -> None:
        self.compiles = wanted
        self.forget()

    def forget(self) -> None:
        """Drop the programs, because the tensors that they read were replaced."""
        self.programs: dict[tuple[Manner, int], Program] = {}
        self._mirrors: dict[int, tuple[Tensor, Tensor]] = {}
        self.stale = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Acting, (self.agent, self.decide)  # a copy must not read the original's weights

    def program(self, mode: Manner, inputs: tuple[Array, ...]) -> Program:
        if isinstance(inputs[0], Tensor):
            return partial(self._run_through_views if self.on_host and inputs[0].is_cpu else self._run_in_torch, mode)
        if self.stale:
            self._refresh_mirrors()
        key = mode, len(inputs[0])
        if key not in self.programs:
            if len(self.programs) >= MOST_PROGRAMS:
                return partial(self._run_in_torch, mode)
            self.programs[key] = self._make(mode, inputs)
        return self.programs[key]

    def _make(self, mode: Manner, inputs: tuple[Array, ...]) -> Program:
        if self.on_host:
            try:
                with self._inference(seed=0) as device:
                    tensors = [torch.tensor(array, device=device) for array in inputs]
                    decide = partial(self.decide, mode=mode)
                    program = translate(trace(decide, tensors), self._host_array)
                    if self.compiles and mode in ("explore", "note") and len(tensors[0]) >= MANY_ROWS:
                        with suppress(Untraceable):
                            program = native_program(trace(decide, tensors, CPU_REWRITES), tensors)
                    return program
            except Untraceable:
                pass  # such as a convolution
        return partial(self._run_in_torch, mode)

    def _run_through_views(self, mode: Manner, *inputs: Array) -> tuple[Array, ...]:
        arrays = tuple(tensor.numpy() for tensor in inputs[:-1])
        return tuple(torch.tensor(result) for result in self.program(mode, arrays)(*arrays, inputs[-1]))

    def _run_in_torch(self, mode: Manner, *inputs: Array) -> tuple[Array, ...]:
        *arrays, random = inputs
        assert isinstance(random, np.random.Generator)
        with self._inference(seed=int(random.integers(2**63))) as device:
            results = self.decide(*(torch.as_tensor(array, device=device) for array in arrays), mode=mode)
            return tuple(to_place(result, place_of(arrays[0])) for result in results)

    @contextmanager
    def _inference(self, seed: int) -> Iterator[torch.device]:
        """No gradients, no dropout, full precision, and noise from the policy's seed instead of the run's generator."""
        device = self.agent.get_buffer("actions.center").device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        random_state = generator.get_state()
        training = [module for module in self.agent.modules() if module.training]
        try:
            generator.manual_seed(seed)
            for module in training:
                vars(module)["training"] = False
            with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
                yield device
        finally:
            generator.set_state(random_state)
            for module in training:
                vars(module)["training"] = True

    def _host_array(self, tensor: Tensor) -> np.ndarray:
        if tensor.is_cpu:
            return tensor.detach().numpy()
        if id(tensor) not in self._mirrors:
            self._mirrors[id(tensor)] = tensor, tensor.detach().cpu().pin_memory()
        return self._mirrors[id(tensor)][1].numpy()

    def _refresh_mirrors(self) -> None:
        self.stale = False
        for tensor, mirror in self._mirrors.values():
            mirror.copy_(tensor.detach(), non_blocking=True)
        if self._mirrors:
            torch.accelerator.synchronize()
