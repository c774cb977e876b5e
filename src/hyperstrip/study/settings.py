"""A study's settings, each declared once. They need no data and load no framework.

The record, the folder's digest, the repeat command, the recipe and the flags all derive from here.
"""

import math
import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, asdict, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Self

from hyperstrip.activations import BUILT_IN
from hyperstrip.analysis.design import SCALES, Design
from hyperstrip.errors import InputError

DATA, TRIALS, VERDICT, RUNNING = "Reading the data", "What to train", "The verdict", "Running"
CONTROL = "identity"
IN_MEMORY = "(in memory)"
"""Stands in the settings for data that has no name or path."""
MAX_WIDTH, MAX_DEPTH = 65_536, 100

Check = Callable[[Any], Any]
"""Turns what the user gave into a plain value, or raises `InputError`."""


def as_list(values: Any, what: str) -> list[Any]:
    """One value, many values, or text with commas between them."""
    if isinstance(values, str):
        values = [part.strip() for part in values.split(",") if part.strip()]
    elif callable(values) or not isinstance(values, Iterable):
        values = [values]
    if not (values := list(values)):
        raise InputError(f"The list of {what} is empty. Give one or more, or leave the option out.")
    return values


def _number(kind: type, fits: Callable[[Any], bool], what: str, rule: str) -> Check:
    def check(value: Any) -> Any:
        try:
            number = kind(value) if isinstance(value, str) else value
        except ValueError:
            number = None
        is_number = isinstance(number, Integral if kind is int else Real)
        if not is_number or isinstance(number, bool) or not fits(number):
            raise InputError(f"Cannot use {value!r} as {what}. Give {rule}.")
        return kind(number)

    return check


def _count(what: str) -> Check:
    return _number(int, lambda n: n >= 1, what, "a whole number of 1 or more")


def _positive(what: str, example: str) -> Check:
    return _number(float, lambda x: 0 < x < math.inf, what, f"a number above 0, such as {example}")


def _several(what: str, check: Check) -> Check:
    return lambda values: sorted({check(value) for value in as_list(values, what)})


def _choice(what: str, choices: Iterable[str]) -> Check:
    def check(value: Any) -> str:
        name = str(value).strip().lower().replace("-", "_")
        if name not in choices:
            raise InputError(f"Unknown {what} {value!r}. Choose from {', '.join(choices)}.")
        return name

    return check


def _plain(value: Any) -> Any:
    """What study.json can hold of an argument that the reader checks."""
    if isinstance(value, Mapping):
        return {str(name): _plain(source) for name, source in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple) and all(isinstance(item, str | int) for item in value):
        return list(value)
    return value if isinstance(value, str | int) else IN_MEMORY


_width = _number(
    int,
    lambda n: 1 <= n <= MAX_WIDTH,
    "a width",
    f"whole numbers from 1 to {MAX_WIDTH:,}, such as 4,8,16",
)
_share = _number(float, lambda p: 0 <= p < 1, "dropout", "a share from 0 to below 1")


def _setting(
    default: Any,
    check: Check = _plain,
    flag: tuple[str, str, str] | None = None,
    *,
    defines_study: bool = False,
) -> Any:
    """`flag` is its panel, placeholder and help on the command line.

    Trials that differ in a setting that `defines_study` never share a folder.
    """
    about = {"check": check, "flag": flag, "defines_study": defines_study}
    return field(default_factory=lambda: default, metadata=about)


