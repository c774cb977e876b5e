"""AdamW for a stack: a row of weights, a rate and a step count for each trial."""

import math

import torch
from torch import Tensor

from hyperstrip.training.spec import ADAM_BETAS, ADAM_EPSILON


class StackedAdam:
    """Works in place and never waits on the device, so a CUDA graph can hold its step."""

    def __init__(self, weights: Tensor, rates: list[float], decay: Tensor | None) -> None:
        """`decay` is the weight decay of each column of `weights`, if there is any."""
        self._decay = decay
        self._rates = weights.new_tensor(rates)[:, None]
        self.state = {
            "weights": weights.detach(),
            "first_moment": torch.zeros_like(weights),
            "second_moment": torch.zeros_like(weights),
            "steps": torch.zeros_like(self._rates),
        }

    def step(self, gradient: Tensor, active: Tensor, factor: Tensor) -> None:
        """`factor` is the schedule's, and `active` is 0 for a trial whose epoch has ended early.

        Both are (trials, 1).
        """
        weights, first, second, steps = self.state.values()
        beta1, beta2 = ADAM_BETAS
        steps += active
        first.lerp_(gradient, active * (1 - beta1))
        scale = gradient.square()
        second.lerp_(scale, active * (1 - beta2))
        # 1 − βᵗ through expm1, since fp32 would lose it to cancellation.
        unbias1, unbias2 = (-torch.expm1(steps * math.log(beta)) for beta in ADAM_BETAS)
        rates = active * self._rates * factor
        if self._decay is not None:
            weights.mul_(1 - rates * self._decay)
        step_size = rates / unbias1
        torch.sqrt(second, out=scale).div_(unbias2.sqrt()).add_(ADAM_EPSILON).div_(step_size)
        weights.addcdiv_(first, scale, value=-1)
