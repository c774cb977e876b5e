"""The one error that is the user's to fix."""


class InputError(ValueError):
    """Bad input. The message is one line that says what was found and what to do.

    The command line prints it without a traceback.
    """
