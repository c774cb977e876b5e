"""Batches from data that stays on the device."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from hyperstrip.data.dataset import Data
from hyperstrip.data.outliers import CLIP, clipped
from hyperstrip.kernels.jit import kernel
from hyperstrip.kernels.matmul import padded
from hyperstrip.training.scaling import Scaling, fit_scaling, scale_rows

_uploaded: WeakKeyDictionary[Data, dict[torch.device, Tensor]] = WeakKeyDictionary()


class Feed:
    """Serves several views of the data at once, each scaled from its own training rows."""

    def __init__(self, data: Data, trains: Sequence[np.ndarray], device: torch.device) -> None:
        copies = _uploaded.setdefault(data, {})
        if device not in copies:
            copies[device] = torch.from_numpy(np.require(data.x, requirements=["C", "W"])).to(
                device
            )
        self._data, self._x = data, copies[device]
        self._scalings = [fit_scaling(data, train) for train in trains]
        self._mean, self._factor = (
            torch.from_numpy(np.stack([scaling[i] for scaling in self._scalings])).to(device)
            for i in range(2)
        )

    def inputs(self, rows: Tensor) -> Tensor:
        """float32 (views, batch, ...) for rows (views, batch). Images are channels-last."""
        if self._data.is_table and rows.is_cpu:
            shape = (*rows.shape, self._x.shape[1])
            flat = torch.zeros(len(rows), padded(shape[1] * shape[2]), device="cpu")
            arrays = (
                t.numpy() for t in (self._x, rows.contiguous(), self._mean, self._factor, flat)
            )
            _scale_views(*arrays)
            return flat[:, : shape[1] * shape[2]].view(shape)
        x = self._x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        if self._data.is_table:
            return clipped(((x - self._mean[:, None]) * self._factor[:, None]).nan_to_num_(0.0))
        return x if x.is_floating_point() else x.float().div_(255)

    def model_inputs(self, x: Tensor, channels_last: bool = False) -> Tensor:
        """`inputs` as a module takes them. Contiguous by default, since models call `.view`."""
        x = x if self._data.is_table else x.movedim(-1, -3)
        return x if channels_last else x.contiguous()

    def targets(self, view: int, rows: np.ndarray) -> np.ndarray:
        if self._data.classes:
            return self._data.y[rows].astype(np.int64, copy=False)
        scaling = self._scalings[view]
        return ((self._data.y[rows] - scaling.y_mean) * scaling.y_factor).astype(np.float32)


@kernel
def _scale_views(
    x: np.ndarray, rows: np.ndarray, mean: np.ndarray, factor: np.ndarray, out: np.ndarray
) -> None:
    for view in range(len(rows)):
        scaling = Scaling(mean[view], factor[view], 0.0, 1.0, CLIP)
        scale_rows(x, rows[view], scaling, out[view], x.shape[1])


def row_losses(outputs: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy, or squared error, for outputs of shape (*y.shape, outputs)."""
    if y.is_floating_point():
        return (outputs[..., 0] - y).square()
    # The softmax of a few classes is much faster on the CPU along an axis that is not the last.
    return -outputs.mT.log_softmax(-2).gather(-2, y.unsqueeze(-2)).squeeze(-2)
