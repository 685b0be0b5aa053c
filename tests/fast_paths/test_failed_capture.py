"""A CUDA capture that fails, on a stand-in for `torch.cuda` that does as torch does then."""

from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from lightning_rl.compiler.backends import cuda_graph


class Generator:
    is_capturing = False

    def clone_state(self):
        return Generator()

    def graphsafe_set_state(self, other):
        self.is_capturing = other.is_capturing


def test_eager_code_finds_its_stream_and_a_generator_that_draws(monkeypatch):
    cuda = mock.Mock(default_generators=[Generator()], active="default", current_device=lambda: 0)

    @contextmanager
    def on_stream(stream):
        before, cuda.active = cuda.active, stream
        try:
            yield
        finally:
            cuda.active = before

    @contextmanager
    def capture(graph, stream):
        cuda.active, cuda.default_generators[0].is_capturing = stream, True
        yield
        raise RuntimeError("operation failed due to a previous error during capture")

    cuda.stream, cuda.graph = on_stream, capture
    monkeypatch.setattr(torch, "cuda", cuda)
    with pytest.raises(RuntimeError, match="during capture"):
        cuda_graph(mock.Mock(state=[]), [])
    assert (cuda.active, cuda.default_generators[0].is_capturing) == ("default", False)
