"""Errors that users are meant to read. The command line prints them and exits with their status."""


class TracegradeError(Exception):
    exit_status = 3


class BadInput(TracegradeError):
    """A file, option or request is wrong. The message names the place and the cause."""

    exit_status = 2


class NotFound(BadInput):
    """No run, bad case or experiment has that id."""


class CouldNotEvaluate(TracegradeError):
    """The input was fine, but something that the work depends on was not."""


class StoreUnavailable(CouldNotEvaluate):
    """The store is down, full or behind. Trying again later may work."""
