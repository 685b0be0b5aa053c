"""Jacobian-vector products of an MLP's layers, in a form that gradients can pass through."""

import torch
from torch import Tensor, nn


def pushed_through(layer: nn.Module, point: Tensor, tangent: Tensor) -> tuple[Tensor, Tensor]:
    """The layer's output, and its Jacobian at `point` times `tangent`."""
    if isinstance(layer, nn.Linear):
        return layer(point), tangent @ layer.weight.T
    if isinstance(layer, nn.ReLU):
        return layer(point), tangent * (point > 0)
    if isinstance(layer, nn.LayerNorm):
        # By hand, as the gradient of torch's own product treats the mean and the deviation as constants.
        point_offset, tangent_offset = (each - each.mean(dim=-1, keepdim=True) for each in (point, tangent))
        scale = (point_offset.square().mean(dim=-1, keepdim=True) + layer.eps).rsqrt()
        unit, moved = point_offset * scale, tangent_offset * scale
        return layer(point), layer.weight * (moved - unit * (unit * moved).mean(dim=-1, keepdim=True))
    output, product, *_ = torch.func.jvp(layer, (point,), (tangent,))
    return output, product
