"""Image files as the user sees them, cut to their centre square."""

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from hyperstrip.data import limits
from hyperstrip.data.options import SMALLEST_IMAGE
from hyperstrip.errors import InputError
from hyperstrip.text import listed

LARGEST_DEFAULT = 64
SAMPLE = 50
BATCH = 64
MOST_NAMED = 100
MOST_THREADS = 16


class Picture(NamedTuple):
    path: str
    content: bytes | None = None
    """For a file in an archive."""


def decode_all(pictures: Sequence[Picture], size: int | None) -> np.ndarray:
    """uint8 (images, size, size, channels), with one channel if all are grey."""
    sample = pictures[:: max(1, len(pictures) // SAMPLE)]
    seen = (_decoded(picture, LARGEST_DEFAULT) for picture in sample)
    side = size or default_size([min(image.size) for image in seen if image] or [0])
    check_image_bytes(len(pictures) * side * side * 3)
    x = np.empty((len(pictures), side, side, 3), np.uint8)
    damaged: list[str] = []

    def fill(start: int) -> None:
        for row, picture in enumerate(pictures[start : start + BATCH], start):
            if image := _decoded(picture, side):
                x[row] = square(image, side)
            else:
                damaged.append(repr(picture.path))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        list(pool.map(fill, range(0, len(x), BATCH)))
    if damaged:
        raise InputError(
            f"Cannot read {listed(sorted(damaged), most=MOST_NAMED)}: damaged, no image, or with "
            "too many pixels. Replace or remove each."
        )
    return without_unused_colour(x)


def default_size(short_sides: list[int]) -> int:
    return max(SMALLEST_IMAGE, min(LARGEST_DEFAULT, median_low(short_sides)))


def check_image_bytes(size: int) -> None:
    fix = "Use fewer images or a smaller --image-size"
    limits.check_limit(size, limits.ARRAY_BYTES, "bytes of pixels", fix)


def square(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(ImageOps.fit(_as_rgb(image), (size, size), Image.Resampling.BILINEAR))


def without_unused_colour(x: np.ndarray) -> np.ndarray:
    is_grey = all((image == image[..., :1]).all() for image in x)
    return x[..., :1].copy() if is_grey else x


def _decoded(picture: Picture, size: int) -> Image.Image | None:
    """None for a file that is damaged, no image, or too large for Pillow to open safely."""
    try:
        content = Path(picture.path).read_bytes() if picture.content is None else picture.content
        with Image.open(io.BytesIO(content)) as image:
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
