"""Forward and backward through both convolutions, a few images at a time, in cache."""

from typing import Any

import numpy as np

from hyperstrip.kernels.jit import helper, kernel
from hyperstrip.kernels.matmul import matmul
from hyperstrip.kernels.simd import LANES, splat, store
from hyperstrip.training.runners.conv import winograd
from hyperstrip.training.runners.conv.first import first_backward, first_forward
from hyperstrip.training.runners.conv.layout import FIRST, SECOND, Geometry, Saved, Scratch
from hyperstrip.training.runners.conv.pool import pool
from hyperstrip.training.runners.conv.winograd import PATCH, TILE

# As plain integers these would be literal types, and each would compile `matmul` anew.
_ONE, _DEPTH, _BREADTH = np.intp(1), np.intp(FIRST), np.intp(SECOND)


def _over_tiles(transform: Any, channels: int, to_image: bool) -> Any:
    """`transform` between each tile of an image and its place in a (64, tiles × channels) array."""

    @helper
    def over_tiles(
        image: np.ndarray, pitch: int, bank: np.ndarray, slot: int, tiles: tuple, spare: np.ndarray
    ) -> None:
        count = np.intp(channels)
        image_strides, bank_strides = (pitch, count), (PATCH * bank.shape[1], bank.shape[1])
        for tile in range(tiles[0] * tiles[1]):
            pixels = image[TILE * (tile // tiles[1] * pitch + tile % tiles[1] * channels) :]
            place = bank[0, (slot * tiles[0] * tiles[1] + tile) * channels :]
            if to_image:
                transform(place, bank_strides, pixels, image_strides, count, spare)
            else:
                transform(pixels, image_strides, place, bank_strides, count, spare)

    return over_tiles


_map_to_patches = _over_tiles(winograd.transform_patch, FIRST, to_image=False)
_products_to_plane = _over_tiles(winograd.transform_products, SECOND, to_image=True)
_plane_to_products = _over_tiles(winograd.transform_tile_gradient, SECOND, to_image=False)
_add_patches_to_map = _over_tiles(winograd.add_patch_gradient, FIRST, to_image=True)


@helper
def _clear(buffer: np.ndarray, size: int) -> None:
    for at in range(0, size, LANES):
        store(buffer, at, splat(0.0))


@kernel
def forward(
    images: np.ndarray,
    weights: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    geometry: Geometry,
    scratch: Scratch,
    saved: Saved,
    features: np.ndarray,
    start: int,
    stop: int,
) -> None:
    first, first_bias, second, second_bias = weights
    plane, spare = scratch.plane, scratch.spare
    patches, products = scratch.patches, scratch.products
    tiles, size = geometry.tiles, geometry.pooled2
    pitch = TILE * tiles[1] * SECOND
    for head in range(start, stop, geometry.chunk):
        count = min(geometry.chunk, stop - head)
        for slot in range(count):
            i = head + slot
            feature_map, winners = saved.maps[i], saved.winners1[i]
            first_forward(images[i], first, first_bias, geometry, scratch, feature_map, winners)
            _map_to_patches(feature_map, geometry.map_pitch, patches, slot, tiles, spare)
        shape = (count * tiles[0] * tiles[1], _DEPTH, _BREADTH)
        for k in range(PATCH**2):
            filters = second[k * FIRST * SECOND :]
            matmul(products[k], patches[k], (_DEPTH, _ONE), filters, shape, np.bool_(False))
        for slot in range(count):
            _products_to_plane(plane, pitch, products, slot, tiles, spare)
            out, winners = features[head + slot], saved.winners2[head + slot]
            pool(plane, pitch, second_bias, size, out, size[1] * SECOND, winners, (pitch, _BREADTH))


@kernel
def backward(
    images: np.ndarray,
    second_transposed: np.ndarray,
    geometry: Geometry,
    scratch: Scratch,
    saved: Saved,
    grad_pooled: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Leave the gradients in `scratch`. `grad_pooled` is the gradient before the last ReLU."""
    plane, spare = scratch.plane, scratch.spare
    patches, products = scratch.patches, scratch.products
    tiles, map_pitch = geometry.tiles, geometry.map_pitch
    pitch = TILE * tiles[1] * SECOND
    _clear(scratch.grad_first[0], scratch.grad_first.size)
    _clear(scratch.grad_first_bias, scratch.grad_first_bias.size)
    for head in range(start, stop, geometry.chunk):
        count = min(geometry.chunk, stop - head)
        for slot in range(count):
            winners, grad_winner = saved.winners2[head + slot], grad_pooled[head + slot]
            _clear(plane, TILE * tiles[0] * pitch)
            for at in range(winners.size):
                plane[np.uintp(int(winners[at]) + (at & (SECOND - 1)))] += grad_winner[at]
            _plane_to_products(plane, pitch, products, slot, tiles, spare)
            _map_to_patches(saved.maps[head + slot], map_pitch, patches, slot, tiles, spare)
        used = count * tiles[0] * tiles[1]
        for k in range(PATCH**2):
            patch, product, sums = patches[k], products[k], scratch.grad_second[k]
            matmul(sums, patch, (_ONE, _DEPTH), product, (_DEPTH, used, _BREADTH), head > start)
            filters = second_transposed[k * FIRST * SECOND :]
            matmul(
                patch, product, (_BREADTH, _ONE), filters, (used, _BREADTH, _DEPTH), np.bool_(False)
            )
        for slot in range(count):
            i = head + slot
            _clear(plane, saved.maps.shape[1])
            _add_patches_to_map(plane, map_pitch, patches, slot, tiles, spare)
            first_backward(images[i], geometry, scratch, saved.maps[i], saved.winners1[i])
