"""Exceptions whose messages are shown to the user."""


class InputError(ValueError):
    """The input is invalid. The message names the file, the column or row, and the remedy."""


class CannotRun(InputError):
    """A method is not applicable to the data. A study skips the run and shows the message."""
