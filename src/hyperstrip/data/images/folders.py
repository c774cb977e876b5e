"""A folder of images by class, with or without `train` and `val` or `test`."""

import os
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hyperstrip.data import limits
from hyperstrip.data.archives import archive_files, is_archive, is_visible, reading_archive
from hyperstrip.data.dataset import Data
from hyperstrip.data.images.pictures import Picture, decode_all
from hyperstrip.errors import InputError
from hyperstrip.text import counted, folded, listed, quoted, tidy

IMAGE_NAME = re.compile(r"(?i)\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|avif|p[pg]m)$")
PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
MOST_PARTS = 4  # those three, and one with no labels

Listing = dict[tuple[str, ...], Picture]
"""Files by the parts of their path below some folder."""


def holds_images(path: Path) -> bool:
    """Whether this file is an archive of images. A zip may hold a table instead."""
    if path.suffix.lower() != ".zip":
        return is_archive(path)
    with reading_archive(path), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
    return 2 * sum(bool(IMAGE_NAME.search(name)) for name in names) > len(names)


def read_images(
    root: Path, size: int | None = None, test_root: Path | None = None, backbone: Any = None
) -> Data:
    notes: list[str] = []
    train, test = _parts(list_images(root, notes), notes, own_test=test_root is not None)
    if test_root is not None:
        test = list_images(test_root, notes, unwrap=False)
    train, test = _in_classes(train, notes), _in_classes(test, notes)
    if test_root is not None and not test:
        raise InputError(f"{test_root} has no folders of images. Give one for each class.")
    classes = _classes(train, test, root)
    numbers = {folded(name): number for number, name in enumerate(classes)}
    y = np.array([numbers[folded(path[0])] for path in (*train, *test)], np.int64)
    files = [*train.values(), *test.values()]
    x = backbone.of_files(files, keep=True) if backbone else decode_all(files, size)
    rows = np.arange(len(train), len(y)) if test else None
    return Data(x, y, classes, root.resolve().name, "folder", test=rows, notes=tuple(notes))


def list_images(root: Path, notes: list[str], unwrap: bool = True) -> Listing:
    files = _folder_files(root) if root.is_dir() else _archived_files(root)
    images = {path: files[path] for path in sorted(files) if IMAGE_NAME.search(path[-1])}
    if not images:
        raise InputError(
            f"{root} holds no images. Give a folder with a folder of images for each class, "
            "or a table's file."
        )
    _note_files(notes, "of no known image type", [path for path in files if path not in images])
    while unwrap and len({path[0] for path in images}) == 1 and min(map(len, images)) > 2:
        images = {path[1:]: picture for path, picture in images.items()}
    return images


def _folder_files(root: Path) -> Listing:
    def refuse(error: OSError) -> None:
        raise error

    files: Listing = {}
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        above = (here.resolve(), *here.resolve().parents)
        # A link to a folder above would be walked without end.
        folders[:] = [n for n in folders if is_visible(n) and (here / n).resolve() not in above]
        parts = here.relative_to(root).parts
        files |= {(*parts, n): Picture(os.path.join(folder, n)) for n in names if is_visible(n)}
    return files


def _archived_files(archive: Path) -> Listing:
    return {path.parts: Picture(str(archive / path), data) for path, data in archive_files(archive)}


def _parts(images: Listing, notes: list[str], own_test: bool) -> tuple[Listing, Listing]:
    """The training and the test images, each by their path from the class on."""
    found = {PARTS.get(folded(path[0])) for path in images if len(path) > 2}
    if "train" not in found:
        return images, {}
    held_out = next((part for part in ("test", "val") if part in found and not own_test), None)
    train: Listing = {}
    test: Listing = {}
    others = []
    for path, picture in images.items():
        part = PARTS.get(folded(path[0])) if len(path) > 2 else None
        if part is None or (part == "test" and own_test):
            others.append(path)
        else:
            (test if part == held_out else train)[(path[1], path[0], *path[2:])] = picture
    _note_files(notes, "outside the class folders in use", others)
    if "val" in found and held_out != "val":
        notes.append("The validation folder joins the training images; each seed draws its own")
    return train, test


def _in_classes(images: Listing, notes: list[str]) -> Listing:
    _note_files(notes, "in no class's folder", [path for path in images if len(path) == 1])
    paths = sorted((path for path in images if len(path) > 1), key=lambda p: (folded(p[0]), p))
    return {path: images[path] for path in paths}


def _classes(train: Listing, test: Listing, root: Path) -> tuple[str, ...]:
    names = {folded(name): tidy(name) for name in dict.fromkeys(path[0] for path in train)}
    if len(names) < 2:
        raise InputError(
            f"{root} has images of {'only one' if names else 'no'} class. "
            "Put each class's images in a folder of their own, for two classes or more."
        )
    _refuse_parts_as_classes(list(names.values()), root)
    limits.check_limit(len(names), limits.CLASSES, "class folders", "Keep fewer")
    for name in dict.fromkeys(path[0] for path in test):
        if folded(name) not in names:
            raise InputError(
                f"The class {quoted(name)} has test images but no training images. "
                "Give its two folders the same name, or remove it."
            )
    return tuple(names.values())


def _refuse_parts_as_classes(names: list[str], root: Path) -> None:
    """Folders such as training_set and test_set would make a task of telling the two apart."""
    words = re.findall("[a-z]+", re.sub("(?=[A-Z][a-z])", " ", " ".join(names)).lower())
    if len(names) <= MOST_PARTS and len({PARTS[word] for word in words if word in PARTS}) > 1:
        raise InputError(
            f"{root} has {listed([quoted(name) for name in names])} in place of classes. Name the "
            "parts train, val and test, each with a folder for every class, or give one of them."
        )


def _note_files(notes: list[str], why: str, paths: list[tuple[str, ...]]) -> None:
    if paths:
        names = [quoted("/".join(path)) for path in sorted(paths)]
        notes.append(f"Left out {counted(len(paths), 'file')} {why}: {listed(names, most=3)}")
