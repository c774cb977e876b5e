"""Ask any kind of model what it makes of some points, and leave it as it was."""

from typing import Any

import numpy as np

from hyperstrip.geometry.reading import has_shape, layers_of
from hyperstrip.geometry.shapes import INSIDE, Region, as_array


def outputs_of(model: Any, points: np.ndarray) -> np.ndarray:
    """Labels or values (points,), or scores (points, classes)."""
    if isinstance(model, Region):
        return model.side(points) == INSIDE
    if hasattr(model, "named_modules"):
        found = _run_module(model, points)
    elif hasattr(model, "feature_names_in_"):
        import pandas as pd

        found = model.predict(pd.DataFrame(points, columns=model.feature_names_in_))
    else:
        found = getattr(model, "predict", model)(points)
    found = np.asarray(found)
    return found[:, 0] if found.shape[1:] == (1,) else found


def classes_of(model: Any, outputs: np.ndarray) -> np.ndarray:
    """The number of each point's class. One output is a probability, or is read by its sign."""
    if outputs.ndim == 2:
        return outputs.argmax(axis=1)
    *_, last = model, *layers_of(model)
    by_sign = hasattr(last, "named_modules") and (hasattr(last, "in_features") or has_shape(last))
    probability = not by_sign and outputs.min() >= 0 and outputs.max() <= 1
    return (outputs > (0.5 if probability else 0)).astype(int)


def _run_module(model: Any, points: np.ndarray) -> np.ndarray:
    import torch

    like = next(model.parameters(), torch.empty(0))
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.no_grad():
            return as_array(model.eval()(torch.as_tensor(points).to(like)))
    finally:
        for module, training in modes.items():
            module.training = training
