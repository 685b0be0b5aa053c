"""A CUDA capture that fails, on a stand-in for `torch.cuda` that does as torch does then."""

from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from lightning_rl.compiler.backends import cuda_graph


def test_eager_code_finds_its_stream_and_a_generator_that_draws(monkeypatch):
    cuda = mock.Mock(is_drawing_captured=False, active="default", errors=1)
    cuda.Stream.return_value.device = "cpu"

    @contextmanager
    def on_stream(stream):
        before, cuda.active = cuda.active, stream
        try:
            yield
        finally:
            cuda.active = before

    @contextmanager
    def capture(graph, stream):
        assert cuda.method_calls[-1] == mock.call.drop_workspaces()  # or it would use one that others may free
        cuda.active, cuda.is_drawing_captured = stream, True
        yield
        if cuda.errors:
            cuda.errors -= 1
            raise RuntimeError("operation failed due to a previous error during capture")
        cuda.is_drawing_captured = False

    cuda.stream, cuda.graph = on_stream, capture
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", cuda.drop_workspaces, raising=False)
    with pytest.raises(RuntimeError, match="during capture"):
        cuda_graph(mock.Mock(state=[], values={}, generators={}), [])
    assert (cuda.active, cuda.is_drawing_captured) == ("default", False)
