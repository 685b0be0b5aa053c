"""Turns the trace of an acting step into NumPy code.

One env step runs a small network on one row. torch spends about 5 µs on each such operation and NumPy under 1 µs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

from lightning_rl.compiler.numpy_forms import HELPERS, code_for
from lightning_rl.compiler.torch_internals import writes_to
from lightning_rl.compiler.tracing import Mismatch, Trace, Untraceable

Program = Callable[..., tuple[np.ndarray, ...]]
TOLERANCE = 1e-4  # as a share of the largest number that goes into a step or comes out of it


class _Name(str):
    """Prints without quotes, also inside a list."""

    __repr__ = str.__str__


@np.errstate(all="ignore")
def translate(trace: Trace, on_host: Callable[[Tensor], np.ndarray], *, verify: bool = True) -> Program:
    """A function of the traced arguments and a NumPy generator.

    It reads the weights through the arrays that `on_host` returns, so it follows them as they are trained.
    Each line is tried on what torch had at that step, so that a near tie in an earlier one cannot look like a fault.
    `verify` compares the results, and needs the weights as they were when the trace was made.
    """
    constants: dict[str, Any] = dict(HELPERS)
    sample: dict[str, Any] = {"random": np.random.default_rng(0)}
    parameters, lines = [], []
    nodes = _needed(trace.graph)
    # Before any is tried: a step in place has no form, and has overwritten what torch had at an earlier one.
    forms = {node: code_for(node.target, *_named_arguments(node)) for node in nodes if node.op == "call_function"}
    for node in nodes:
        name = f"_{node.name}"
        value: Any = trace.values.get(node)
        args, _ = _named_arguments(node)
        if node.op == "output":
            lines.append(f"return {args[0]}")
        elif node.name.startswith("argument"):
            parameters.append(name)
            sample[name] = value.cpu().numpy()
        elif node.op == "placeholder":
            constants[name] = on_host(value)
        else:
            code, is_view = forms[node]
            code = code.replace("SHAPE", str(tuple(getattr(value, "shape", ()))))
            result = sample[name] = eval(code, constants, sample)
            if isinstance(value, Tensor):
                expected = sample[name] = value.detach().cpu().numpy()
                if result.shape != expected.shape:
                    raise Untraceable(f"NumPy's {node.target} has another shape than torch's")
                if verify and not is_random(node):
                    _require_close(node, result, expected, trace)
                code = code if result.dtype == expected.dtype else f"({code}).astype(np.{expected.dtype.type.__name__})"
            if is_view and args[0] in constants and np.shares_memory(eval(code, constants), constants[args[0]]):
                constants[name] = eval(code, constants)
                del sample[name]
            else:
                lines.append(f"{name} = {code}")
    exec("\n    ".join([f"def program({', '.join(parameters)}, random):", *lines]), constants)
    return constants["program"]


def is_random(node: fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _named_arguments(node: fx.Node) -> Any:
    return fx.node.map_arg((node.args, node.kwargs), lambda each: _Name(f"_{each.name}"))


def _needed(graph: fx.Graph) -> list[fx.Node]:
    """Without dead code. The graph itself keeps it, to be compared with later recordings."""
    needed: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if node.is_impure() or needed.intersection(node.users):
            needed.add(node)
    return [node for node in graph.nodes if node in needed]


def _require_close(node: fx.Node, result: np.ndarray, expected: np.ndarray, trace: Trace) -> None:
    if np.array_equal(result, expected):
        return
    values = [trace.values[each] for each in (node, *node.all_input_nodes)]
    sizes = [float(each.detach().abs().nan_to_num(0, 0).max()) for each in values if _has_real_numbers(each)]
    if not np.allclose(result.astype(expected.dtype), expected, 0, TOLERANCE * max([1, *sizes]), equal_nan=True):
        raise Mismatch(f"in NumPy its step {node.name} differs from plain torch")


def _has_real_numbers(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.numel() > 0


class Mirrors:
    def __init__(self) -> None:
        self.is_stale = False  # set it after writes that torch does not count, such as a CUDA graph's
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}
        self._writes = 0

    def array(self, tensor: Tensor) -> np.ndarray:
        if tensor.is_cpu:
            return tensor.detach().numpy()
        if id(tensor) not in self._copies or self._copies[id(tensor)][1].shape != tensor.shape:
            copy = tensor.detach().cpu()
            self._copies[id(tensor)] = tensor, copy.pin_memory() if tensor.is_cuda else copy
        return self._copies[id(tensor)][1].numpy()

    def refresh(self) -> None:
        if not self._copies:
            return
        writes = sum(writes_to(tensor) for tensor, _ in self._copies.values())
        if self.is_stale or writes != self._writes:
            for tensor, copy in self._copies.values():
                copy.copy_(tensor.detach(), non_blocking=True)
            torch.accelerator.synchronize()
        self.is_stale, self._writes = False, writes
