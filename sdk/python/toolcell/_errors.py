"""How a call fails, and how a build does."""

import logging

_HTTP_LIBRARIES = ("httpx", "httpx2", "requests", "urllib", "urllib3")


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
    if cause := _own_cause(error):
        return cause
    if isinstance(error, RecursionError):
        return Error("The tool recursed too deeply. Try a smaller or less nested input.")
    if isinstance(error, SystemExit):
        return Error(f"The tool exited without a result: {error.code or 0}")
    detail = message_of(error)
    return Error(f"The tool failed with {type(error).__name__}{': ' if detail else '.'}{detail}")


def _own_cause(error: BaseException) -> Error | None:
    """A refusal that anything wrapped, or a failed request that only an HTTP library did.

    The SDK's message says what to do next, and a library's may quote a URL that holds a key.
    """
    cause: BaseException | None = error
    only_libraries = True
    # The bound ends a chain that is a circle.
    for _ in range(32):
        if cause is None:
            break
        if isinstance(cause, Denied) or (isinstance(cause, Error) and only_libraries):
            return cause
        is_library = type(cause).__module__.partition(".")[0] in _HTTP_LIBRARIES
        only_libraries &= is_library or type(cause) in (ConnectionError, TimeoutError)
        if isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        else:
            # These libraries often raise without `from`.
            cause = cause.__cause__ or (cause.__context__ if is_library else None)
    return None


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
