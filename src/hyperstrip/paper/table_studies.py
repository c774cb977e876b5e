"""The small studies on real tables that the fourth claim rests on."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hyperstrip.analysis.findings import Findings
from hyperstrip.data.dataset import Data
from hyperstrip.data.sources import load_data
from hyperstrip.errors import InputError
from hyperstrip.study.result import load
from hyperstrip.study.storage.folder import TRIALS
from hyperstrip.study.storage.record import FILE

FOLDER = "tables"
WIDTHS = [1, 2, 4, 8, 16]
_BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")


def real_tables(folder: Path | None) -> list[Data]:
    """The five that scikit-learn ships, and those in `folder`, with their targets last."""
    return [*_bundled(), *(_from_folder(folder) if folder else ())]


def _bundled() -> Iterator[Data]:
    from sklearn import datasets

    for name in _BUNDLED:
        arrays = getattr(datasets, f"load_{name}")(return_X_y=True)
        task = "regression" if name == "diabetes" else "classification"
        yield replace(load_data(arrays, task=task), name=f"sklearn-{name}")


def _from_folder(folder: Path) -> Iterator[Data]:
    files = sorted(file for file in folder.glob("[!.~]*") if file.suffix.lower() in _SUFFIXES)
    if not files:
        raise InputError(
            f"{folder} holds no tables. Name a folder of {', '.join(_SUFFIXES)} files."
        )
    for file in files:
        yield replace(load_data(file), name=file.name)


def stored_tables(study_folder: Path) -> dict[str, Findings]:
    """The findings of each finished study under a reproduction's folder."""
    found = {}
    for record in sorted(study_folder.glob(f"{FOLDER}/*/{FILE}")):
        if (record.parent / TRIALS).exists():
            found[record.parent.name] = load(record.parent).findings
    return found
