"""Users' names and labels, as they are compared and as messages show them."""

import re
import unicodedata
from collections.abc import Sequence

LONGEST_QUOTE = 60


def tidy(text: str) -> str:
    """Text without the differences that a reader does not see."""
    visible = re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFKC", text))
    return " ".join(visible.split())


def folded(text: str) -> str:
    """What two spellings of one name or label have in common."""
    return tidy(text).casefold()


def quoted(text: str) -> str:
    return repr(text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}…")


def listed(items: Sequence[str], most: int = 3, total: int | None = None) -> str:
    rest = (len(items) if total is None else total) - most
    return ", ".join(items[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)
