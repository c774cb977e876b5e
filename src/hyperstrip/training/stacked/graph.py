"""A training step as a CUDA graph."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARM_UP = 3


def captured(step: Callable[[], None], changed: Sequence[Tensor]) -> Callable[[], None]:
    """`step` as one launch. It must work in place on `changed`, which is left as it was."""
    before = [tensor.clone() for tensor in changed]
    graph, device = torch.cuda.CUDAGraph(), changed[0].device
    with torch.cuda.device(device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP):  # libraries allocate and plan on their first calls
                step()
                for tensor, value in zip(changed, before, strict=True):
                    tensor.copy_(value)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            step()
    return graph.replay