@dataclass(frozen=True)
class Settings:
    """The arguments of `compare` as plain values. A default of 0 or empty is chosen from the data.

    A record that lacks a setting gets its default, so a new setting's default is the old behaviour.
    """

    data: str | dict[str, str] = _setting("digits")
    """A name or a path, or one for each set of a suite."""
    target: str | int | None = _setting(
        None, flag=(DATA, "COLUMN", "What to predict, by name or position; else the last.")
    )
    task: str | None = _setting(None, flag=(DATA, "NAME", "classification or regression."))
    drop: list[str | int] | None = _setting(
        None, flag=(DATA, "COLUMN", "Leave it out; repeatable.")
    )
    keep: list[str | int] | None = _setting(
        None, flag=(DATA, "COLUMN", "Use it, though it looks like an ID or the target; repeatable.")
    )
    group: str | int | bool | None = _setting(
        None, flag=(DATA, "COLUMN", "Rows that share it stay together; else an ID that rows share.")
    )
    time: str | int | bool | None = _setting(
        None, flag=(DATA, "COLUMN", "Test on the latest rows; else on a date that matters.")
    )
    test: str | None = _setting(None, flag=(DATA, "PATH", "Your own test set."))
    encoding: str | None = _setting(None, flag=(DATA, "NAME", "Such as utf-8 or cp1252."))
    header_row: int | None = _setting(
        None,
        _number(int, lambda n: n >= 0, "the header's row", "its number from 1, or 0 for none"),
        (DATA, "N", "The row with the column names, from 1; 0 for none."),
    )
    decimal: str | None = _setting(None, flag=(DATA, "MARK", "A point or a comma."))
    labels: str | None = _setting(
        None, flag=(DATA, "NAME", "exact takes labels as written; loose ignores case and NA.")
    )
    image_size: int | None = _setting(
        None, _count("the image size"), (DATA, "N", "Pixels along an image's side.")
    )
    backbone: str | None = _setting(
        None, flag=(DATA, "NAME", "A timm model, such as resnet18, whose frozen features to study.")
    )
    model: str | None = _setting(
        None, flag=(TRIALS, "MODULE:NAME", "Your own factory(activation, width).")
    )
    baseline: str | list[str] = _setting(
        "relu", flag=(VERDICT, "LIST", "What to judge against; else relu.")
    )
    activations: list[str] = _setting(
        [], flag=(TRIALS, "LIST", "Names such as relu,cone, or your own as module:name.")
    )
    widths: list[int] = _setting(
        [], _several("widths", _width), (TRIALS, "LIST", "Units in the tested layer, such as 4,8.")
    )
    baseline_widths: list[int] | None = _setting(
        None, _several("widths", _width), (TRIALS, "LIST", "More widths, for the baseline alone.")
    )
    lr: list[float] = _setting(
        [],
        _several("learning rates", _positive("a learning rate", "1e-3")),
        (TRIALS, "LIST", "Learning rates, such as 1e-3,1e-2."),
    )
    seeds: int = _setting(0, _count("the number of seeds"), (TRIALS, "N", "How many seeds."))
    epochs: int = _setting(
        0,
        _count("the number of epochs"),
        (TRIALS, "N", "Passes over the training data."),
        defines_study=True,
    )
    batch_size: int = _setting(
        0, _count("the batch size"), (TRIALS, "N", "Rows in a step."), defines_study=True
    )
    depth: int = _setting(
        1,
        _number(int, lambda n: 1 <= n <= MAX_DEPTH, "the depth", f"1 to {MAX_DEPTH} hidden layers"),
        (TRIALS, "N", "Hidden layers, each with the tested activation; else 1."),
        defines_study=True,
    )
    weight_decay: float | None = _setting(
        None,
        _number(float, lambda x: 0 <= x < math.inf, "weight decay", "0 or more, such as 0.01"),
        (TRIALS, "X", "Decoupled, as in AdamW."),
        defines_study=True,
    )
    schedule: str = _setting(
        "",
        _choice("schedule", ("constant", "linear", "cosine")),
        (TRIALS, "NAME", "How the rate changes: constant, linear or cosine."),
        defines_study=True,
    )
    early_stopping: bool | None = _setting(
        None,
        bool,
        (TRIALS, "", "Keep each trial's best epoch on validation rows."),
        defines_study=True,
    )
    init: str = _setting(
        "",
        _choice("start", ("suited", "glorot")),
        (TRIALS, "NAME", "Starting weights: suited to each activation, or glorot for all."),
        defines_study=True,
    )
    dropout: float = _setting(
        0.0, _share, (TRIALS, "SHARE", "After the tested activation."), defines_study=True
    )
    validation: bool = _setting(True, bool, defines_study=True)
    metric: str = _setting(
        "",
        _choice("metric", SCALES),
        (VERDICT, "NAME", "accuracy, balanced_accuracy, auc, log_loss or r2."),
        defines_study=True,
    )
    margin: float = _setting(
        0.0,
        _positive("the margin", "0.01"),
        (VERDICT, "X", "The largest difference that counts as none; else 0.01."),
    )
    device: str = _setting("", str, (RUNNING, "NAME", "cpu, cuda or cuda:N; else a GPU if any."))
    precision: str = _setting(
        "",
        _choice("precision", ("fp32", "bf16")),
        (RUNNING, "NAME", "fp32 or bf16."),
        defines_study=True,
    )

    @classmethod
    def checked(cls, **given: Any) -> Self:
        """From a user's arguments, of which None means not given."""
        checks = {name: FIELDS[name].metadata["check"] for name in given}
        return cls(**{name: checks[name](v) for name, v in given.items() if v is not None})

    @property
    def baselines(self) -> list[str]:
        return Design(baseline=self.baseline).baselines

    @property
    def cells(self) -> list[tuple[str, int]]:
        """Each activation with each of its widths."""
        baselines = self.baselines
        with_extra = sorted({*self.widths, *(self.baseline_widths or ())})
        return [
            (name, width)
            for name in self.activations
            for width in (with_extra if name in baselines else self.widths)
        ]

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in (None, "")}

    def changed(self) -> dict[str, Any]:
        """The settings that are not at their defaults."""
        defaults = vars(Settings())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    def shared_with(self, other: Any) -> dict[str, Any]:
        """The settings that the dataclass `other` has a field for."""
        return {f.name: getattr(self, f.name) for f in fields(other) if f.name in FIELDS}

    @property
    def command(self) -> str:
        """What repeats the study: a shell command, or a Python call if it needs Python objects."""
        options = {"data": self.data} | self.changed()
        options.pop("device", None)
        if self.metric and self.margin == SCALES[self.metric].margin:
            del options["margin"]
        if CONTROL not in self.activations:
            options["control"] = False
        has_flags = all(FIELDS[name].metadata["flag"] for name in self.changed().keys() - {"data"})
        is_named = all(map(_is_importable, [*self.activations, self.model or ":"]))
        sets = self.data if isinstance(self.data, dict) else {}
        in_files = IN_MEMORY not in (*options.values(), *sets.values())
        if has_flags and is_named and in_files and sets == named_sets(sets.values()):
            return _shell(options)
        arguments = (f"{name}={_literal(name, value)}" for name, value in options.items())
        return f"hs.compare({', '.join(arguments)})"


