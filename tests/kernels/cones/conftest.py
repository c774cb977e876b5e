import os

import pytest
import torch

from hyperstrip.kernels.cones import dispatch

# Triton reads the variable on import, so test_cuda.py runs these tests again in a process with it.
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
ON_GPU = [pytest.param(way, marks=pytest.mark.gpu) for way in ("gpu-native", "gpu-triton")]
WAYS = ["interpreter"] if INTERPRETED else ["plain", "native", "numba", *ON_GPU]


def convert_bf16(values, source, target, rounding):
    """The interpreter truncates to bf16, where a GPU rounds to nearest."""
    tensor = torch.tensor(values)
    if target.is_bf16():
        return tensor.bfloat16().view(torch.uint16).numpy()
    return tensor.view(torch.bfloat16).float().numpy()


@pytest.fixture(scope="module", params=WAYS)
def device(request):
    """Sends every call down one way whatever its size, and gives the device for that way."""
    way = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "_is_large", lambda z: True)
        if way == "plain":
            patch.setattr(dispatch, "_is_supported", lambda z: False)
        elif way.endswith("native"):
            patch.setattr(dispatch, "kernels_for", lambda *_: None)
        elif way == "interpreter":
            from triton.runtime import interpreter

            from hyperstrip.kernels.cones import cuda

            patch.setattr(interpreter, "_convert_float", convert_bf16)
            patch.setattr(dispatch, "kernels_for", lambda *_: cuda)
        yield "cuda" if way.startswith("gpu") else "cpu"
