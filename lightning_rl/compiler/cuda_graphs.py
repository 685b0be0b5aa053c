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
        try:
            with torch.cuda.stream(stream):  # also around the capture, which stays on its stream if it fails
                module(*inputs, *state)  # libraries allocate their workspaces on first use, which capture forbids
                with torch.cuda.graph(graph, stream=stream):
                    results = module(*inputs, *state)
        except Exception:
            # Some releases of torch leave the generator marked as capturing, so that eager draws fail. A clone is not.
            generator = torch.cuda.default_generators[torch.cuda.current_device()]
            generator.graphsafe_set_state(generator.clone_state())
            torch.cuda.current_stream().wait_stream(stream)
            raise

    def replay(*batch: Tensor, keep_alive: object = state) -> list[Tensor]:
        copy_each(inputs, batch)
        graph.replay()
        return [result.clone() for result in results]

    return replay
