"""The fused convolutions as a differentiable torch function."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperstrip.data.dataset import Data
from hyperstrip.kernels.threads import for_each
from hyperstrip.prediction.architecture import KERNEL
from hyperstrip.training.runners.conv import passes
from hyperstrip.training.runners.conv.layout import (
    FIRST,
    SECOND,
    Scratch,
    measure,
    new_saved,
    new_scratch,
)
from hyperstrip.training.runners.conv.winograd import FILTER_TRANSFORM
from hyperstrip.training.spec import Recipe

_FILTER_TRANSFORM = torch.from_numpy(FILTER_TRANSFORM)


def can_fuse(data: Data, recipe: Recipe) -> bool:
    if data.is_table or (recipe.device, recipe.precision) != ("cpu", "fp32"):
        return False
    height, width, channels = data.x.shape[1:]
    # The pools keep offsets as float32, which is exact up to 2^24.
    return (height + KERNEL) * (width + KERNEL) * max(KERNEL * channels, SECOND) < 2**24


class FusedFeatures:
    """(images, height, width, channels) to flat features, for one model.

    It reuses its buffers, so a backward pass must come before the next call.
    """

    def __init__(self, image_shape: tuple[int, ...]) -> None:
        self.geometry = measure(*image_shape)
        self.saved = new_saved(self.geometry, 0)
        self._scratches: list[Scratch] = []

    def __call__(self, images: Tensor, *weights: Tensor) -> Tensor:
        if len(images) > len(self.saved.maps):
            self.saved = new_saved(self.geometry, len(images))
        return _Convolutions.apply(self, images, *weights)

    def run(self, kernel: Callable, images: Tensor, weights: Any, rows: Tensor) -> list[Scratch]:
        """Split the images between threads. Fixed shares keep the sums the same on every run."""
        count, parts = len(images), min(torch.get_num_threads(), len(images))
        self._scratches += [new_scratch(self.geometry) for _ in range(len(self._scratches), parts)]
        pixels, numbers = _flat(images).reshape(count, -1), _flat(rows).reshape(count, -1)

        def task(part: int) -> None:
            span = part * count // parts, (part + 1) * count // parts
            kernel(
                pixels, weights, self.geometry, self._scratches[part], self.saved, numbers, *span
            )

        for_each(task, parts)
        return self._scratches[:parts]


class _Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: FusedFeatures, images: Tensor, *weights: Tensor) -> Tensor:
        first, first_bias, second, second_bias = weights
        transformed = _FILTER_TRANSFORM @ second.permute(2, 3, 1, 0).reshape(KERNEL**2, -1)
        arranged = first.permute(3, 2, 1, 0), first_bias, transformed, second_bias
        features = images.new_empty(len(images), math.prod(fused.geometry.pooled2) * SECOND)
        fused.run(passes.forward, images, tuple(map(_flat, arranged)), features)
        ctx.fused = fused
        ctx.save_for_backward(images, second, features)
        return features

    @staticmethod
    def backward(ctx: Any, grad_features: Tensor) -> tuple[Tensor | None, ...]:
        images, second, features = ctx.saved_tensors
        grad_pooled = torch.ops.aten.threshold_backward(grad_features, features, 0)
        transposed = _FILTER_TRANSFORM @ second.flatten(0, 1).flatten(1).T
        parts = ctx.fused.run(passes.backward, images, _flat(transposed), grad_pooled)
        grad_first, grad_first_bias, grad_second = (
            reduce(Tensor.add_, (torch.from_numpy(getattr(part, name)) for part in parts))
            for name in ("grad_first", "grad_first_bias", "grad_second")
        )
        grad_first = grad_first[:, : KERNEL**2 * images.shape[-1]].unflatten(
            1, (KERNEL, KERNEL, -1)
        )
        grad_second = (_FILTER_TRANSFORM.T @ grad_second).view(KERNEL, KERNEL, FIRST, SECOND)
        return (
            *(None, None, grad_first.permute(0, 3, 2, 1).clone(), grad_first_bias.clone()),
            *(grad_second.permute(3, 2, 0, 1), grad_pooled.reshape(-1, SECOND).sum(0)),
        )


def _flat(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy().ravel()
