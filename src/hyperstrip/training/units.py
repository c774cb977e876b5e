"""What an activation's units are doing, measured on its inputs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hyperstrip.formulas import alpha_from_log
from hyperstrip.layers import Cone, ParabolicCone, ParameterizedCone
from hyperstrip.training.spec import SMALL_SLOPE


def slopes_at(activation: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
    """|g'(z)|."""
    with torch.enable_grad():
        z = z.detach().requires_grad_()
        values = activation(z.clone())  # the activation may work in place
        if not values.requires_grad:
            return torch.zeros_like(z)
        return torch.autograd.grad(values.sum(), z, materialize_grads=True)[0].abs()


def unit_measures(
    layer: nn.Module, learned: dict[str, Tensor], z: Tensor, slopes: Tensor, unit_axis: int
) -> Tensor:
    """The last seven of `MEASURES`. What is in `learned` stands for the layer's own parameters."""
    small = (slopes < SMALL_SLOPE).movedim(unit_axis, 0).reshape(z.shape[unit_axis], -1)
    past = alpha = beta = gamma = z.new_full((), torch.nan, dtype=torch.float32)
    if isinstance(layer, ParameterizedCone):
        own = dict(layer.named_parameters()) | learned
        cone = alpha_from_log(torch, own["log_alpha"]), own["beta"], own["gamma"]
        alpha, beta, gamma = (values.float().mean() for values in cone)
        past = (z.movedim(layer.dim, -1) > own["gamma"]).float().mean()
    elif isinstance(layer, Cone | ParabolicCone):
        past = (z > 1).float().mean()
    dead, slope = small.all(1).float().mean(), slopes.float().mean()
    return torch.stack([dead, past, slope, small.float().mean(), alpha, beta, gamma]).detach()
