"""All that touches torch's private names. A test lists them, and says which one has moved in a newer torch."""

from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx, nn
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["TorchDispatchMode"]

FUSED_ADAM, NORM_OF_EACH = torch.ops.aten._fused_adam_.tensor_lr, torch.ops.aten._foreach_norm.Scalar
UNCHECKED_VIEW, CONVERSION = torch.ops.aten._unsafe_view.default, torch.ops.aten._to_copy.default
ON_EACH: dict[Any, Callable[..., Tensor]] = {
    torch.ops.aten._foreach_add_.Scalar: Tensor.add_,
    torch.ops.aten._foreach_lerp_.Scalar: Tensor.lerp_,
    torch.ops.aten._foreach_mul.Tensor: Tensor.mul,
}


def members_of(module: nn.Module) -> list[dict[str, Any]]:
    """Where a module keeps its parameters, buffers and submodules. One that is being made may have none yet."""
    return [vars(module).get(name, {}) for name in ("_parameters", "_buffers", "_modules")]


def writes_to(tensor: Tensor) -> int:
    """A count that rises when eager code changes the tensor in place."""
    return 0 if tensor.is_inference() else tensor._version


def has_memory_to_itself(tensor: Tensor) -> bool:
    """Whether it fills its storage, and no other tensor or array is a view of that."""
    if tensor.layout != torch.strided or not tensor.is_contiguous():
        return False
    storage = tensor.untyped_storage()  # which counts as a user too
    return 0 < storage.nbytes() == tensor.nbytes and torch._C._storage_Use_Count(storage._cdata) == 2


def identity_of(generator: torch.Generator) -> int:
    """An operator is handed a new Python object for the same generator."""
    return generator._cdata  # type: ignore[attr-defined]


def drop_cublas_workspaces() -> None:
    """Each stream's next product allocates a new one."""
    torch._C._cuda_clearCublasWorkspaces()


def mark_stepped(optimizer: torch.optim.Optimizer) -> None:
    """Or a scheduler would warn that `step` was never called."""
    optimizer._opt_called = True  # type: ignore[attr-defined]


def compile_with_inductor(module: fx.GraphModule, inputs: list[Any], options: dict[str, Any]) -> Callable[..., Any]:
    import torch._inductor.config

    with torch._inductor.config.patch(options):
        return torch._inductor.standalone_compile(module, inputs, dynamic_shapes="from_example_inputs")


def without_wrappers(compiled: Callable[..., Any], inputs: list[Tensor]) -> Callable[[list[Tensor]], Any]:
    """The generated code itself, if a call on these inputs shows that the six layers around it only pass things on."""
    from torch._inductor.output_code import CompiledFxGraph

    outer, calls = CompiledFxGraph.__call__, []

    def noting(graph: Any, arguments: Any) -> Any:
        calls.append((graph.current_callable, list(arguments), results := outer(graph, arguments)))
        return results

    with mock.patch.object(CompiledFxGraph, "__call__", noting):
        results = compiled(*inputs)
    for code, arguments, returned in calls if len(calls) == 1 else ():
        if [*map(id, arguments), 0, *map(id, returned)] == [*map(id, inputs), 0, *map(id, results)]:
            return code
    return lambda arguments: compiled(*arguments)


def call_directly(operator: Any, write: Callable[..., None]) -> None:
    """Compiled code is to call `write(*tensors, finish=..., out=...)` for this product, and not torch's dispatcher."""
    from torch._inductor import ir, lowering, select_algorithm

    choice = select_algorithm.ExternKernelChoice(write, name="lightning_rl_layer")

    @lowering.register_lowering(operator, type_promotion_kind=None)
    def lower(left: Any, right: Any, operand: Any, finish: int) -> Any:
        tensors = [ir.ExternKernel.realize_input(each) for each in (left, right, operand) if each is not None]
        layout = ir.FixedLayout(left.get_device(), left.get_dtype(), [*left.get_size()[:-1], right.get_size()[-1]])
        return choice.bind(tensors, layout, finish=finish).output_node()


def changes_an_argument(operator: Any) -> bool:
    return hasattr(operator, "_schema") and operator._schema.is_mutable


def load_kernel(source: str, argument_types: list[str]) -> Callable[..., None]:
    """The C++ function `kernel`, built and cached as Inductor's own are. It takes a tensor for each pointer."""
    import torch._inductor.codecache

    return torch._inductor.codecache.CppPythonBindingsCodeCache.load_pybinding(argument_types, source)


def copy_each(tensors: list[Tensor], sources: Sequence[Tensor]) -> None:
    torch._foreach_copy_(tensors, list(sources))


def lerp_each(tensors: list[Tensor], ends: list[Tensor], weight: float) -> None:
    torch._foreach_lerp_(tensors, ends, weight)


def clip_norm(gradients: Sequence[Tensor], limit: float) -> Sequence[Tensor]:
    """The gradients, scaled down together if their joint norm is above the limit."""
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(list(gradients))))
    return torch._foreach_mul(list(gradients), (limit / (norm + 1e-6)).clamp(max=1))


def adam_step(
    parameters: list[Tensor], gradients: list[Tensor], states: list[dict[str, Tensor]], group: dict[str, Any]
) -> None:
    """The fused kernel ignores strides, so a tensor in any other layout is stepped as a contiguous copy."""
    steps = [state["step"] for state in states]
    torch._foreach_add_(steps, 1)
    stepped = [*parameters, *(state[name] for name in ("exp_avg", "exp_avg_sq") for state in states)]
    dense, count = list(map(Tensor.contiguous, stepped)), len(parameters)
    torch._fused_adam_(
        dense[:count],
        list(map(Tensor.contiguous, gradients)),
        dense[count : 2 * count],
        dense[2 * count :],
        [],
        steps,
        lr=group["lr"],
        beta1=group["betas"][0],
        beta2=group["betas"][1],
        weight_decay=group["weight_decay"],
        eps=group["eps"],
        amsgrad=False,
        maximize=False,
    )
    for tensor, copy in zip(stepped, dense, strict=True):
        if copy is not tensor:
            tensor.copy_(copy)
