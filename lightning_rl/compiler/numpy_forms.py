"""How each of torch's operations is written in NumPy."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from lightning_rl.compiler.tracing import Untraceable


def _slice(x: str, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> str:
    return _along(x, dim, f"{start}:{end}:{step}")


def _along(x: str, dim: int, index: Any) -> str:
    return f"{x}[{':, ' * dim}{index}]" if dim >= 0 else f"{x}[..., {index}{', :' * (-1 - dim)}]"


def _clamp(x: str, min: Any = None, max: Any = None) -> str:
    x = x if min is None else f"np.maximum({x}, {min})"
    return x if max is None else f"np.minimum({x}, {max})"


def _reduction(name: str) -> Callable[..., str]:
    return lambda x, dim=None, keepdim=False: (
        f"{x}.{name}(axis={tuple(dim) if isinstance(dim, list) else dim}, keepdims={keepdim})"
    )


def _log_softmax(x: np.ndarray, axis: int) -> np.ndarray:
    shifted = x - x.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def _layer_norm(x: np.ndarray, axes: int, weight: Any, bias: Any, eps: float) -> tuple[np.ndarray, ...]:
    last = tuple(range(-axes, 0))
    size = math.prod(x.shape[-axes:])
    mean = x.sum(axis=last, keepdims=True) / size  # `mean` itself takes three times as long
    centered = x - mean
    scale = ((centered * centered).sum(axis=last, keepdims=True) / size + eps) ** -0.5
    scaled = centered * scale if weight is None else centered * scale * weight
    return scaled if bias is None else scaled + bias, mean, scale


def _gelu(x: np.ndarray, approximate: str) -> np.ndarray:
    """NumPy has no error function."""
    return torch.nn.functional.gelu(torch.from_numpy(np.array(x)), approximate=approximate).numpy()


def _erf(x: np.ndarray) -> np.ndarray:
    return torch.from_numpy(np.array(x)).erf().numpy()


def _elu(x: str, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> str:
    return f"{scale} * np.where({x} > 0, {x}, {alpha} * np.expm1({input_scale} * np.minimum({x}, zero)))"


HELPERS = {"np": np, "inf": np.inf, "zero": np.zeros((), np.float32)}
HELPERS |= {"log_softmax": _log_softmax, "layer_norm": _layer_norm, "gelu": _gelu, "erf": _erf}
# SHAPE stands for the result's shape. A result of another number type than torch's is cast afterwards.
VIEWS: dict[str, Callable[..., str]] = {
    "t": lambda x: f"{x}.T",
    "transpose": lambda x, first, second: f"{x}.swapaxes({first}, {second})",
    "permute": lambda x, dims: f"{x}.transpose({dims})",
    "expand": lambda x, *_, **__: f"np.broadcast_to({x}, SHAPE)",
    "slice": _slice,
    "select": _along,
    **dict.fromkeys(("detach", "alias"), lambda x: x),
    **dict.fromkeys(("view", "_unsafe_view", "squeeze", "unsqueeze"), lambda x, *_: f"{x}.reshape(SHAPE)"),
}
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "bitwise_and": "&", "bitwise_or": "|"}
INFIX |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
OPERATIONS: dict[str, Callable[..., str]] = {
    **VIEWS,
    **{name: f"{{}} {sign} {{}}".format for name, sign in INFIX.items()},
    **{name: f"np.{name}({{}})".format for name in ("tanh", "exp", "log", "sqrt", "abs", "floor", "reciprocal")},
    **{name: f"np.{name}({{}}, {{}})".format for name in ("minimum", "maximum")},
    **{name: _reduction(name) for name in ("sum", "mean", "argmax", "any")},
    **dict.fromkeys(("clone", "_to_copy"), lambda x, **_: x),
    **dict.fromkeys(("rand", "rand_like"), lambda *_, **__: "random.random(SHAPE, np.float32)"),
    **dict.fromkeys(("randn", "randn_like"), lambda *_, **__: "random.standard_normal(SHAPE, np.float32)"),
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros"), lambda *_, **__: "np.zeros(SHAPE, np.float32)"),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda *_, **__: "np.ones(SHAPE, np.float32)"),
    "scalar_tensor": lambda value, **_: f"np.array({value})",
    "arange": lambda *bounds, **_: f"np.arange{bounds}",
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "mm": lambda x, weight: f"{x}.dot({weight})",
    "addmm": lambda bias, x, weight: f"{x}.dot({weight}) + {bias}",
    "bmm": lambda x, weight: f"{x} @ {weight}",
    "neg": lambda x: f"-{x}",
    "bitwise_not": lambda x: f"~{x}",
    "rsub": lambda x, other: f"{other} - {x}",
    "relu": lambda x: f"np.maximum({x}, zero)",
    "sigmoid": lambda x: f"0.5 + 0.5 * np.tanh(0.5 * {x})",  # cannot overflow
    "silu": lambda x: f"{x} * (0.5 + 0.5 * np.tanh(0.5 * {x}))",
    "mish": lambda x: f"{x} * np.tanh(np.logaddexp({x}, zero))",
    "leaky_relu": lambda x, slope=0.01: f"np.where({x} > 0, {x}, {slope} * {x})",
    "elu": _elu,
    "erf": "erf({})".format,
    "gelu": lambda x, approximate="none": f"gelu({x}, {approximate!r})",
    "native_layer_norm": lambda x, shape, weight, bias, eps: f"layer_norm({x}, {len(shape)}, {weight}, {bias}, {eps})",
    "softplus": lambda x: f"np.logaddexp({x}, zero)",
    "_log_softmax": lambda x, dim, _: f"log_softmax({x}, {dim})",
    "_softmax": lambda x, dim, _: f"np.exp(log_softmax({x}, {dim}))",
    "clamp": _clamp,
    "where": lambda condition, x, other: f"np.where({condition}, {x}, {other})",
    "cat": lambda parts, dim=0: f"np.concatenate({parts}, {dim})",
    "stack": lambda parts, dim=0: f"np.stack({parts}, {dim})",
    "split_with_sizes": lambda x, sizes, dim=0: (
        ", ".join(_slice(x, dim, sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))) + ","
    ),
    "index_select": lambda x, dim, index: f"{x}.take({index}, {dim})",
    "index": lambda x, indexes: f"{x}[{', '.join(':' if each is None else each for each in indexes)}]",
    "gather": lambda x, dim, index: f"np.take_along_axis({x}, {index}, {dim})",
}


def code_for(target: Any, args: Any, kwargs: Any) -> tuple[str, bool]:
    """An expression over `HELPERS` and the arguments, and whether it is a view of the first."""
    if target is operator.getitem:
        return f"{args[0]}[{args[1]}]", False
    name = target.overloadpacket.__name__
    try:
        if kwargs and name in INFIX:  # `alpha` or a rounding mode
            raise TypeError(kwargs)
        if name == "pow":
            args = [each if isinstance(each, str) else f"({each})" for each in args]
        return OPERATIONS[name](*args, **kwargs), name in VIEWS
    except (KeyError, TypeError) as error:
        raise Untraceable(f"{target} has no NumPy form") from error
