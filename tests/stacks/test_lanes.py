"""A run's bits do not depend on its lane."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from lightning_rl.compiler.evening import evened
from lightning_rl.compiler.stack import LANES
from lightning_rl.compiler.tracing import record

STEPS = {
    "product": lambda values: values.bmm(values.mT[..., :5]),
    "softplus": functional.softplus,
    "in place": lambda values: functional.elu(values.clone(), inplace=True),
    "slope": lambda values: torch.ops.aten.silu_backward(values[:, :1], values),
    "power": lambda values: values.abs() ** 0.7,
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_equal_lanes_of_odd_sizes_give_equal_results(step):
    samples = torch.randn(30, 1, 11, 9, generator=torch.Generator().manual_seed(0)).repeat(1, LANES, 1, 1)
    traced = record(lambda values: [step(values)], samples[:1], nn.Module(), evened({}, compiles=False))
    graph = traced.module()
    for values in samples:
        [result] = graph(values.clone())
        assert (result == result[0]).all()
        torch.testing.assert_close(result, step(values))
