"""The command line: it parses, calls and prints."""

import io
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from hyperstrip import __version__
from hyperstrip.data.wording import printable
from hyperstrip.errors import InputError

INTERRUPTED = 130
DATA, TRIALS, VERDICT, RUNNING = "Reading the data", "What to train", "The verdict", "Running"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Out = Annotated[Path | None, option(RUNNING, "DIR", "The study's folder; else one in ./studies.")]
Device = Annotated[str | None, option(RUNNING, "NAME", "cpu, cuda or cuda:N; else a GPU if any.")]
Precision = Annotated[str | None, option(RUNNING, "NAME", "fp32 or bf16.")]
Cluster = Annotated[str | None, option(RUNNING, "ADDRESS", "Train on a Dask scheduler's workers.")]
Activations = Annotated[
    str | None, option(TRIALS, "LIST", "Names such as relu,cone, or your own as module:name.")
]
Widths = Annotated[str | None, option(TRIALS, "LIST", "Units in the tested layer, such as 4,8.")]
Rates = Annotated[str | None, option(TRIALS, "LIST", "Learning rates, such as 1e-3,1e-2.")]
Seeds = Annotated[int | None, option(TRIALS, "N", "How many seeds.")]
Epochs = Annotated[int | None, option(TRIALS, "N", "Passes over the training data.")]
BatchSize = Annotated[int | None, option(TRIALS, "N", "Rows in a step.")]


class Format(StrEnum):
    html = "html"
    markdown = "markdown"
    latex = "latex"


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Find out whether a cone activation helps on your data."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"hyperstrip {__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
def compare(
    data: Annotated[
        str | None,
        typer.Argument(help="A table, a folder of images, cifar10, imagenette or digits."),
    ] = None,
    target: Annotated[
        str | None, option(DATA, "COLUMN", "What to predict, by name or position; else the last.")
    ] = None,
    task: Annotated[str | None, option(DATA, "NAME", "classification or regression.")] = None,
    drop: Annotated[list[str] | None, option(DATA, "COLUMN", "Leave it out; repeatable.")] = None,
    group: Annotated[
        str | None, option(DATA, "COLUMN", "Rows that share it stay on one side of a split.")
    ] = None,
    test: Annotated[str | None, option(DATA, "PATH", "Your own test set.")] = None,
    encoding: Annotated[str | None, option(DATA, "NAME", "Such as utf-8 or cp1252.")] = None,
    header_row: Annotated[
        int | None, option(DATA, "N", "The row with the column names, from 1; 0 for none.")
    ] = None,
    decimal: Annotated[str | None, option(DATA, "MARK", "A point or a comma.")] = None,
    image_size: Annotated[int | None, option(DATA, "N", "Pixels along an image's side.")] = None,
    activations: Activations = None,
    widths: Widths = None,
    lr: Rates = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    dropout: Annotated[float, option(TRIALS, "SHARE", "After the tested activation.")] = 0.0,
    model: Annotated[
        str | None, option(TRIALS, "MODULE:NAME", "Your own factory(activation, width).")
    ] = None,
    baseline: Annotated[str, option(VERDICT, "NAME", "What to judge against; else relu.")] = "relu",
    control: Annotated[bool, option(VERDICT, "", "Add identity, for no activation at all.")] = True,
    metric: Annotated[
        str | None, option(VERDICT, "NAME", "accuracy, balanced_accuracy, auc, log_loss or r2.")
    ] = None,
    margin: Annotated[
        float | None, option(VERDICT, "X", "The largest difference that counts as none; else 0.01.")
    ] = None,
    out: Out = None,
    device: Device = None,
    precision: Precision = None,
    cluster: Cluster = None,
) -> None:
    """Train activations × widths × rates × seeds, and judge each against the baseline.

    What you leave out is chosen from the data. The same command resumes a stopped study.
    """
    options = dict(locals())  # they are named as the function's arguments

    from hyperstrip.study.compare import compare

    compare(**options)


@app.command()
def reproduce(
    protocol: Annotated[str, typer.Argument(help="cifar10, imagenette or appendix.")],
    data: Annotated[Path | None, option(DATA, "DIR", "Your copy; else it is downloaded.")] = None,
    tables: Annotated[
        Path | None, option(DATA, "DIR", "More tables for claim 4, each with its target last.")
    ] = None,
    activations: Activations = None,
    widths: Widths = None,
    lr: Rates = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    out: Out = None,
    device: Device = None,
    precision: Precision = None,
    cluster: Cluster = None,
) -> None:
    """Run one of the paper's protocols, and test its four claims.

    A full protocol takes hours to days on a CPU. The options narrow it.
    """
    options = locals().copy()

    from hyperstrip.paper.reproduce import reproduce

    reproduce(**options)


@app.command()
def figures(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put them.")] = Path("figures"),
) -> None:
    """Draw the paper's Figures 1 to 5, and the activations beside the usual ones."""
    from hyperstrip.paper.figures import draw_figures

    for path in draw_figures(out.expanduser()):
        typer.echo(path)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A study's folder.")],
    format: Annotated[
        Format, typer.Option(help="html rebuilds the folder's files; the others print the tables.")
    ] = Format.html,
) -> None:
    """Rebuild a study's report, or print its tables as Markdown or LaTeX."""
    if format is Format.html:
        from hyperstrip.paper.output import paper_sections
        from hyperstrip.study.output import rebuild

        rebuild(folder.expanduser(), paper_sections)
    else:
        from hyperstrip.report import tables
        from hyperstrip.study.result import load

        typer.echo(getattr(tables, format)(load(folder)))


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a log in a narrow encoding must not end a study
    try:
        status = app(arguments, prog_name="hyperstrip", standalone_mode=False)
    except (InputError, OSError) as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}. See --help.", error.exit_code)
    if status == INTERRUPTED:
        typer.echo("Stopped. The same command goes on from where this one was.", err=True)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(f"Error: {printable(message)}", err=True)
    sys.exit(status)
