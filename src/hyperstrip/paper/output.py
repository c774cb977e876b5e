"""A reproduction's report, and its claims in the terminal."""

from pathlib import Path

from hyperstrip.paper import claims, sections, slopes
from hyperstrip.paper.tables import stored_tables
from hyperstrip.report.page import Section
from hyperstrip.study.folder import locked
from hyperstrip.study.output import REPORT, new_console, publish, say
from hyperstrip.study.result import Study, load_with_store


def paper_sections(study: Study) -> list[Section]:
    assert study.preset is not None
    tables = stored_tables(study.folder)
    return sections.sections(study.preset, study.settings, study.findings, tables)


def conclude(folder: Path) -> None:
    """Write the report again, now that the studies on tables are in, and print the claims."""
    with locked(folder):
        (study, store), tables = load_with_store(folder), stored_tables(folder)
        assert study.preset is not None
        own = sections.sections(study.preset, study.settings, study.findings, tables)
        publish(study, store, lambda _: own)
    say(
        new_console(),
        f"\n{sections.scope(study.preset, study.settings)}",
        *sections.summaries(claims.all_claims(study.findings, tables)),
        slopes.slope_answer(study.findings),
        f"\nReport: {folder / REPORT}",
    )
