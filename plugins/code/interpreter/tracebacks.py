"""An error as the program's author needs it: with the program's own lines, and nobody else's."""

import linecache
from traceback import TracebackException

from toolcell.tools import ToolError

_PREFIX = "<program"

# The text of each program that has a function still in use, by its file name.
sources: dict[str, str] = {}


def file_name(number: int) -> str:
    return f"{_PREFIX} {number}>" if number > 1 else f"{_PREFIX}>"


def register(name: str, source: str) -> None:
    sources[name] = source
    # Python ends lines only at these three, and `splitlines` at more.
    lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    # With no time of change, the entry is never checked against a file.
    linecache.cache[name] = (0, None, [f"{line}\n" for line in lines], name)


def describe(error: BaseException) -> str:
    report = TracebackException.from_exception(error, lookup_lines=False, compact=True)
    left = [report]
    while left:
        each = left.pop()
        each.stack[:] = [frame for frame in each.stack if frame.filename.startswith(_PREFIX)]
        left += [linked for linked in (each.__cause__, each.__context__, *(each.exceptions or ())) if linked]
    return "".join(report.format()).replace(f"{ToolError.__module__}.ToolError", "ToolError").rstrip()
