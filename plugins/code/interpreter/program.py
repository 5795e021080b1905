"""One program, from its text to its result."""

import asyncio
import builtins
import logging
import sys
import traceback
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from collections.abc import Iterator
from inspect import CO_COROUTINE
from types import CodeType

from toolcell import Content, Error, InvalidInput

from . import event_loop, functions, streams, tracebacks
from .pickling import main, namespace
from .variables import Variables

# Through these, a program can reach a name that is not in its code.
_INDIRECT = frozenset(["eval", "exec", "tools", "__import__"])


def prepare() -> None:
    """Runs while the component is built."""
    sys.modules["__main__"] = main
    sys.argv = ["<program>"]
    namespace["__builtins__"] = builtins
    event_loop.install()
    functions.install()
    streams.install()
    # Compiling and describing an error load modules on first use.
    try:
        exec(compile("[].apend()", tracebacks.file_name(1), "exec"))
    except AttributeError as error:
        tracebacks.describe(error)


def run(source: str, fresh: bool) -> list[Content]:
    variables = Variables(fresh)
    has_earlier_code, name = bool(tracebacks.sources), variables.next_file_name()
    source = source.removeprefix("\ufeff")
    tracebacks.register(name, source)
    try:
        code = compile(source, name, "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise InvalidInput(tracebacks.describe(error)) from None
    if has_earlier_code or not all(
        used in vars(builtins) and used not in _INDIRECT for used in _names_in(code)
    ):
        _prepare_for_more()
    try:
        failure = _execute(code)
    except MemoryError as error:
        # Describing it needs memory. The variables are not saved, so the next program starts as this one did.
        namespace.clear()
        traceback.clear_frames(error.__traceback__)
        raise Error(tracebacks.describe(error)) from None
    variables.save()
    if failure is not None:
        raise Error("\n".join([failure, *variables.notes]))
    return [*variables.notes, *functions.shown]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _prepare_for_more() -> None:
    """A program that uses only built-in names is spared this."""
    functions.add_tools()
    # The SDK sends logs to the operator. A program's are for its author.
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)


def _execute(code: CodeType) -> str | None:
    """Gives the program's failure, if it has one."""
    try:
        if code.co_flags & CO_COROUTINE:
            asyncio.run(eval(code, namespace))
        else:
            exec(code, namespace)
    except MemoryError:
        raise
    except SystemExit as error:
        return None if error.code in (None, 0) else f"The program exited with {error.code!r}."
    except BaseException as error:
        return "\n".join([tracebacks.describe(error), *_advice(error)])
    return None


def _advice(error: BaseException) -> Iterator[str]:
    if isinstance(error, ModuleNotFoundError):
        yield "Only the standard library is here, less what needs a network, processes or native libraries."
    if isinstance(error, TypeError):
        for name in functions.hidden_by(namespace):
            yield f'A variable or an import hides the tool {name}. It is still tools["{name}"].'
