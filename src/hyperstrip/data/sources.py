"""From whatever the user names to `Data`."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hyperstrip.data.dataset import Data
from hyperstrip.data.holdout import with_classes_checked, without_test_copies
from hyperstrip.data.images.cifar import find_cifar, read_cifar
from hyperstrip.data.images.folders import holds_images, read_images
from hyperstrip.data.named import NAMES, load_named
from hyperstrip.data.options import Options, as_columns
from hyperstrip.data.splits import split
from hyperstrip.errors import InputError

__all__ = ["load_data", "load_named", "load_sets"]


def load_data(source: Any = None, **given: Any) -> Data:
    """Read a named set, a table's file, a folder of images, a DataFrame, (X, y) or a Dataset.

    The keyword arguments are the fields of `Options`, and mean what they do in `compare`.
    """
    drop, keep = (as_columns(given.pop(name, None)) for name in ("drop", "keep"))
    options = Options(drop=drop, keep=keep, **given)
    source, backbone = "digits" if source is None else source, options.backbone
    if backbone is not None:
        from hyperstrip.data.images.backbone import Backbone

        backbone = (
            backbone if isinstance(backbone, Backbone) else Backbone(backbone, options.image_size)
        )
        options = replace(options, backbone=None, image_size=None)
    try:
        data = _read(source, options, backbone)
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or source}: {error.strerror}. Check the path and access."
        ) from error
    return data if backbone is None else backbone.applied_to(data)


def _read(source: Any, options: Options, backbone: Any) -> Data:
    """A folder's images go through the backbone as they are read, and others afterwards."""
    if isinstance(source, Data):
        options.refuse("data that is already loaded")
        return _if_images(source, backbone)
    if isinstance(source, str) and source in NAMES:
        _refuse_for_classes(options, source, *(["image_size"] if source == "imagenette" else []))
        data = load_named(source, image_size=options.image_size, backbone=backbone)
        return data if source == "imagenette" else _if_images(data, backbone)
    source, options = as_path(source), replace(options, test=as_path(options.test))
    if isinstance(source, Path) and (batches := find_cifar(source)):
        _refuse_for_classes(options, "CIFAR-10")
        return read_cifar(batches)
    kind = _kind(source)
    if options.test is not None and _kind(options.test) != kind:
        raise InputError(f"The data is {kind}, so the test data has to be {kind} too.")
    data = READERS[kind](source, replace(options, backbone=backbone))
    data = with_classes_checked(without_test_copies(data))
    split(data, seed=0)  # too few rows are refused now, before any training
    return data


def _if_images(data: Data, backbone: Any) -> Data:
    if backbone is not None and data.is_table:
        raise InputError("--backbone does not apply to a table. Leave it out.")
    return data


def load_sets(sources: Mapping[Any, Any], **given: Any) -> dict[str, Data]:
    """Each source under its name. The options apply to all but those that are already loaded."""
    if not sources or not all(map(_is_whole_set, sources.values())):
        raise InputError("A dict names several data sets. Give a table as a DataFrame.")
    if given.get("test") is not None:
        raise InputError("--test is for one data set. Give each set of a suite through load_data.")
    sets = {}
    for name, source in sources.items():
        try:
            data = source if isinstance(source, Data) else load_data(source, **given)
        except InputError as error:
            raise InputError(f"In the data set {name!r}: {error.with_flags}") from error
        sets[str(name)] = replace(data, name=str(name))
    return sets


def _is_whole_set(source: Any) -> bool:
    is_column = isinstance(source, list) and (not source or np.isscalar(source[0]))
    return not (is_column or getattr(source, "ndim", 2) == 1)


def as_path(source: Any) -> Any:
    if not isinstance(source, str | PathLike):
        return source
    path = Path(source).expanduser()
    if not source or not path.exists():
        raise InputError(
            f"There is no file or folder {str(source)!r}. "
            f"Check the path, or name one of {', '.join(NAMES)}."
        )
    return path


def _kind(source: Any) -> str:
    if isinstance(source, Path):
        return "a folder of images" if source.is_dir() or holds_images(source) else "a table"
    if hasattr(source, "columns"):
        return "a table"
    has_examples = hasattr(source, "__getitem__") or isinstance(source, Iterable)
    is_loader = hasattr(source, "batch_sampler")
    if has_examples and not (is_loader or hasattr(source, "shape") or isinstance(source, Mapping)):
        return "(X, y) or a Dataset"
    raise InputError(
        f"Cannot read data of the type {type(source).__name__}. "
        "Give a name, a path, a DataFrame, (X, y) or a Dataset."
    )


def _refuse_for_classes(options: Options, source: str, *allowed: str) -> None:
    if options.task == "classification":
        allowed += ("task",)
    options.refuse(source, allowed=allowed)


def _images(root: Path, options: Options) -> Data:
    _refuse_for_classes(options, "a folder of images", "test", "image_size", "backbone")
    return read_images(root, options.image_size, options.test, options.backbone)


def _table(source: Any, options: Options) -> Data:
    from hyperstrip.data.tables.reader import read_table

    allowed = tuple(
        option.name for option in fields(options) if option.name not in ("image_size", "backbone")
    )
    options.refuse("a table", allowed=allowed)
    return read_table(source, options)


def _arrays(source: Any, options: Options) -> Data:
    from hyperstrip.data.arrays import read_arrays

    return _if_images(read_arrays(source, options), options.backbone)


READERS = {"a folder of images": _images, "a table": _table, "(X, y) or a Dataset": _arrays}
