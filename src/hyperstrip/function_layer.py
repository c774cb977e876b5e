"""A plain function as a layer."""

from collections.abc import Callable

from torch import Tensor, nn


class FunctionLayer(nn.Module):
    """Applies `function` to its input."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, z: Tensor) -> Tensor:
        return self.function(z)

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", repr(self.function))
