"""What an activation's units are doing, measured on its inputs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hyperstrip.activations import SMALL_SLOPE, cone_record
from hyperstrip.formulas import alpha_from_log


def slopes_at(activation: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
    """The size of the activation's derivative at each input."""
    with torch.enable_grad():
        z = z.detach().requires_grad_()
        values = activation(z.clone())  # the activation may work in place
        if not values.requires_grad:
            return torch.zeros_like(z)
        return torch.autograd.grad(values.sum(), z, materialize_grads=True)[0].abs()


def unit_measures(
    layer: nn.Module, learned: dict[str, Tensor], z: Tensor, slopes: Tensor, unit_axis: int
) -> Tensor:
    """The `MEASURES` from "dead" on. What is in `learned` stands for the layer's own parameters."""
    small = (slopes < SMALL_SLOPE).movedim(unit_axis, 0).reshape(z.shape[unit_axis], -1)
    past = alpha = beta = gamma = z.new_full((), torch.nan, dtype=torch.float32)
    record = cone_record(layer)
    if record and record.learns_shape:
        own = dict(layer.named_parameters()) | learned
        shape = alpha_from_log(torch, own["log_alpha"]), own["beta"], own["gamma"]
        alpha, beta, gamma = (values.float().mean() for values in shape)
        past = (z.movedim(vars(layer)["dim"], -1) > own["gamma"]).float().mean()
    elif record and record.apex is not None:
        past = (z > record.apex).float().mean()
    dead, slope = small.all(1).float().mean(), slopes.float().mean()
    return torch.stack([dead, past, slope, small.float().mean(), alpha, beta, gamma]).detach()
