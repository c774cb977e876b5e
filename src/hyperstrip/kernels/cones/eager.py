"""Whether a call may bypass torch's operations."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

_ORDINARY = (Tensor, torch.nn.Parameter)


def is_eager(tensor: Tensor) -> bool:
    """Whether no compiler, tracer or transform needs to see what is done to `tensor`."""
    return (
        not torch.compiler.is_compiling()
        and not torch._C._is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and forward_ad._current_level < 0
        and is_ordinary(tensor)
    )


def is_ordinary(tensor: Tensor) -> bool:
    """Whether the tensor's memory simply holds its values."""
    return (
        type(tensor) in _ORDINARY
        and torch._C._has_storage(tensor)
        and not (tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor())
    )
