"""What a reproduction adds to a study's report, and its claims in the terminal."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from hyperstrip.analysis.findings import Findings, SuiteFindings, analyse_suite
from hyperstrip.analysis.statistics import FEWEST_SEEDS
from hyperstrip.paper import claims, slopes
from hyperstrip.paper.protocols import PROTOCOLS, TABLES
from hyperstrip.report import plots
from hyperstrip.report.page import Block, Section
from hyperstrip.report.tabular import score_caption, score_table
from hyperstrip.study.output import REPORT, new_console, publish, say
from hyperstrip.study.result import Study, load, load_with_store
from hyperstrip.study.storage.folder import locked
from hyperstrip.study.storage.record import FILE


def stored_tables(folder: Path) -> SuiteFindings | None:
    """The fourth claim's finished studies. Format 1 has them with no record of a suite."""
    records = sorted(folder.glob(f"{TABLES}/*/{FILE}"))
    if (folder / TABLES / REPORT).exists():
        return load(folder / TABLES).findings
    finished = [record.parent for record in records if record.with_name(REPORT).exists()]
    return analyse_suite({own.name: load(own).findings for own in finished}) if finished else None


def scope(preset: str, settings: Mapping[str, Any]) -> str:
    departures = PROTOCOLS[preset].departures(settings)
    text = f"This is the full {preset} protocol."
    if departures:
        text = f"This is not the full protocol ({'; '.join(departures)})."
    if settings["seeds"] < FEWEST_SEEDS:
        text += f" A test of significance needs {FEWEST_SEEDS} seeds: add --seeds 10 for a verdict."
    return text


def summaries(tested: list[claims.Claim]) -> list[str]:
    return [f"Claim {n}. {claim.statement}: {claim.summary}." for n, claim in enumerate(tested, 1)]


def check_table(claim: claims.Claim) -> pd.DataFrame:
    columns = ["cone", "outcome", "question", "evidence"]
    return pd.DataFrame(map(asdict, claim.checks), columns=columns)


def sections(
    preset: str, settings: Mapping[str, Any], findings: Findings, tables: SuiteFindings | None
) -> list[Section]:
    tested = claims.all_claims(findings, tables)
    blocks: list[list[Block]] = [
        [claim.method, *([check_table(claim)] if claim.checks else [])] for claim in tested
    ]
    blocks[2] += ["Do larger slopes speed training up, or blow gradients up?"]
    blocks[2] += [slopes.slope_answer(findings), slopes.slope_table(findings)]
    blocks[3] += [plots.by_width(tables.overall)] if tables else []
    source = "The claims are those of Noel and Oswal, arXiv 2405.04459. No number here is theirs."
    return [
        Section("The paper's claims", [scope(preset, settings), *summaries(tested), source]),
        *(Section(f"Claim {n}", own) for n, own in enumerate(blocks, 1)),
        _accuracy_tables(preset, findings),
        _training_curves(preset, findings),
    ]


def _accuracy_tables(preset: str, findings: Findings) -> Section:
    first, table = PROTOCOLS[preset].first_table, score_table(findings)
    blocks: list[Block] = [f"{score_caption(findings)}, with a table for each width."]
    for width in findings.widths:
        own = findings.scores[findings.scores["width"] == width].sort_values(
            "mean", ascending=False
        )
        ranked = table.set_index("activation").loc[own["activation"], [f"width {width}"]]
        blocks.append(ranked.reset_index())
    return Section(f"After Tables {first} to {first + 2}" if first else "Test accuracy", blocks)


def _training_curves(preset: str, findings: Findings) -> Section:
    narrowest = findings.compared_widths[:1]
    loss = plots.curves(findings, "train_loss", "Training loss", widths=narrowest, note="")
    title = "After Figure 6" if preset == "cifar10" else "Training at the narrowest width"
    return Section(title, [plots.score_curves(findings, narrowest), loss])


def paper_sections(study: Study) -> list[Section]:
    assert study.preset is not None
    tables = stored_tables(study.folder)
    return sections(study.preset, study.settings, study.findings, tables)


def conclude(folder: Path) -> None:
    """Write the report again, now that the studies on tables are in, and print the claims."""
    with locked(folder):
        (study, store), tables = load_with_store(folder), stored_tables(folder)
        assert study.preset is not None
        own = sections(study.preset, study.settings, study.findings, tables)
        publish(study, store, lambda _: own)
    say(
        new_console(),
        f"\n{scope(study.preset, study.settings)}",
        *summaries(claims.all_claims(study.findings, tables)),
        slopes.slope_answer(study.findings),
        f"\nReport: {folder / REPORT}",
    )
