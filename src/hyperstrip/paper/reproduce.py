"""The paper's experiments as calls to `compare`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hyperstrip.activations import CONES, resolve
from hyperstrip.errors import InputError
from hyperstrip.paper.protocols import PROTOCOLS, TABLE_WIDTHS, TABLES
from hyperstrip.study.compare import compare
from hyperstrip.study.settings import Settings, as_list, named_sets

if TYPE_CHECKING:
    from hyperstrip.data.dataset import Data
    from hyperstrip.study.result import Study

TABLE_SEEDS = 30
_BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")


def reproduce(
    protocol: str,
    *,
    data: Path | None = None,
    tables: Path | None = None,
    out: Path | None = None,
    cluster: str | None = None,
    **options: Any,
) -> "Study":
    """Run a protocol, then the studies on tables, and report on the claims.

    `options` are those of `compare`, and narrow or change the protocol.
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"Unknown protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    settings = PROTOCOLS[protocol].settings | options
    names = [resolve(spec).name for spec in as_list(settings.pop("activations"), "activations")]
    checked = Settings.checked(**settings)
    command = _command(protocol, {"data": data, "tables": tables} | options)

    from hyperstrip.data.sources import load_named, load_sets
    from hyperstrip.paper.sections import conclude, paper_sections
    from hyperstrip.study.output import Preset

    files = load_sets(named_sets(_table_files(tables))) if tables else {}  # before any download
    images = load_named(PROTOCOLS[protocol].data, data)
    real_tables = load_sets(_tables_at_hand(images)) | files
    study = compare(
        images,
        **settings,
        activations=names,
        control=False,
        validation=len(checked.lr) > 1,  # the paper trains on every training image
        out=out,
        cluster=cluster,
        preset=Preset(protocol, command, paper_sections),
    )
    cones = [cone for cone in CONES if cone in names]
    if cones:
        print(f"Claim 4: a suite of {len(real_tables)} tables", flush=True)
        compare(
            real_tables,
            activations=cones,
            widths=TABLE_WIDTHS,
            seeds=min(TABLE_SEEDS, 5 * checked.seeds),  # a quick look stays quick
            out=study.folder / TABLES,
            device=settings.get("device"),
            cluster=cluster,
            quiet=True,
        )
    conclude(study.folder)
    return study


def _table_files(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.rglob("[!.~]*") if file.suffix.lower() in _SUFFIXES)
    if not files:
        raise InputError(
            f"{folder} holds no tables. Name a folder of {', '.join(_SUFFIXES)} files."
        )
    return files


def _tables_at_hand(images: "Data") -> dict[str, Any]:
    """The five that scikit-learn ships, and the images as a sixth, so that a test is possible."""
    from sklearn import datasets

    every = 1 + len(images.y) // 3000
    side = images.x.shape[1] // 4
    pixels = images.x[::every, : 4 * side, : 4 * side].reshape(
        -1, 4, side, 4, side, images.x.shape[3]
    )
    small = pixels.mean(axis=(2, 4)).reshape(len(pixels), -1), images.y[::every]
    bundled = {f"sklearn-{n}": getattr(datasets, f"load_{n}")(return_X_y=True) for n in _BUNDLED}
    return bundled | {f"{images.name}-4x4": small}


def _command(name: str, options: dict[str, Any]) -> str:
    words = ["hyperstrip", "reproduce", name]
    for key, value in options.items():
        if value is not None:
            words += [f"--{key.replace('_', '-')}", str(value)]
    return shlex.join(words)
