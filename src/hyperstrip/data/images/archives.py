"""The files in a tar archive. Nothing is unpacked to disk."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from hyperstrip.data import limits
from hyperstrip.errors import InputError


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def archive_files(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    size = 0
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                size += member.size
                limits.check_limit(size, limits.FILE_BYTES, f"bytes in {path.name}", "Unpack it")
                if member.isfile() and (file := archive.extractfile(member)):
                    yield PurePosixPath(member.name), file.read()
            # Only at the very end does gzip compare its checksum.
            while archive.fileobj.read(1 << 20):
                pass
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut off. Download it again.") from error
