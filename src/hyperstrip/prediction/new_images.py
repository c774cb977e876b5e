"""New images, as files or in memory, as the inputs that a model was trained on."""

from collections.abc import Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hyperstrip.data.arrays import as_array, as_images
from hyperstrip.data.images.folders import IMAGE_NAME, Listing, holds_images, list_images
from hyperstrip.data.images.pictures import ImageEncoder, Picture, decode_each, square
from hyperstrip.data.sources import as_path
from hyperstrip.data.tables.targets import TargetEncoding
from hyperstrip.errors import InputError
from hyperstrip.prediction.new_rows import NewRows, as_table, pieces
from hyperstrip.text import folded

IMAGES_AT_ONCE = 256
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


def read_new_images(
    source: Any, encoder: ImageEncoder, target: TargetEncoding, backbone: Any, notes: list[str]
) -> NewRows:
    """An image in a folder that is named after a class has that class as its target."""
    if not (files := _files(source, notes)):
        x = _pixels(source, encoder)
        return NewRows(pieces(backbone.of_pixels(x) if backbone else _scaled(x, encoder)))

    def inputs() -> Iterator[np.ndarray]:
        every, size = list(files.values()), encoder.shape[:2]
        for start in range(0, len(every), IMAGES_AT_ONCE):
            some = every[start : start + IMAGES_AT_ONCE]
            if backbone:
                yield backbone.of_files(some)
            else:
                yield from pieces(
                    _scaled(decode_each(some, max(size), partial(square, size=size)), encoder)
                )

    labels = {folded(label): label for label in target.labels}
    found = [
        next((labels[p] for p in map(folded, path[-2::-1]) if p in labels), "") for path in files
    ]
    names = as_table("The images", [[picture.path for picture in files.values()]], ["file"])
    return NewRows(inputs(), names, as_table("The folders", [found]) if any(found) else None)


def _files(source: Any, notes: list[str]) -> Listing:
    """Empty where the images are in memory."""
    if isinstance(source, Path) and not IMAGE_NAME.search(source.name):
        if not (source.is_dir() or holds_images(source)):
            raise InputError(
                f"{source} is no image, and the model takes images. Give one, or a folder."
            )
        return {
            (source.name, *path): file for path, file in list_images(source, notes, False).items()
        }
    several = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(one, str | PathLike) for one in several):
        return {}
    return {(Path(p).parent.name, str(n)): Picture(str(as_path(p))) for n, p in enumerate(several)}


def _pixels(source: Any, encoder: ImageEncoder) -> np.ndarray:
    """(images, height, width, channels) of an array, of Pillow images or of a Dataset."""
    height, width, channels = encoder.shape
    if not hasattr(source, "shape"):
        examples = [source] if isinstance(source, Image.Image) else source
        if hasattr(examples, "__len__") and not hasattr(examples, "__iter__"):
            examples = map(examples.__getitem__, range(len(examples)))
        each = (one[0] if isinstance(one, tuple) else one for one in examples)
        source = [
            square(one, (height, width)) if isinstance(one, Image.Image) else as_array(one)
            for one in each
        ]
    x = as_array(source)
    is_one = x.shape in ((height, width), (height, width, channels), (channels, height, width))
    if is_one or (encoder.digest and x.ndim == 3 and 3 in x.shape[::2]):
        x = x[None]
    if x.ndim not in (3, 4) or not x.size:
        raise InputError(
            f"Cannot read images of the shape {x.shape}. Give a folder, files or an array."
        )
    shaped = as_images(x)
    return shaped if encoder.were_bytes or x.dtype == np.uint8 else shaped.astype(np.float32)


def _scaled(x: np.ndarray, encoder: ImageEncoder) -> np.ndarray:
    """float32 (images, channels, height, width), as in training."""
    if x.dtype == np.uint8 and not encoder.were_bytes:
        raise InputError(
            "The model was trained on arrays of floats. Prepare new images as those were."
        )
    if x.dtype == np.uint8 or (encoder.were_bytes and x.max() > 1):
        x = x.astype(np.float32) / 255
    if (x.shape[3], encoder.shape[2]) == (3, 1):
        x = x @ LUMA
    if x.shape[1:] != tuple(encoder.shape):
        raise InputError(
            f"The images are {x.shape[1:]}, and the model takes {(*encoder.shape,)}. Resize them."
        )
    return np.ascontiguousarray(x.transpose(0, 3, 1, 2))
