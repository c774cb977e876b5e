"""The one error that is the user's to fix."""

import re

_FLAG = re.compile(
    r"""(?<!\w)'[^']*'(?!\w)|"[^"]*"|(?<![^\s(])--(no-)?([a-z]+(?:-[a-z]+)*)( (?=['\d]))?"""
)


class InputError(ValueError):
    """Bad input. The message is one line that says what was found and what to do.

    It is written with options as flags, and shows them as Python's keywords. The command line
    prints `with_flags`, and no traceback.
    """

    def __init__(self, message: str) -> None:
        super().__init__(_FLAG.sub(_as_keyword, message))
        self.with_flags = message


def _as_keyword(found: re.Match[str]) -> str:
    if found[2] is None:  # the user's own text, in quotes
        return found[0]
    return found[2].replace("-", "_") + ("=False" if found[1] else "=")


def first_line(error: Exception) -> str:
    """Another error's kind and opening, to quote inside a message."""
    return f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
