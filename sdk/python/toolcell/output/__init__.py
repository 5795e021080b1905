"""Text that is part of the result even if the call then fails, times out or crashes. It needs no grant."""

from .._host import backend

__all__ = ["write"]


def write(text: str) -> None:
    """Adds text, which comes before whatever the tool returns and counts against the same limit."""
    if not isinstance(text, str):
        raise TypeError(f"`output.write` takes str, not {type(text).__name__}")
    backend("output")(text)
