"""How a call fails, and how a build does."""

import logging


class Error(Exception):
    """The tool could not do its job. The model reads the message, so say what to do next."""


class InvalidInput(Error):
    """The input satisfies the schema and is still wrong."""


class Denied(Error):
    """The job needs access that the plugin does not have."""


class DefinitionError(Exception):
    """A mistake in how the plugin is written. The message is for its author, and names the fix."""


def from_uncaught(error: BaseException) -> Error:
    """Logs the traceback, and gives what the model may read."""
    if isinstance(error, MemoryError):
        # Formatting a traceback needs memory, and the frames still hold all of it.
        error.__traceback__ = None
        return Error("The tool ran out of memory. Ask for something smaller.")
    logging.getLogger("toolcell").error("The tool raised an exception.", exc_info=error)
    if isinstance(error, RecursionError):
        return Error("The tool recursed too deeply. Try a smaller or less nested input.")
    if isinstance(error, SystemExit):
        return Error(f"The tool exited without a result: {error.code or 0}")
    detail = message_of(error)
    return Error(f"The tool failed with {type(error).__name__}{': ' if detail else '.'}{detail}")


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
