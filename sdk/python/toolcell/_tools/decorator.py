"""The `@tool` decorator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, overload

from .._context import Context
from .._errors import DefinitionError
from . import registry

F = TypeVar("F", bound=Callable[..., object])


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    read_only: bool = False,
    idempotent: bool = False,
    destructive: bool = False,
    exclusive: bool = False,
    runs_programs: bool = False,
    examples: Sequence[Mapping[str, object]] = (),
    answers: Sequence[str] = (),
    check: Callable[[Context[Any]], object] | None = None,
) -> Callable[[F], F]: ...
def tool(
    function: Callable[..., object] | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
    idempotent: bool = False,
    destructive: bool = False,
    exclusive: bool = False,
    runs_programs: bool = False,
    examples: Sequence[Mapping[str, object]] = (),
    answers: Sequence[str] = (),
    check: Callable[[Context[Any]], object] | None = None,
) -> object:
    """Makes a function a tool, and leaves it an ordinary function.

    Its schemas come from the annotations, and its descriptions from the docstring.

    Args:
        name: The tool's name, if not the function's.
        read_only: It changes nothing, so it may run beside other such calls.
        idempotent: Repeating it with the same input changes nothing more.
        destructive: It does what a person should confirm first, such as deleting, sending or paying.
        exclusive: No other such call runs meanwhile in its writable directories.
        runs_programs: Its input is a program, so the host adds to its description the signatures of
            the tools that it may call, and its directories.
        examples: Inputs that show the model typical use, as JSON values.
        answers: Anthropic's tools whose input it takes: `memory` or `text_editor.COMMAND`.
        check: Runs with the context before a model is offered the tool with parameters, with no
            grant but config. If it raises, the request is refused with that message.
    """
    hints = bool(read_only), bool(idempotent), bool(destructive), bool(exclusive), bool(runs_programs)

    def declare(function: F) -> F:
        if not callable(function):
            raise DefinitionError(f'`@tool` takes its options by name, as in `@tool(name="{function}")`.')
        chosen = function.__name__ if name is None else name
        answered = [answers] if isinstance(answers, str) else answers
        registry.tools.append(registry.Declaration(function, chosen, *hints, examples, answered, check))
        return function

    return declare if function is None else declare(function)
