"""The paper's experiments as calls to `compare`."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hyperstrip.activations import CONES, resolve
from hyperstrip.errors import InputError
from hyperstrip.paper.protocols import PROTOCOLS
from hyperstrip.study.compare import compare
from hyperstrip.study.settings import Settings, as_list

if TYPE_CHECKING:
    from hyperstrip.study.result import Study

TABLE_SEEDS = 30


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

    from hyperstrip.data.sources import load_named
    from hyperstrip.paper import table_studies
    from hyperstrip.paper.sections import conclude, paper_sections
    from hyperstrip.study.output import Preset

    real_tables = table_studies.real_tables(tables)  # a bad file should not wait for the images
    study = compare(
        load_named(PROTOCOLS[protocol].data, data),
        **settings,
        activations=names,
        control=False,
        validation=len(checked.lr) > 1,  # the paper trains on every training image
        out=out,
        cluster=cluster,
        preset=Preset(protocol, command, paper_sections),
    )
    cones = [cone for cone in CONES if cone in names]
    for number, table in enumerate(real_tables if cones else (), 1):
        print(f"Claim 4, table {number} of {len(real_tables)}: {table.name!r}", flush=True)
        compare(
            table,
            activations=cones,
            widths=table_studies.WIDTHS,
            seeds=min(TABLE_SEEDS, 6 * checked.seeds),  # a quick look stays quick
            out=study.folder / table_studies.FOLDER / re.sub(r"\W+", "-", table.name),
            device=settings.get("device"),
            cluster=cluster,
            quiet=True,
        )
    conclude(study.folder)
    return study


def _command(name: str, options: dict[str, Any]) -> str:
    words = ["hyperstrip", "reproduce", name]
    for key, value in options.items():
        if value is not None:
            words += [f"--{key}", str(value)]
    return shlex.join(words)
