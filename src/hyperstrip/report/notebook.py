"""Findings as users get them: they show as HTML in a notebook, and give their charts as figures."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

from hyperstrip.analysis.findings import Findings, SuiteFindings
from hyperstrip.errors import InputError
from hyperstrip.text import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Shown:
    def figure(self: Any, chart: str = "differences") -> "Figure":
        """A chart of the report as a Matplotlib figure.

        One of differences, widths and seeds; for a study also curves, loss, dead, past_apex, shape.
        """
        from hyperstrip.report import drawing, plots

        makers = plots.named(getattr(self, "overall", self))
        if chart not in makers:
            raise InputError(f"There is no chart {chart!r}. Choose {listed(makers, 'or')}.")
        return drawing.draw(makers[chart]())

    def _repr_html_(self: Any) -> str:
        from hyperstrip.report.page import fragment

        return fragment(self)


class ShownFindings(_Shown, Findings):
    """What a study shows. Printing it gives the verdict in words."""


class ShownSuiteFindings(_Shown, SuiteFindings):
    """Findings on each data set, in `by_dataset`, and over all of them."""


def shown(findings: Findings | SuiteFindings) -> Any:
    kind: Any = ShownFindings if isinstance(findings, Findings) else ShownSuiteFindings
    return kind(*(getattr(findings, field.name) for field in fields(findings)))