FIELDS: dict[str, Field[Any]] = {setting.name: setting for setting in fields(Settings)}
REPEATED = ("drop", "keep")
"""Their flags come once for each column, since a name may hold a comma."""
DEFINING = [name for name, setting in FIELDS.items() if setting.metadata["defines_study"]]


def named_sets(paths: Iterable[Any]) -> dict[str, Any]:
    """Each path under its file's name, or in full where two have one name."""
    distinct = list(dict.fromkeys(paths))
    stems = [os.path.basename(os.path.normpath(path)).partition(".")[0] for path in distinct]
    pairs = zip(stems, distinct, strict=True)
    return {stem if stem and stems.count(stem) == 1 else str(path): path for stem, path in pairs}


def _is_importable(name: str) -> bool:
    return name in BUILT_IN or ":" in name


def _shell(options: dict[str, Any]) -> str:
    data = options.pop("data")
    sources = data.values() if isinstance(data, dict) else [data]
    words = ["hyperstrip", "compare", *(f"./{s}" if s.startswith("-") else s for s in sources)]
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
            continue
        for one in value if name in REPEATED else [value]:
            words += [f"--{flag}", ",".join(map(str, one)) if isinstance(one, list) else str(one)]
    return shlex.join(words)


def _literal(name: str, value: Any) -> str:
    """Python objects appear as variables, for the reader to fill in."""
    if name == "activations" and not all(map(_is_importable, value)):
        pairs = (f"{n!r}: {repr(n) if _is_importable(n) else '...'}" for n in value)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, dict) and IN_MEMORY in value.values():
        return name
    if name == "model" and ":" not in value:
        return value
    return name if value == IN_MEMORY else repr(value)
