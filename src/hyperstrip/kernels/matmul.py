"""A small matrix product for operands that stay in cache, where BLAS would be all overhead."""

import numpy as np

from hyperstrip.kernels.jit import helper
from hyperstrip.kernels.simd import LANES, load, splat, store, transpose_block


def padded(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return -(-count // LANES) * LANES


def aligned(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + LANES, np.float32)
    start = -buffer.ctypes.data % (4 * LANES) // 4
    return buffer[start : start + size].reshape(shape)


@helper
def transposed(out: np.ndarray, a: np.ndarray, rows: int, columns: int) -> None:
    """out (columns, rows) = a (rows, columns), on flat arrays. Both sizes are whole vectors."""
    for column in range(0, columns, 8):
        for row in range(0, rows, 8):
            transpose_block(out, column * rows + row, rows, a, row * columns + column, columns)


@helper
def matmul(
    out: np.ndarray,
    a: np.ndarray,
    a_strides: tuple[int, int],
    b: np.ndarray,
    shape: tuple[int, int, int],
    add: bool,
) -> None:
    """out (m, n) = or += a (m, k) @ b (k, n), on flat arrays. n is whole vectors."""
    m, k, n = shape
    down, across = a_strides
    for i0 in range(0, m, 4):
        # Past the edge the last row is computed again, which costs less than a second loop.
        i1, i2, i3 = min(i0 + 1, m - 1), min(i0 + 2, m - 1), min(i0 + 3, m - 1)
        for j in range(0, n, LANES):
            s0 = s1 = s2 = s3 = splat(0.0)
            if add:
                s0, s1 = load(out, i0 * n + j), load(out, i1 * n + j)
                s2, s3 = load(out, i2 * n + j), load(out, i3 * n + j)
            for p in range(k):
                row = load(b, p * n + j)
                # An unsigned index spares the check for a negative one.
                s0 += row * a[np.uintp(i0 * down + p * across)]
                s1 += row * a[np.uintp(i1 * down + p * across)]
                s2 += row * a[np.uintp(i2 * down + p * across)]
                s3 += row * a[np.uintp(i3 * down + p * across)]
            store(out, i0 * n + j, s0)
            store(out, i1 * n + j, s1)
            store(out, i2 * n + j, s2)
            store(out, i3 * n + j, s3)
