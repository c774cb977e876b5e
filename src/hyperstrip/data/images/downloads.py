"""Published archives, fetched once into the user's cache."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import DownloadColumn, Progress, TaskID

from hyperstrip.errors import InputError

PATIENCE = 20  # seconds without a byte


class Download(NamedTuple):
    file: str
    sha256: str
    urls: tuple[str, ...]


def cache_folder() -> Path:
    if folder := os.environ.get("HYPERSTRIP_CACHE"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hyperstrip"


def fetch(download: Download) -> Path:
    """The archive in the cache. A file with the wrong checksum is never returned."""
    path = cache_folder() / download.file
    if path.is_file() and _sha256(path) == download.sha256:
        return path
    problems = ["the file there has the wrong checksum"] if path.exists() else []
    for url in download.urls:
        problem = _retrieve(url, download, path)
        if problem is None:
            return path
        problems.append(problem)
    raise InputError(
        f"Could not download {download.file} ({'; '.join(dict.fromkeys(problems))}). "
        f"Fetch {' or '.join(download.urls)} and save it as {path}"
    )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _retrieve(url: str, download: Download, path: Path) -> str | None:
    """What went wrong, if anything. pooch gives a file its name only once its sum is right."""
    try:
        import pooch
        from requests import RequestException
    except ImportError:
        return "pooch is not installed"
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        bar = _Bar(progress, progress.add_task(download.file))
        downloader = pooch.HTTPDownloader(bar, chunk_size=1 << 16, timeout=PATIENCE)
        try:
            pooch.retrieve(url, download.sha256, path.name, path.parent, downloader=downloader)
        except RequestException:
            return "no connection, or it was refused or cut off"
        except ValueError:
            return "what arrived has the wrong checksum"
        except OSError as error:
            return f"cannot write there: {error.strerror or 'no access'}"
    return None


class _Bar:
    """What pooch expects of a progress bar."""

    def __init__(self, progress: Progress, task: TaskID) -> None:
        self.progress, self.task = progress, task
        self.total = 0

    def update(self, size: int) -> None:
        self.progress.update(self.task, advance=size, total=self.total or None)

    def reset(self) -> None:
        self.progress.reset(self.task)

    def close(self) -> None:
        self.progress.stop_task(self.task)
