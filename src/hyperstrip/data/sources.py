"""From whatever the user names to `Data`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from hyperstrip.data.cifar import find_cifar, read_cifar
from hyperstrip.data.dataset import Data
from hyperstrip.errors import InputError


def load_data(source: Any = None, *, task: str | None = None, **options: Any) -> Data:
    if isinstance(source, Data):
        return source
    if isinstance(source, tuple):
        x, y = np.asarray(source[0], np.float32), np.asarray(source[1])
        if task == "regression" or (task is None and y.dtype.kind == "f"):
            return Data(x, y.astype(np.float64))
        classes, y = np.unique(y, return_inverse=True)
        return Data(x, y, tuple(map(str, classes)))
    if source in (None, "digits"):
        return load_named("digits")
    return load_named("cifar10", source)


def load_named(name: str, folder: Any = None) -> Data:
    if name == "digits":
        file = Path(find_spec("sklearn").origin).parent / "datasets/data/digits.csv.gz"
        table = np.loadtxt(file, np.float32, delimiter=",")
        x, y = table[:, :-1].copy(), table[:, -1].astype(np.int64)
        return Data(x, y, tuple("0123456789"), "digits", "digit")
    if found := find_cifar(Path(folder)):
        return read_cifar(found)
    raise InputError(f"There is no data at {folder}. Check the path.")
