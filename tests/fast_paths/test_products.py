"""Our own matrix products: their results, and where they take the place of torch's."""

import itertools
import sys

import pytest
import torch
from torch import nn

from lightning_rl.compiler import products
from lightning_rl.compiler.backends import native_code
from lightning_rl.compiler.layers import with_fastest_layers
from lightning_rl.compiler.products import Finish, layer
from lightning_rl.compiler.tracing import trace
from tests.fast_paths.test_compiled import needs_compiler

has_avx_512 = torch.backends.cpu.get_cpu_capability() == "AVX512" and sys.platform == "linux"
needs_avx_512 = pytest.mark.skipif(not has_avx_512, reason="needs AVX-512, on Linux")
ZEN_5 = {"sse4a": True, "avx512_f": True, "avx512_vp2intersect": True}


@pytest.fixture
def processor(monkeypatch):
    """The capabilities of an imitated Zen 5, for a test to change."""
    capabilities = dict(ZEN_5)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(sys, "platform", "linux")
    return capabilities


def layouts(*shape):
    """Small whole numbers, whose products are exact. NaN lies around them, and shows any read past an edge."""
    values = torch.randint(-4, 5, shape).float()

    def framed(inside):
        return nn.functional.pad(inside, (1, 1, 1, 1), value=torch.nan)[..., 1:-1, 1:-1]

    yield framed(values)
    yield framed(values.mT.contiguous()).mT
    yield torch.stack([values, values * torch.nan], dim=-1)[..., 0]
    yield values[:1].expand(shape)


def replaced(function, *arguments):
    traced = trace(lambda *each: [function(*each)], arguments, nn.Module())
    return str(with_fastest_layers(traced).graph).count("lightning_rl.layer")


@needs_compiler
@needs_avx_512
@pytest.mark.parametrize("batch", [(), (3,)])
def test_products_are_exact_at_every_edge_and_in_every_layout(batch):
    for rows, depth, width in itertools.product((1, 11, 15), (1, 17, 128, 261), (1, 16, 17, 47, 64, 131)):
        for left, right in itertools.product(layouts(*batch, rows, depth), layouts(*batch, depth, width)):
            assert torch.equal(layer(left, right, None, 0), left @ right), (left.stride(), right.stride())


@needs_compiler
@needs_avx_512
@pytest.mark.parametrize("batch", [(), (3,)])
def test_biases_activations_and_slopes_are_torchs(batch):
    for depth, width in itertools.product((3, 130), (1, 17, 64, 131)):
        left, right = torch.randn(*batch, 11, depth), torch.randn(*batch, depth, width) / depth**0.5
        left[..., 0, 0] = torch.nan
        results = torch.randn(*batch, 11, width).tanh().relu()
        for bias in (torch.randn(width), torch.randn(*batch, 1, 2 * width)[..., ::2], results):
            for finish, activation in {
                Finish.BIAS: torch.clone,
                Finish.TANH: torch.tanh,
                Finish.RELU: torch.relu,
            }.items():
                expected = activation(left @ right + bias)
                torch.testing.assert_close(
                    layer(left, right, bias.expand_as(results), finish), expected, equal_nan=True
                )
        for finish, expected in {
            Finish.TANH_SLOPE: torch.ops.aten.tanh_backward(left @ right, results),
            Finish.RELU_SLOPE: torch.ops.aten.threshold_backward(left @ right, results, 0),
        }.items():
            torch.testing.assert_close(layer(left, right, results, finish), expected, equal_nan=True)


def test_a_product_is_not_put_off_past_a_change_of_its_weights(processor):
    def stepped(rows, weights):
        product = rows @ weights
        weights.zero_()
        return product + rows[0]

    traced = trace(lambda *each: [stepped(*each)], [torch.ones(8, 8)] * 2, nn.Module())
    steps = [node.target for node in with_fastest_layers(traced).graph.nodes]
    assert steps.index(layer) < steps.index(torch.ops.aten.zero_.default)


@needs_compiler
@needs_avx_512
def test_layers_and_their_gradients_compile_to_our_products(processor, monkeypatch):
    torch.manual_seed(0)
    first, stacked, rows = nn.Linear(64, 70), torch.randn(2, 70, 64, requires_grad=True), torch.randn(130, 64)

    def gradients(rows):
        values = torch.bmm(first(rows).tanh().expand(2, -1, -1), stacked)
        return torch.autograd.grad(values.square().mean(), [first.weight, first.bias, stacked])

    traced = trace(gradients, [rows], first)
    recorded, code = str(traced.graph), native_code(traced, [rows])
    kernel, calls = products._kernel(), []
    monkeypatch.setattr(products, "_kernel", lambda: calls.append(1) or kernel)
    torch.testing.assert_close(list(code(rows)), list(gradients(rows)))
    assert len(calls) == 5
    assert str(traced.graph) == recorded


def test_other_products_and_types_stay_with_torch(processor):
    square = torch.ones(128, 128)
    assert replaced(torch.mm, square, square) == replaced(torch.addmm, square, square, square) == 1
    assert replaced(nn.functional.linear, square[:2], square) == 0
    assert replaced(torch.mm, square.double(), square.double()) == 0
    assert replaced(torch.mm, square.bfloat16(), square.bfloat16()) == 0
    assert replaced(lambda each: torch.addmm(each, each, each, alpha=2), square) == 0


@pytest.mark.parametrize("lacking", ["sse4a", "avx512_vp2intersect"], ids=["Intel", "Zen 4"])
def test_other_processors_stay_with_torch(processor, lacking):
    processor[lacking] = False
    assert replaced(torch.mm, torch.ones(128, 128), torch.ones(128, 128)) == 0


def test_several_threads_stay_with_torch(processor, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert replaced(torch.mm, torch.ones(128, 128), torch.ones(128, 128)) == 0
