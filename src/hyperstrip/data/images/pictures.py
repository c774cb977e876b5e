"""Image files as the user sees them, cut to their centre square."""

import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from hyperstrip.data import limits
from hyperstrip.data.options import SMALLEST_IMAGE
from hyperstrip.errors import InputError
from hyperstrip.text import listed

LARGEST_DEFAULT = 64
SAMPLE = 50
MOST_NAMED = 100
MOST_THREADS = 16


class Picture(NamedTuple):
    path: str
    content: bytes | None = None
    """For a file in an archive."""

    def read(self) -> bytes:
        return Path(self.path).read_bytes() if self.content is None else self.content


@dataclass(frozen=True)
class ImageEncoder:
    """What a model's images were like."""

    shape: Sequence[int]
    """Height, width and channels."""
    were_bytes: bool
    backbone: str | None = None
    """Its timm name, if it has one."""
    digest: str = ""
    """Of the backbone's weights and preprocessing; empty where there is no backbone."""


def decode_all(pictures: Sequence[Picture], size: int | None) -> np.ndarray:
    """uint8 (images, size, size, channels), with one channel if all are grey."""
    sample = pictures[:: max(1, len(pictures) // SAMPLE)]
    seen = (_decoded(picture, LARGEST_DEFAULT) for picture in sample)
    side = size or default_size([min(image.size) for image in seen if image] or [0])
    check_image_bytes(len(pictures) * side * side * 3)
    return without_unused_colour(decode_each(pictures, side, partial(square, size=side)))


def decode_each(
    pictures: Sequence[Picture], side: int, fit: Callable[[Image.Image], np.ndarray]
) -> np.ndarray:
    """What `fit` makes of each image, which is decoded to at least `side` pixels a side."""
    blank = fit(Image.new("RGB", (side, side)))
    x = np.empty((len(pictures), *blank.shape), np.uint8)
    threads, damaged = min(os.cpu_count() or 1, MOST_THREADS), []

    def fill(first: int) -> None:
        for row in range(first, len(x), threads):
            if image := _decoded(pictures[row], side):
                x[row] = fit(image)
            else:
                damaged.append(repr(pictures[row].path))

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, range(threads)))
    if damaged:
        raise InputError(
            f"Cannot read {listed(sorted(damaged), most=MOST_NAMED)}: damaged, no image, or with "
            "too many pixels. Replace or remove each."
        )
    return x


def default_size(short_sides: list[int]) -> int:
    return max(SMALLEST_IMAGE, min(LARGEST_DEFAULT, median_low(short_sides)))


def check_image_bytes(size: int) -> None:
    fix = "Use fewer images or a smaller --image-size"
    limits.check_limit(size, limits.ARRAY_BYTES, "bytes of pixels", fix)


def square(
    image: Image.Image, size: Any, share: float = 1.0, way: Any = Image.Resampling.BILINEAR
) -> np.ndarray:
    """The middle `share` of the image, at a `size` that is one side, or a height and a width."""
    height, width = np.broadcast_to(size, 2).tolist()
    return np.asarray(ImageOps.fit(_as_rgb(image), (width, height), way, bleed=(1 - share) / 2))


def without_unused_colour(x: np.ndarray) -> np.ndarray:
    is_grey = all((image == image[..., :1]).all() for image in x)
    return x[..., :1].copy() if is_grey else x


def _decoded(picture: Picture, size: int) -> Image.Image | None:
    """None for a file that is damaged, no image, or too large for Pillow to open safely."""
    try:
        with Image.open(io.BytesIO(picture.read())) as image:
            image.draft(None, (size, size))  # a JPEG decodes faster at a fraction of its size
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return image
    except Exception:  # Pillow's decoders raise many kinds
        return None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # converting would clip these at 255
        values = np.nan_to_num(np.asarray(image))
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray(np.rint(values.clip(0, white) * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
