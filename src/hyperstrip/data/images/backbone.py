"""A pretrained network's frozen features, which turn images into a table."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from PIL import Image
from rich.console import Console
from rich.progress import track
from torch import nn

from hyperstrip.activations import import_named
from hyperstrip.data.dataset import Data
from hyperstrip.data.images import pictures
from hyperstrip.data.images.downloads import cache_folder
from hyperstrip.data.images.pictures import ImageEncoder, Picture
from hyperstrip.errors import InputError, first_line
from hyperstrip.files import replacing

BATCH = 16
HUBS = ("hf_hub:", "hf-hub:", "local-dir:")
IMAGENET = {
    "input_size": (3, 224, 224),
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
    "crop_pct": 1.0,
    "interpolation": "bilinear",
}


class Backbone:
    """A timm name, a module, or `module:name` of a function that builds one."""

    def __init__(
        self, source: Any, size: int | None = None, device: str = "cpu", quiet: bool = True
    ) -> None:
        is_named = isinstance(source, str) and (":" not in source or source.startswith(HUBS))
        network = _pretrained(source) if is_named else _own(source)
        own = getattr(network, "pretrained_cfg", {})
        config: dict[str, Any] = {name: own.get(name) or usual for name, usual in IMAGENET.items()}
        self.size, self._crop = size or config["input_size"][-1], config["crop_pct"]
        self._filter = Image.Resampling[config["interpolation"].upper()]
        self._mean, self._std = (torch.tensor(config[n])[:, None, None] for n in ("mean", "std"))
        self._network, self._device = network.float().eval().to(device), device
        self._console = Console(stderr=True, quiet=quiet, force_jupyter=False)
        weights = hashlib.sha256(
            np.r_[self.size, self._crop, config["mean"], config["std"]].tobytes()
        )
        for tensor in network.state_dict().values():
            weights.update(tensor.cpu().contiguous().numpy().tobytes())
        probe = self._forward(np.full((1, self.size, self.size, 3), 100, np.uint8))
        self._identity = weights.digest() + probe.tobytes()  # code may differ where weights do not
        self.encoder = ImageEncoder(
            (self.size, self.size, 3), True, source if is_named else None, weights.hexdigest()[:32]
        )

    def applied_to(self, data: Data) -> Data:
        """The data as a table of features, unless its reader has already made it one."""
        if not data.is_table:
            data = replace(data, x=self.of_pixels(data.x, keep=True))
        name = self.encoder.backbone or type(self._network).__name__
        note = f"Features: from the backbone {name}, on {self.size} pixels a side"
        return replace(data, encoder=self.encoder, notes=(*data.notes, note))

    def of_files(self, files: Sequence[Picture], keep: bool = False) -> np.ndarray:
        """float32 (images, features). With `keep`, they go into the cache for the next run."""
        side = round(self.size / self._crop)

        def pixels(rows: np.ndarray) -> np.ndarray:
            return pictures.decode_each([files[row] for row in rows], side, self._squared)

        return self._features(map(Picture.read, files), pixels, keep)

    def of_pixels(self, x: np.ndarray, keep: bool = False) -> np.ndarray:
        if x.dtype != np.uint8 and not 0 <= x.min() <= x.max() <= 1:
            raise InputError(
                "A backbone normalizes images itself. Give pixels from 0 to 1, or bytes."
            )

        def pixels(rows: np.ndarray) -> np.ndarray:
            some = x[rows] if x.dtype == np.uint8 else np.rint(255 * x[rows]).astype(np.uint8)
            return np.stack([self._squared(Image.fromarray(one.squeeze())) for one in some])

        return self._features((repr(one.shape).encode() + one.tobytes() for one in x), pixels, keep)

    def _squared(self, image: Image.Image) -> np.ndarray:
        return pictures.square(image, self.size, self._crop, self._filter)

    def _features(
        self, contents: Iterable[bytes], pixels: Callable[[np.ndarray], np.ndarray], keep: bool
    ) -> np.ndarray:
        """Copies are computed once, so that they stay exact copies, which no split parts."""
        digests = np.array([hashlib.sha256(content).digest() for content in contents])
        distinct, rows, places = np.unique(digests, return_index=True, return_inverse=True)
        key = hashlib.sha256(self._identity + distinct.tobytes()).hexdigest()[:32]
        path = cache_folder() / f"features-{key}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)[places]
        batches = np.split(rows, range(BATCH, len(rows), BATCH))
        self._console.print(f"Computing the backbone's features of {len(rows):,} images")
        shown = track(
            batches,
            "",
            console=self._console,
            transient=True,
            disable=not self._console.is_interactive,
        )
        features = np.concatenate([self._forward(pixels(batch)) for batch in shown])
        if keep:
            with suppress(OSError, InputError):  # a cache that cannot be written only costs time
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    np.save(file, features)
        return features[places]

    @torch.no_grad()
    def _forward(self, pixels: np.ndarray) -> np.ndarray:
        """Maps are averaged over their pixels, and a transformer's outputs over its tokens."""
        x = ((torch.from_numpy(pixels).movedim(-1, 1) / 255 - self._mean) / self._std).to(
            self._device
        )
        try:
            try:
                found = self._network(x)
            except RuntimeError:  # channels-last is faster, but a model may call .view
                found = self._network(x.contiguous())
            found = found.mean((2, 3) if found.ndim == 4 else 1) if found.ndim > 2 else found
            return found.reshape(len(x), -1).float().cpu().numpy()
        except Exception as error:
            raise InputError(
                f"The backbone failed on images of shape {tuple(x.shape)}: {first_line(error)}. "
                "Make it return a tensor of features, or set --image-size."
            ) from error


def _pretrained(name: str) -> nn.Module:
    if find_spec("timm") is None:
        raise InputError(
            'A backbone by name needs timm. Install it with: pip install "hyperstrip[timm]"'
        )
    import timm

    try:
        return timm.create_model(name, pretrained=True, num_classes=0)
    except Exception as error:  # the hub's client raises many kinds
        raise InputError(
            f"Cannot load the backbone {name!r}: {first_line(error)}. "
            "Give a timm model's name, such as resnet18.a1_in1k, and check the network."
        ) from error


def _own(source: Any) -> nn.Module:
    source = import_named(source) if isinstance(source, str) else source
    network = source() if callable(source) and not isinstance(source, nn.Module) else source
    if not isinstance(network, nn.Module):
        raise InputError(
            f"The backbone is a {type(network).__name__}. Give a timm name or a module."
        )
    return copy.deepcopy(network)
