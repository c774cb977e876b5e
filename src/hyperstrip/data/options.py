"""What the user may say about their data."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, get_args

from hyperstrip.data.dataset import Task
from hyperstrip.errors import InputError

SMALLEST_IMAGE = 8  # the built-in network pools twice


@dataclass(frozen=True, eq=False)
class Options:
    target: str | int | None = None
    task: str | None = None
    drop: tuple[str | int, ...] | None = None
    keep: tuple[str | int, ...] | None = None
    group: Any = None
    time: Any = None
    test: Any = None
    encoding: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    labels: str | None = None
    image_size: int | None = None
    backbone: Any = None

    def __post_init__(self) -> None:
        if self.task not in (None, *get_args(Task)):
            raise InputError(f"Unknown task {self.task!r}. Give classification or regression.")
        if self.labels not in (None, "exact", "loose"):
            raise InputError(f"Cannot read labels as {self.labels!r}. Give exact or loose.")
        if self.image_size is not None and self.image_size < SMALLEST_IMAGE:
            raise InputError(
                f"An image size of {self.image_size} is too small. Give {SMALLEST_IMAGE} or more."
            )

    def refuse(self, source: str, *, allowed: tuple[str, ...] = ()) -> None:
        """An option that has no effect would let the user believe that it had one."""
        for option in fields(self):
            if option.name not in allowed and is_given(getattr(self, option.name)):
                flag = option.name.replace("_", "-")
                raise InputError(f"--{flag} does not apply to {source}. Leave it out.")


def is_given(option: Any) -> bool:
    """None leaves an option to be detected, and False turns its detection off."""
    return option is not None and option is not False


def as_columns(given: Any) -> tuple[str | int, ...] | None:
    """One column or several, as plain names and positions; None for none."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    columns = [column for column in (given if several else [given]) if column is not None]
    return tuple(column if isinstance(column, int) else str(column) for column in columns) or None
