"""CIFAR-10, in its binary or its Python layout, from a folder or from the archive."""

import io
import pickle
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from hyperstrip.data.archives import archive_files, is_archive
from hyperstrip.data.dataset import Data
from hyperstrip.errors import InputError

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
BATCHES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
BATCH_ROWS = 10_000
PLACES = (
    ".",
    "cifar-10-batches-bin",
    "cifar-10-batches-py",
    "cifar-10-binary.tar.gz",
    "cifar-10-python.tar.gz",
)


def find_cifar(path: Path) -> Path | None:
    """The batches' folder or the archive, at `path` or right inside it."""
    return next((path / place for place in PLACES if _may_hold_batches(path / place)), None)


def read_cifar(path: Path) -> Data:
    x = np.empty((len(BATCHES), BATCH_ROWS, 32, 32, 3), np.uint8)
    y = np.empty((len(BATCHES), BATCH_ROWS), np.int64)
    missing = list(BATCHES)
    for name, content in _folder_batches(path) if path.is_dir() else _archive_batches(path):
        batch = name.removesuffix(".bin")
        if batch in missing:
            missing.remove(batch)
            number = BATCHES.index(batch)
            planes, y[number] = _parse(content, path / name)
            for channel in range(3):  # several times as fast as one transposed copy
                x[number, ..., channel] = planes[:, channel]
    if missing:
        raise InputError(f"{path} lacks CIFAR-10's {missing[0]}. Give a whole copy.")
    test = np.arange(y.size - BATCH_ROWS, y.size)
    return Data(x.reshape(-1, 32, 32, 3), y.ravel(), CLASSES, "cifar10", "label", test=test)


def _may_hold_batches(path: Path) -> bool:
    if path.is_dir():
        return any(_batch_files(path))
    if not is_archive(path) or path.suffix.lower() == ".zip":
        return False
    first_files = islice(archive_files(path), 3)  # the published ones also hold two small files
    return any(file.name.removesuffix(".bin") in BATCHES for file, _ in first_files)


def _batch_files(folder: Path) -> Iterator[Path]:
    files = (folder / f"{batch}{ending}" for batch in BATCHES for ending in (".bin", ""))
    return filter(Path.is_file, files)


def _folder_batches(folder: Path) -> Iterator[tuple[str, bytes]]:
    return ((file.name, file.read_bytes()) for file in _batch_files(folder))


def _archive_batches(path: Path) -> Iterator[tuple[str, bytes]]:
    return ((file.name, content) for file, content in archive_files(path))


def _parse(content: bytes, file: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        if file.suffix == ".bin":
            records = np.frombuffer(content, np.uint8).reshape(BATCH_ROWS, -1)
            pixels, labels = records[:, 1:], records[:, 0]
        else:
            batch = _ArrayUnpickler(io.BytesIO(content), encoding="bytes").load()
            pixels, labels = batch[b"data"], np.array(batch[b"labels"])
        if not np.isin(labels, range(len(CLASSES))).all():
            raise ValueError("a label is out of range")
        return pixels.reshape(BATCH_ROWS, 3, 32, 32), labels.reshape(BATCH_ROWS)
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{file} is damaged or no CIFAR-10 batch. Download it again.") from error


class _ArrayUnpickler(pickle.Unpickler):
    """Admits NumPy arrays and nothing else, so that a file cannot run code."""

    ADMITTED = frozenset(
        {
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("numpy._core.multiarray", "_reconstruct"),
            ("numpy._core.numeric", "_frombuffer"),
            ("_codecs", "encode"),  # how Python 3 writes an array's bytes under protocol 2
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in self.ADMITTED:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of an array")
        return super().find_class(module, name)
