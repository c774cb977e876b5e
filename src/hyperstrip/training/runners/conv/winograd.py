"""Winograd's F(4×4, 5×5): a 4×4 tile of a 5×5 convolution in 64 products, not 400.

With d an 8×8 patch and g the filter, the tile is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A (Lavin and Gray 2016).
The backward pass runs the transposes. Rounding error is about 1e-6 of the output's scale.
"""

from functools import reduce
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic
from numpy.polynomial import polynomial

from hyperstrip.kernels.jit import helper
from hyperstrip.kernels.simd import Vector, vector_address

TILE, PATCH = 4, 8
_POINTS = np.array([0, 1, -1, 2, -2, 0.5, -0.5])  # and infinity
_NARROW = Vector(8)  # a patch's column must fit in the registers


def _powers(count: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_others = [np.delete(_POINTS, j) for j in range(len(_POINTS))]
_lagrange = [np.append(polynomial.polyfromroots(roots), 0) for roots in _others]
_scales = [np.prod(point - roots) for point, roots in zip(_POINTS, _others, strict=True)]
_B_TRANSPOSED = np.array([*_lagrange, polynomial.polyfromroots(_POINTS)])
_A = _powers(TILE)
_G = _powers(PATCH - TILE + 1) / np.array([*_scales, 1])[:, None]

FILTER_TRANSFORM = np.kron(_G, _G).astype(np.float32)
"""(64, 25): from a flat filter to its 64 coefficients."""


def _product(matrix: np.ndarray, add: bool) -> Any:
    """An unrolled `target = matrix @ source` on strided vectors, with no work for zeros."""

    @intrinsic
    def product(_: Any, source: Any, at: Any, step: Any, target: Any, to: Any, pitch: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def address(first: int, index: int) -> Any:
                array, start, stride = values[first : first + 3]
                offset = builder.add(start, builder.mul(stride, stride.type(index)))
                return vector_address(context, builder, source, array, offset, _NARROW)

            def load(first: int, index: int) -> Any:
                return builder.load(address(first, index), align=4, typ=_NARROW.llvm)

            inputs = [load(0, column) for column in range(matrix.shape[1])]
            for index, row in enumerate(matrix):
                terms = [load(3, index)] if add else []
                for column in sorted(np.flatnonzero(row), key=lambda c: row[c] != 1):
                    factor = _NARROW.llvm([float(row[column])] * _NARROW.lanes)
                    terms.append(builder.fmul(inputs[column], factor, flags=["contract"]))
                result = reduce(lambda a, b: builder.fadd(a, b, flags=["contract"]), terms)
                builder.store(result, address(3, index), align=4)
            return context.get_dummy_value()

        return types.void(source, types.intp, types.intp, target, types.intp, types.intp), build

    return product


def _transform(matrix: np.ndarray, add: bool = False) -> Any:
    """`target = matrix @ source @ matrix.T` for each channel; strides are (row, column)."""
    down, across = _product(matrix, False), _product(matrix, add)
    (rows, columns), lanes = matrix.shape, _NARROW.lanes

    @helper
    def transform(
        source: np.ndarray,
        strides: tuple[int, int],
        target: np.ndarray,
        pitches: tuple[int, int],
        channels: int,
        spare: np.ndarray,
    ) -> None:
        for channel in range(0, channels, lanes):
            for column in range(columns):
                at = column * strides[1] + channel
                down(source, at, strides[0], spare, column * lanes, columns * lanes)
            for row in range(rows):
                to = row * pitches[0] + channel
                across(spare, row * columns * lanes, lanes, target, to, pitches[1])

    return transform


transform_patch = _transform(_B_TRANSPOSED)
transform_products = _transform(_A.T)
transform_tile_gradient = _transform(_A)
add_patch_gradient = _transform(_B_TRANSPOSED.T, add=True)
