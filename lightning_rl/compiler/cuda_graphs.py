"""Replays a trace on a GPU with one launch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_rl.compiler.torch_internals import copy_each
from lightning_rl.compiler.tracing import Graph, Trace


def cuda_graph(traced: Trace, columns: Sequence[Tensor]) -> Graph:
    inputs = [column.clone() for column in columns]
    state = [tensor.detach() for tensor in traced.state]
    module, graph, stream = traced.module(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.no_grad(), torch.autocast("cuda", enabled=False):  # the trace already holds any casts
        with torch.cuda.stream(stream):
            module(*inputs, *state)  # libraries allocate their workspaces on first use, which capture forbids
        with torch.cuda.graph(graph, stream=stream):
            results = module(*inputs, *state)

    def replay(*batch: Tensor, keep_alive: object = state) -> list[Tensor]:
        copy_each(inputs, batch)
        graph.replay()
        return [result.clone() for result in results]

    return replay
