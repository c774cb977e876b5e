"""All that a seed decides. None of it depends on the trial's neighbours."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from hyperstrip.kernels.jit import kernel

PROBE_ROWS = 256
_one_at_a_time = threading.RLock()


@kernel
def shuffle(order: np.ndarray, rows: np.ndarray, seed: int, epoch: int) -> None:
    """Fill `order` with `rows` as this seed takes them in this epoch (Fisher-Yates, SplitMix64)."""
    state = np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + (np.uint64(epoch) << np.uint64(32))
    for i in range(rows.size):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        j = ((bits >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
        order[i] = order[j]
        order[j] = rows[i]


def epoch_order(rows: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    order = np.empty_like(rows)
    shuffle(order, rows, seed, epoch)
    return order


def probe_rows(train: np.ndarray, seed: int) -> np.ndarray:
    """The training rows on which the activation's units are measured."""
    return epoch_order(train, seed, 0)[:PROBE_ROWS].copy()


def glorot(shape: tuple[int, ...], seed: int, layer: int) -> np.ndarray:
    """Glorot-uniform weights of shape (outputs, inputs, *kernel)."""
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
