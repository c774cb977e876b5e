"""From trials to findings: the evidence, and what it says in words."""

from functools import cached_property

import pandas as pd

from hyperstrip.analysis import caveats, wording
from hyperstrip.analysis.design import Design
from hyperstrip.analysis.evidence import Evidence
from hyperstrip.analysis.selection import TRIAL, choose
from hyperstrip.errors import InputError


class Findings(Evidence):
    """What a study shows. Printing it gives the verdict in words."""

    @cached_property
    def headline(self) -> str:
        return wording.headline(self)

    @property
    def context(self) -> list[str]:
        """What belongs beside the headline: any alert on the data, and how it was split."""
        return [*self.design.alerts, *filter(None, [self.design.split])]

    @cached_property
    def sentences(self) -> list[str]:
        """The verdict on each activation."""
        return wording.sentences(self)

    @cached_property
    def answers(self) -> list[str]:
        """The narrowest width and the fewest epochs, in words."""
        return wording.answers(self)

    @cached_property
    def caveats(self) -> list[str]:
        return caveats.caveats(self)

    def __repr__(self) -> str:
        return "\n".join(
            [self.headline, *self.context, *self.sentences, *self.answers, *self.caveats]
        )


def analyse(trials: pd.DataFrame, curves: pd.DataFrame | None, design: Design) -> Findings:
    names = trials["activation"].unique()
    if design.baseline not in names:
        raise InputError(
            f"The baseline {design.baseline!r} has no scores. "
            f"Name one of {', '.join(map(repr, names))} as the baseline."
        )
    trials = trials.astype({"activation": str}).reset_index(drop=True)
    chosen = choose(trials, curves, design)
    if curves is not None:
        curves = curves.merge(chosen[[*TRIAL, "diverged", "score"]], on=TRIAL)
        # From the epoch in which a trial diverges, it has the score that it counts as.
        curves["score"] = curves[design.test].fillna(curves["score"].where(curves["diverged"]))
    return Findings(design, trials, chosen, curves)
