"""All that a seed decides. None of it depends on the trial's neighbours."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch

from hyperstrip.kernels.jit import inline, kernel

PROBE_ROWS = 256
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_one_at_a_time = threading.RLock()


@inline
def _mixed(state: np.uint64) -> np.uint64:
    """SplitMix64's 32 high bits."""
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return ((bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)) >> np.uint64(32)


@inline
def _stream(seed: int, epoch: int) -> np.uint64:
    return np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + (np.uint64(epoch) << np.uint64(32))


@kernel
def shuffle(order: np.ndarray, rows: np.ndarray, seed: int, epoch: int) -> None:
    """Fill `order` with `rows` as this seed takes them in this epoch, by Fisher and Yates."""
    state = _stream(seed, epoch)
    for i in range(rows.size):
        state += _GOLDEN
        j = (_mixed(state) * np.uint64(i + 1)) >> np.uint64(32)
        order[i] = order[j]
        order[j] = rows[i]


@inline
def is_kept(seed: int, epoch: int, row: int, layer: int, unit: int, dropout: float) -> bool:
    """Whether dropout spares this unit for this row, whichever runner asks."""
    place = (np.uint64(row) << np.uint64(34)) + np.uint64((layer << 26) + unit)
    return _mixed(~_stream(seed, epoch) + place * _GOLDEN) >= np.uint64(dropout * 2**32)


@kernel
def _fill_masks(
    masks: np.ndarray, rows: np.ndarray, seeds: np.ndarray, epoch: int, layer: int, dropout: float
) -> None:
    for view in range(len(seeds)):
        for at in range(rows.shape[1]):
            seed, row, own = seeds[view], rows[view, at], masks[view, at]
            for unit in range(own.size):
                own[unit] = is_kept(seed, epoch, row, layer, unit, dropout)


def dropout_masks(
    rows: np.ndarray, units: int, seeds: int | list[int], epoch: int, layer: int, dropout: float
) -> np.ndarray:
    """(*rows.shape, units): True where a model's dropout of this number keeps a unit.

    With several seeds, `rows` has a row for each.
    """
    by_seed = np.ascontiguousarray(np.atleast_2d(rows))
    masks = np.empty((*by_seed.shape, units), bool)
    _fill_masks(masks, by_seed, np.atleast_1d(seeds), epoch, layer, float(dropout))
    return masks.reshape(*rows.shape, units)


def epoch_order(rows: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    order = np.empty_like(rows)
    shuffle(order, rows, seed, epoch)
    return order


def probe_rows(train: np.ndarray, seed: int) -> np.ndarray:
    """The training rows on which the activation's units are measured."""
    return epoch_order(train, seed, 0)[:PROBE_ROWS].copy()


@lru_cache(maxsize=16)
def glorot(shape: tuple[int, ...], seed: int, layer: int) -> np.ndarray:
    """Glorot-uniform weights of shape (outputs, inputs, *kernel). Callers share them."""
    bound = math.sqrt(6 / ((shape[0] + shape[1]) * math.prod(shape[2:])))
    return np.random.default_rng([seed, layer]).uniform(-bound, bound, shape).astype(np.float32)


def torch_seed(seed: int, epoch: int, step: int = 0) -> int:
    """Seeds torch from this place on, so that a resumed trial draws the same dropout masks."""
    return int(np.random.SeedSequence([seed, epoch, step]).generate_state(1)[0])


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Users' modules draw weights and dropout masks from the global generators."""
    devices = [] if device.type == "cpu" else [device]
    kind = "cuda" if device.type == "cpu" else device.type
    with _one_at_a_time, torch.random.fork_rng(devices, device_type=kind):
        torch.default_generator.manual_seed(seed)
        if devices:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
