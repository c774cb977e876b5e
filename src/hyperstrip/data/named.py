"""The data sets that go by name."""

from dataclasses import replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hyperstrip.data.archives import is_archive
from hyperstrip.data.dataset import Data
from hyperstrip.data.images.cifar import find_cifar, read_cifar
from hyperstrip.data.images.downloads import Download, fetch
from hyperstrip.data.images.folders import read_images
from hyperstrip.errors import InputError

NAMES = ("digits", "cifar10", "imagenette")
DOWNLOADS = {
    "cifar10": Download(
        "cifar-10-python.tar.gz",
        "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
        (
            "https://storage.googleapis.com/tensorflow/tf-keras-datasets/cifar-10-python.tar.gz",
            "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        ),
    ),
    "imagenette": Download(
        "imagenette2-160.tgz",
        "64d0c4859f35a461889e0147755a999a48b49bf38a7e0f9bd27003f10db02fe5",
        ("https://s3.amazonaws.com/fast-ai-imageclas/imagenette2-160.tgz",),
    ),
}
IMAGENETTE_SIZE = 64
IMAGENETTE_PLACES = ("imagenette2-160", "imagenette2-320", "imagenette2", "imagenette2-160.tgz")
IMAGENETTE_CLASSES = {
    "n01440764": "tench",
    "n02102040": "English springer",
    "n02979186": "cassette player",
    "n03000684": "chain saw",
    "n03028079": "church",
    "n03394916": "French horn",
    "n03417042": "garbage truck",
    "n03425413": "gas pump",
    "n03445777": "golf ball",
    "n03888257": "parachute",
}


def load_named(
    name: str,
    folder: str | PathLike[str] | None = None,
    image_size: int | None = None,
    backbone: Any = None,
) -> Data:
    """A published set with its published split, from the user's own copy or else downloaded."""
    if name not in NAMES:
        raise InputError(f"Unknown data set {name!r}. Choose from {', '.join(NAMES)}.")
    if name == "digits":
        return _digits()
    path = fetch(DOWNLOADS[name]) if folder is None else Path(folder).expanduser()
    data = _cifar(path) if name == "cifar10" else _imagenette(path, image_size, backbone)
    if data is None:
        download = DOWNLOADS[name]
        found = f"{path} does not hold {name}" if path.exists() else f"{path} does not exist"
        raise InputError(
            f"{found}. Give the folder with {download.file} or its contents "
            f"(from {download.urls[0]}), or no folder to have it downloaded."
        )
    return data


def _digits() -> Data:
    from hyperstrip.data.tables.targets import TargetEncoding

    # Importing scikit-learn takes a hundred times as long as reading its file.
    spec = find_spec("sklearn")
    assert spec is not None
    file = Path(str(spec.origin)).parent / "datasets" / "data" / "digits.csv.gz"
    table = np.loadtxt(file, np.float32, delimiter=",")
    x, y = table[:, :-1].copy(), table[:, -1].astype(np.int64)
    target = TargetEncoding("digit", classes := tuple("0123456789"), "int")
    return Data(x, y, classes, "digits", "digit", target_encoding=target)


def _cifar(path: Path) -> Data | None:
    found = find_cifar(path)
    return None if found is None else read_cifar(found)


def _imagenette(path: Path, size: int | None, backbone: Any) -> Data | None:
    path = next((path / place for place in IMAGENETTE_PLACES if (path / place).exists()), path)
    if not (is_archive(path) or (path / "val").is_dir()):
        return None
    data = read_images(path, size or IMAGENETTE_SIZE, backbone=backbone)
    if data.test is None or data.classes != tuple(IMAGENETTE_CLASSES):
        return None
    classes = tuple(IMAGENETTE_CLASSES.values())
    return replace(data, name="imagenette", target="label", classes=classes, notes=())
