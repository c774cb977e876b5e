"""Users' names, labels and lists, as they are compared and as messages show them."""

import re
import unicodedata
from collections.abc import Iterable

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


def listed(
    items: Iterable[object], last: str = "and", *, most: int | None = None, total: int | None = None
) -> str:
    """As in "a, b and c", or past `most` items "a, b and 4 more" of a `total`."""
    texts = list(map(str, items))
    shown = texts[:most]
    if rest := (total or len(texts)) - len(shown):
        shown.append(f"{rest:,} more")
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: int, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def words_of(name: str) -> str:
    """A column's name as lower-case words: "patient id" for PatientID or patient_id."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"([a-z])([A-Z])", r"\1 \2", name))).lower()
