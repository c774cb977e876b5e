"""The Triton kernels, on flat memory. Offsets are 64-bit, and half precision is worked in fp32."""

# Triton takes an annotation for a type to compile with, so only constants have one.
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def _read(pointer, offsets, inside):
    stored = tl.load(pointer + offsets, mask=inside, other=0.0)
    return stored.to(tl.float64 if stored.dtype == tl.float64 else tl.float32)


@triton.jit
def _write(pointer, offsets, inside, value):
    tl.store(pointer + offsets, value.to(pointer.dtype.element_ty), mask=inside)


@triton.jit
def _span(tile, LENGTH: tl.constexpr):
    return tile.to(tl.int64) * LENGTH + tl.arange(0, LENGTH)


@triton.jit
def _octets(BLOCK: tl.constexpr):
    """This program's bytes of bits, and the eight elements of each."""
    octets = _span(tl.program_id(0), BLOCK // 8)
    return octets, octets[:, None] * 8 + tl.arange(0, 8)[None, :]


@triton.jit
def cone_forward(z, y, bits, size, BLOCK: tl.constexpr):
    octets, offsets = _octets(BLOCK)
    v = _read(z, offsets, offsets < size)
    beyond = v > 1
    _write(y, offsets, offsets < size, tl.where(beyond, 2 - v, v))
    if bits is not None:
        packed = tl.sum(beyond.to(tl.int32) << tl.arange(0, 8)[None, :], axis=1)
        _write(bits, octets, octets * 8 < size, packed)


@triton.jit
def cone_backward(grad, bits, grad_z, size, BLOCK: tl.constexpr):
    octets, offsets = _octets(BLOCK)
    packed = tl.load(bits + octets, mask=octets * 8 < size, other=0).to(tl.int32)
    beyond = ((packed[:, None] >> tl.arange(0, 8)[None, :]) & 1) == 1
    g = _read(grad, offsets, offsets < size)
    _write(grad_z, offsets, offsets < size, tl.where(beyond, -g, g))


@triton.jit
def parabolic_forward(z, y, size, BLOCK: tl.constexpr):
    offsets = _span(tl.program_id(0), BLOCK)
    v = _read(z, offsets, offsets < size)
    _write(y, offsets, offsets < size, v * (2 - v))


@triton.jit
def parabolic_backward(grad, z, grad_z, size, BLOCK: tl.constexpr):
    offsets = _span(tl.program_id(0), BLOCK)
    slope = 2 - 2 * _read(z, offsets, offsets < size)
    _write(grad_z, offsets, offsets < size, slope * _read(grad, offsets, offsets < size))


@triton.jit
def _quick_log2(x):
    """22 bits, ample for half precision. The full logarithm would take longer than the memory."""
    return tl.inline_asm_elementwise("lg2.approx.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)


@triton.jit
def _full_power(x, e, BITS: tl.constexpr, DIGITS: tl.constexpr, BIAS: tl.constexpr):
    """x^e and log2(x). Taking the exponent out first keeps the last digits."""
    whole = (x.to(BITS, bitcast=True) >> DIGITS) - BIAS
    whole = tl.minimum(tl.maximum(whole, 1 - BIAS), BIAS - 1)
    rest = tl.log2(x * ((BIAS - whole) << DIGITS).to(x.dtype, bitcast=True))
    log2 = whole + rest
    scale = tl.minimum(tl.maximum(tl.floor(e * log2), 1.0 - BIAS), 1.0 * BIAS)
    high = (e.to(BITS, bitcast=True) & -4096).to(x.dtype, bitcast=True)
    fraction = (high * whole - scale) + ((e - high) * whole + e * rest)  # the first is exact
    return tl.exp2(fraction) * tl.exp2(scale), log2


@triton.jit
def _power(x, e, stored: tl.constexpr):
    """x^e, exact for e = 0 and e = 1, and log2(x)."""
    if stored == tl.float32:
        result, log2 = _full_power(x, e, tl.int32, 23, 127)
    elif stored == tl.float64:
        result, log2 = _full_power(x, e, tl.int64, 52, 1023)
    else:
        log2 = tl.log2(x) if _INTERPRETED else _quick_log2(x)
        result = tl.exp2(e * log2)
    return tl.where(e == 0, 1.0, tl.where(e == 1, x, result)), log2


@triton.jit
def _tile(rows, columns, channels, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BY_ROW: tl.constexpr):
    """This program's tile of a matrix in which each row, or each column, is of one channel."""
    across = (columns - 1) // COLUMNS + 1
    row = _span(tl.program_id(0) // across, ROWS)[:, None]
    column = _span(tl.program_id(0) % across, COLUMNS)[None, :]
    channel = row % channels if BY_ROW else tl.minimum(column, channels - 1)
    return row, column, channel, (row < rows) & (column < columns)


@triton.jit
def parameterized_forward(
    z, y, alphas, betas, gammas, rows, columns, channels,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, BY_ROW: tl.constexpr,
):  # fmt: skip
    row, column, channel, inside = _tile(rows, columns, channels, ROWS, COLUMNS, BY_ROW)
    offsets = row * columns + column
    alpha = tl.load(alphas + channel)
    distance = tl.abs(_read(z, offsets, inside) - tl.load(gammas + channel))
    drop, _ = _power(distance, alpha, z.dtype.element_ty)
    drop = tl.where(alpha == 2, distance * distance, drop)
    _write(y, offsets, inside, tl.load(betas + channel) - drop)


@triton.jit
def parameterized_backward(
    grad, z, grad_z, sums, alphas, gammas, rows, columns, channels,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, BY_ROW: tl.constexpr,
):  # fmt: skip
    """Each tile writes its own partial sums, three to a channel, so no atomics are needed."""
    row, column, channel, inside = _tile(rows, columns, channels, ROWS, COLUMNS, BY_ROW)
    offsets = row * columns + column
    g, alpha = _read(grad, offsets, inside), tl.load(alphas + channel)
    offset = _read(z, offsets, inside) - tl.load(gammas + channel)
    offset = tl.where(inside, offset, 0.0)
    distance = tl.where(offset == 0, 1.0, tl.abs(offset))
    steepness, log2 = _power(distance, alpha - 1, z.dtype.element_ty)
    pull = g * tl.where((offset == 0) & (alpha != 1), 0.0, steepness)
    grad_gamma = tl.where(offset > 0, alpha, -alpha) * pull
    _write(grad_z, offsets, inside, -grad_gamma)

    across = (columns - 1) // COLUMNS + 1
    if BY_ROW:
        slot, used = (tl.program_id(0) % across).to(tl.int64) * rows + row, row < rows
    else:
        slot, used = (tl.program_id(0) // across).to(tl.int64) * columns + column, column < columns
    axis: tl.constexpr = 1 if BY_ROW else 0
    grad_alpha = tl.sum(pull * distance * log2, axis, keep_dims=True)
    _write(sums, 3 * slot, used, grad_alpha * tl.full((), -0.6931471805599453, grad_alpha.dtype))
    _write(sums, 3 * slot + 1, used, tl.sum(g, axis, keep_dims=True))
    _write(sums, 3 * slot + 2, used, tl.sum(grad_gamma, axis, keep_dims=True))
