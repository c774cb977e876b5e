"""The paper's open question: do larger slopes speed training up, or blow gradients up?"""

import pandas as pd

from hyperstrip.analysis.findings import Findings
from hyperstrip.paper.claims import epochs_to_match_relu, narrowest_curves

FEWEST_ACTIVATIONS = 4
EXPLOSION = 10
"""A gradient this many times relu's largest counts as blown up."""


def slope_figures(findings: Findings) -> pd.DataFrame:
    """A row for each activation, at the narrowest width."""
    curves = narrowest_curves(findings).groupby("activation")
    figures = curves.agg(slope=("mean_slope", "mean"), norm=("gradient_norm", "max"))
    figures["epochs"] = epochs_to_match_relu(findings).mean()
    narrowest = findings.trials[findings.trials["width"] == findings.compared_widths[0]]
    figures["diverged"] = (narrowest["status"] != "ok").groupby(narrowest["activation"]).sum()
    return figures.reindex(findings.activations)


def slope_table(findings: Findings) -> pd.DataFrame:
    rows = [
        (row.Index, f"{row.slope:.2f}", f"{row.epochs:.1f}", f"{row.norm:.1f}", row.diverged)
        for row in slope_figures(findings).itertuples()
    ]
    columns = ["activation", "mean slope", "epochs to match relu", "largest gradient", "diverged"]
    return pd.DataFrame(rows, columns=columns)


def slope_answer(findings: Findings) -> str:
    figures = slope_figures(findings)
    return f"{_speed(figures)} {_gradients(figures)}"


def _speed(figures: pd.DataFrame) -> str:
    known = figures[["slope", "epochs"]].dropna()
    if len(known) < FEWEST_ACTIVATIONS or known.nunique().min() < 2:
        return "This run has too few activations or epochs to relate slope to speed."
    rho = known.corr("spearman").iloc[0, 1]
    trend = "fewer epochs" if rho <= -0.5 else "more epochs" if rho >= 0.5 else "no clear change"
    return (
        f"Over {len(known)} activations, a larger mean slope went with {trend} (rank correlation "
        f"with the epochs needed: {rho:.2f}). That is an association, and shows no cause."
    ).replace("-", "−")


def _gradients(figures: pd.DataFrame) -> str:
    ratios = (figures["norm"] / figures.loc["relu", "norm"]).drop("relu").dropna()
    blown = figures.index[(figures["diverged"] > 0) | ratios.reindex(figures.index).gt(EXPLOSION)]
    text = f"Gradients blew up with {', '.join(blown)}." if len(blown) else "No gradient blew up."
    if ratios.empty:
        return text
    return (
        f"{text} The largest norm of any step, with {ratios.idxmax()}, was {ratios.max():.1f} "
        f"times relu's; {EXPLOSION} times, or a diverged trial, counts as blowing up."
    )
