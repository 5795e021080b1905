"""One program, from its text to its result."""

import asyncio
import builtins
import contextvars
import decimal
import logging
import random
import sys
import traceback
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from collections.abc import Coroutine, Iterator
from inspect import CO_COROUTINE
from types import CodeType
from typing import Any

from toolcell import Content, Error, InvalidInput

from . import event_loop, functions, resources, streams, tracebacks
from .reducers import main, namespace
from .variables import Variables

# A program that uses only these names can reach no tool, module or file, so it needs less preparing.
_SIMPLE = frozenset(
    "abs divmod float format hex int len list max min pow print range round sorted str sum".split()
)


def prepare() -> None:
    """Runs while the component is built."""
    sys.modules["__main__"] = main
    namespace["__builtins__"] = builtins
    event_loop.install()
    functions.install()
    resources.install()
    streams.install()
    # With a seed of its own, the SDK leaves it to `_prepare_for_more`.
    random.seed(0)
    # Compiling and describing an error load modules on first use.
    try:
        exec(compile("[].apend()", tracebacks.file_name(1), "exec"))
    except AttributeError as error:
        tracebacks.describe(error)


def run(source: str, fresh: bool) -> list[Content]:
    variables = Variables(fresh)
    name = variables.next_file_name()
    source = source.removeprefix("\ufeff")
    tracebacks.register(name, source)
    try:
        code = compile(source, name, "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise InvalidInput(tracebacks.describe(error)) from None
    is_simple = not variables.has_earlier and _SIMPLE.issuperset(_names_in(code))
    if not is_simple:
        _prepare_for_more()
    try:
        failure = _execute(code)
    except MemoryError as error:
        # Describing it needs memory. The variables are not saved, so the next program starts as this one did.
        namespace.clear()
        traceback.clear_frames(error.__traceback__)
        resources.close_all([])
        raise Error(tracebacks.describe(error)) from None
    notes = variables.notes
    if not is_simple:
        notes += resources.close_all(list(namespace.values()))
    variables.save()
    if failure is not None:
        notes += ["What it gave to show() is left out, since it failed."] if functions.shown else []
        raise Error("\n".join([failure, *notes]))
    return [*notes, *functions.shown]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _prepare_for_more() -> None:
    random.seed()
    sys.argv = ["program"]
    functions.add_tools()
    # The SDK sends logs to the operator. A program's are for its author.
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)


def _execute(code: CodeType) -> str | None:
    """Gives the program's failure, if it has one."""
    try:
        if code.co_flags & CO_COROUTINE:
            _await(eval(code, namespace))
        else:
            exec(code, namespace)
    except MemoryError:
        raise
    except SystemExit as error:
        return None if error.code in (None, 0) else f"The program exited with {error.code!r}."
    except BaseException as error:
        return "\n".join([tracebacks.describe(error), *_advice(error)])
    return None


def _await(program: Coroutine[Any, Any, Any]) -> None:
    context = contextvars.copy_context()
    try:
        with asyncio.Runner() as runner:
            runner.run(program, context=context)
    finally:
        decimal.setcontext(context.run(decimal.getcontext))


def _advice(error: BaseException) -> Iterator[str]:
    if isinstance(error, ModuleNotFoundError):
        yield "Only the standard library is here, less what needs a network, processes or native libraries."
    if isinstance(error, TypeError):
        for name in functions.hidden_by(namespace):
            yield f'A variable or an import hides the tool {name}. It is still tools["{name}"].'
