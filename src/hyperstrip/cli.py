"""The command line: it parses, calls and prints."""

import inspect
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn, get_args

import typer

from hyperstrip.errors import InputError
from hyperstrip.study.settings import DATA, FIELDS, REPEATED, RUNNING, TRIALS, VERDICT, Settings
from hyperstrip.text import printable
from hyperstrip.version import __version__

INTERRUPTED = 130
_KEYWORD = inspect.Parameter.KEYWORD_ONLY

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Out = Annotated[Path | None, _option(RUNNING, "DIR", "The study's folder; else one in ./studies.")]
Cluster = Annotated[str | None, _option(RUNNING, "ADDRESS", "Train on a Dask scheduler's workers.")]
Command = Callable[..., None]


def _with_flags(names: Iterable[str]) -> Callable[[Command], Command]:
    """Give a command's `**settings` a flag for each of these. `Settings` checks their values."""

    def decorate(command: Any) -> Command:
        *given, _ = inspect.signature(command).parameters.values()
        first = [p for p in given if p is given[0] or p.default is p.empty]
        own = given[len(first) :]
        flags = [
            inspect.Parameter(flag, _KEYWORD, default=None, annotation=annotation)
            for name in names
            for flag, annotation in _flags(name)
        ]
        last = [parameter.replace(kind=_KEYWORD) for parameter in own]
        command.__signature__ = inspect.Signature([*first, *flags, *last])
        return command

    return decorate


def _flags(name: str) -> Iterator[tuple[str, Any]]:
    declared, flag = FIELDS[name].type, FIELDS[name].metadata["flag"]
    kind: Any = list[str] if name in REPEATED else int if declared is int else str
    if declared == bool | None:
        kind = bool
    if flag:
        yield name, Annotated[kind | None, _option(*flag)]
    if kind is str and bool in get_args(declared):  # it takes a value, or False
        off = typer.Option(f"--no-{name}", help=f"Detect no {name}.", rich_help_panel=flag[0])
        yield f"no_{name}", Annotated[bool | None, off]


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in flags.items() if value is not None}
    for name in [name for name in FIELDS if settings.pop(f"no_{name}", None)]:
        if settings.setdefault(name, False):
            raise InputError(f"Give --{name} or --no-{name}, not both.")
    return settings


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
@_with_flags(FIELDS)
def compare(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            help="A table, a folder of images, cifar10, imagenette or digits; or several."
        ),
    ] = None,
    control: Annotated[
        bool, _option(VERDICT, "", "Add identity, for no activation at all.")
    ] = True,
    out: Out = None,
    cluster: Cluster = None,
    **settings: Any,
) -> None:
    """Train activations × widths × rates × seeds, and judge each against the baseline.

    What you leave out is chosen from the data. The same command resumes a stopped study.
    """
    from hyperstrip.study.compare import compare

    compare(data, control=control, out=out, cluster=cluster, **_given(settings))


@app.command()
@_with_flags(["encoding", "header_row", "decimal", "model", "backbone"])
def predict(
    study: Annotated[Path, typer.Argument(help="A study's folder, or a saved model.")],
    rows: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table, an image or a folder of images.")
    ],
    out: Annotated[
        Path | None,
        _option(RUNNING, "FILE", "A .csv, .tsv or .parquet file; else DATA-predictions.csv here."),
    ] = None,
    activation: Annotated[
        str | None, _option(TRIALS, "NAME", "Another than the recommended one, or your own.")
    ] = None,
    width: Annotated[int | None, _option(TRIALS, "N", "Another than the recommended one.")] = None,
    data: Annotated[
        Path | None, _option(TRIALS, "PATH", "The study's data, if that network needs training.")
    ] = None,
    **settings: Any,
) -> None:
    """Write DATA's rows in their order, with a prediction and the probabilities for each."""
    from hyperstrip.data.options import Options
    from hyperstrip.prediction.export import check_destination, predict_to_file
    from hyperstrip.prediction.model import load_model
    from hyperstrip.prediction.saving import RECOMMENDED

    own = {name: settings.pop(name) for name in ("model", "backbone")}
    options = Options(**Settings.checked(**settings).shared_with(Options))
    out = (out or Path(f"{rows.resolve().name.partition('.')[0]}-predictions.csv")).expanduser()
    check_destination(out, rows.expanduser())
    is_saved = (study.expanduser() / RECOMMENDED).exists() and activation is None
    if width is None and (study.expanduser().is_file() or is_saved):
        model = load_model(study, activation=activation, **own)
    else:
        from hyperstrip.study.result import load

        model = load(study).model(activation, width, data=data, **own)
    for line in predict_to_file(model, rows, out, options):
        typer.echo(printable(line))


@app.command()
@_with_flags(
    ["activations", "widths", "baseline_widths", "lr", "seeds", "epochs", "device", "precision"]
)
def reproduce(
    protocol: Annotated[str, typer.Argument(help="cifar10, imagenette or appendix.")],
    data: Annotated[Path | None, _option(DATA, "DIR", "Your copy; else it is downloaded.")] = None,
    tables: Annotated[
        Path | None, _option(DATA, "DIR", "More tables for claim 4, each with its target last.")
    ] = None,
    out: Out = None,
    cluster: Cluster = None,
    **settings: Any,
) -> None:
    """Run one of the paper's protocols, and test its four claims.

    A full protocol takes hours to days on a CPU. The options narrow it.
    """
    from hyperstrip.paper.reproduce import reproduce

    reproduce(protocol, data=data, tables=tables, out=out, cluster=cluster, **_given(settings))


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
        from hyperstrip.paper.sections import paper_sections
        from hyperstrip.study.output import rebuild

        rebuild(folder.expanduser(), paper_sections)
    else:
        from hyperstrip.report import tabular
        from hyperstrip.study.result import load

        typer.echo(getattr(tabular, format)(load(folder).findings))


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a log in a narrow encoding must not end a study
    try:
        status = app(arguments, prog_name="hyperstrip", standalone_mode=False)
    except InputError as error:
        _fail(error.with_flags, 1)
    except OSError as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}. See --help.", error.exit_code)
    if status == INTERRUPTED:
        typer.echo("Stopped. The same command goes on from where this one was.", err=True)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(f"Error: {printable(message)}", err=True)
    sys.exit(status)
