"""The one error that is the user's to fix."""


class InputError(ValueError):
    """Bad input. The message is one line that says what was found and what to do.

    The command line prints it without a traceback.
    """


def first_line(error: Exception) -> str:
    """Another error's kind and opening, to quote inside a message."""
    return f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
