"""The files in a tar or zip archive. Nothing is unpacked to disk."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from hyperstrip.data import limits
from hyperstrip.errors import InputError

CLUTTER = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir")


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".tar", ".tar.gz", ".tgz", ".zip"))


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in CLUTTER


@contextmanager
def reading_archive(path: Path) -> Iterator[None]:
    broken = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError)
    try:
        yield
    except (*broken, RuntimeError) as error:  # the last for a password or an unknown method
        raise InputError(f"{path} is damaged, cut off or locked. Get it again.") from error


def archive_files(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Each file that the user would see there, with its content."""
    with reading_archive(path):
        for name, content in _zipped(path) if path.suffix.lower() == ".zip" else _tarred(path):
            if all(map(is_visible, (file := PurePosixPath(name)).parts)):
                yield file, content


def _zipped(path: Path) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        _check_size(sum(member.file_size for member in members), path)
        yield from ((member.filename, archive.read(member)) for member in members)


def _tarred(path: Path) -> Iterator[tuple[str, bytes]]:
    size = 0
    with tarfile.open(path) as archive:
        for member in archive:
            _check_size(size := size + member.size, path)
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name, file.read()
        # Only at the very end does gzip compare its checksum.
        while archive.fileobj.read(1 << 20):
            pass


def _check_size(size: int, path: Path) -> None:
    limits.check_limit(size, limits.FILE_BYTES, f"bytes in {path.name}", "Unpack it")
