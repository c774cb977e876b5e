"""Rebuilds the tables and the figure of docs/results.md from the trials in docs/results/.

    python benchmarks/results_page.py [FOLDER]

FOLDER is the output of `hyperstrip reproduce cifar10`, or its folder of tables alone. Its trials
first replace the stored ones.
"""

import json
import re
import sys
from dataclasses import asdict
from functools import cache
from pathlib import Path

import pandas as pd

import hyperstrip as hs
from hyperstrip.analysis.design import Design
from hyperstrip.analysis.findings import analyse, analyse_suite
from hyperstrip.paper import claims, sections, slopes
from hyperstrip.paper.protocols import PROTOCOLS, TABLES
from hyperstrip.report import tabular
from hyperstrip.report.notebook import shown

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
STORED = PAGE.with_suffix("")
_GZIP = {"method": "gzip", "mtime": 0}


def export(folder):
    """Of the studies on tables, only the trials at each seed's chosen rate are kept."""
    result, path = hs.load(folder), STORED / "designs.json"
    designs = {"cifar10": json.loads(path.read_text())["cifar10"]}
    if isinstance(result, hs.Study):
        result.trials.to_csv(STORED / "cifar10-trials.csv", index=False)
        result.curves.to_csv(STORED / "cifar10-curves.csv", index=False, float_format="%.5g")
        designs, result = {"cifar10": asdict(result.design)}, hs.load(folder / TABLES)
    on_tables = result.findings.by_dataset
    kept = ["activation", "width", "lr", "seed", "status", "parameters", "score"]
    chosen = pd.concat(
        {name: found.chosen[kept] for name, found in on_tables.items()}, names=["table"]
    )
    chosen.droplevel(1).to_csv(STORED / "table-trials.csv.gz", compression=_GZIP)
    designs |= {name: asdict(found.design) for name, found in on_tables.items()}
    path.write_text(json.dumps(designs, indent=1) + "\n")


@cache
def stored():
    designs = json.loads((STORED / "designs.json").read_text())
    trials, curves = (pd.read_csv(STORED / f"cifar10-{part}.csv") for part in ("trials", "curves"))
    on_tables = {}
    for name, own in pd.read_csv(STORED / "table-trials.csv.gz").groupby("table"):
        design = Design(**designs[name])
        own = own.rename(columns={"score": design.test}).assign(**{design.val: 0.0})
        on_tables[name] = analyse(own, None, design)
    return analyse(trials, curves, Design(**designs["cifar10"])), analyse_suite(on_tables)


def at_full_length():
    """A row for each network of the studies that are stored whole."""
    scores = pd.concat(
        tabular.written_scores(hs.load(STORED / name).findings).assign(protocol=name)
        for name in PROTOCOLS
        if (STORED / name).exists()
    )
    columns = ["protocol", "activation", "width", "seeds", "accuracy"]
    return scores.rename(columns={"cell": "accuracy"})[columns]


def blocks(findings, on_tables):
    """The Markdown for each marked place in the page."""
    tested = claims.all_claims(findings, on_tables)
    by_epoch = findings.curves.groupby(["activation", "epoch"])["score"].mean().unstack()
    along = by_epoch.loc[findings.activations, sorted({1, 3, by_epoch.columns[-1]})]
    along = along.map(findings.design.scale.number).add_prefix("epoch ").reset_index()
    last = findings.curves[findings.curves["epoch"] == by_epoch.columns[-1]]
    learned = last.loc[last["activation"] == "parameterized_cone", ["alpha", "beta", "gamma"]]
    shape = ", ".join(
        f"{letter} = {learned[name].mean():.2f} ± {learned[name].std():.2f}"
        for letter, name in zip("αβγ", learned, strict=True)
    )
    scores = tabular.score_table(findings), tabular.score_caption(findings)
    return {
        "claims": "".join(f"- {line}\n" for line in sections.summaries(tested)),
        "accuracy": "\n".join(
            tabular.as_markdown(*table)
            for table in (
                scores,
                (tabular.verdict_table(findings), "Difference from relu, in points"),
                (along, "Mean test accuracy (%) along the way"),
            )
        ),
        **{
            f"claim {n}": tabular.as_markdown(sections.check_table(claim), claim.method)
            for n, claim in enumerate(tested, 1)
        },
        "full length": tabular.as_markdown(at_full_length(), scores[1]),
        "slopes": tabular.as_markdown(slopes.slope_table(findings), slopes.slope_answer(findings)),
        "widths": tabular.as_markdown(
            tabular.score_table(on_tables.overall),
            "Mean test accuracy or R² (%) over the tables, ± standard deviation between them",
        ),
        "shape": f"At the end {shape} (mean ± standard deviation over seeds).\n",
    }


def rebuilt():
    made = blocks(*stored())
    marked = re.compile(r"(<!-- built: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
    return marked.sub(lambda found: found[1] + made[found[2]] + found[3], PAGE.read_text("utf-8"))


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        export(Path(folder))
    PAGE.write_text(rebuilt(), "utf-8")
    shown(stored()[0]).figure("curves").savefig(PAGE.parent / "images" / "figure-6.png")
