"""Works out, at build time, all that describing and calling a tool needs."""

import inspect
import json
import re
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._context import Context
from .._errors import DefinitionError
from .._schema import docstring
from .._schema.derive import Deriver, hints_of
from .._schema.records import Member, Named, Record
from .._schema.shapes import Mismatch, Shape, root_schema
from .registry import Declaration
from .returns import is_content

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_]{1,64}")


class Definition:
    def __init__(self, declared: Declaration) -> None:
        self.declared = declared
        self.function = declared.function
        self.context_name: str | None = None
        self.parameters: Shape | None = None
        self.output: Shape | None = None
        with _about(f"The tool `{self.function.__name__}`{_place(self.function)}"):
            self._derive()

    def _derive(self) -> None:
        function = self.function
        if not _TOOL_NAME.fullmatch(self.declared.name):
            raise DefinitionError("a tool's name is 1 to 64 ASCII letters, digits, `_` or `-`. Set `name=`.")
        if inspect.isasyncgenfunction(function):
            raise DefinitionError("it is an async generator. Return the whole result.")
        if inspect.iscoroutinefunction(function):
            self.function = _blocking(function)
        self.description, documented = docstring.parse(function.__doc__)
        if not self.description:
            raise DefinitionError("it has no docstring. Add one that tells a model when to use it.")
        hints = hints_of(function)
        arguments = inspect.signature(function).parameters
        if stale := documented.keys() - arguments.keys():
            raise DefinitionError(f"its docstring describes `{min(stale)}`, which is no argument. Remove it.")
        members = []
        for name, argument in arguments.items():
            with _about(f"argument `{name}`"):
                if member := self._argument(argument, hints, documented.get(name, "")):
                    members.append(member)
        self.input = Record(None, members)
        if "return" not in hints:
            raise DefinitionError("it has no return annotation. Add one, such as `-> str`.")
        with _about("return type"):
            if not is_content(hints["return"]):
                self.output = Deriver().shape(hints["return"])
        if self.declared.check and not self.parameters:
            raise DefinitionError(
                "`check` is for parameters, and it takes none. Add a `Context[P]` argument."
            )
        self.input_schema = root_schema(self.input, "input")
        self.output_schema = root_schema(self.output, "output") if self.output else None
        self.parameters_schema = root_schema(self.parameters, "parameters") if self.parameters else None
        self.examples = self._examples()

    def _argument(self, argument: inspect.Parameter, hints: dict[str, Any], about: str) -> Member | None:
        name = argument.name
        if argument.kind not in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY):
            raise DefinitionError("a model passes arguments by name. Use no `/`, `*args` or `**kwargs`.")
        if name not in hints:
            raise DefinitionError(f"it has no annotation. Add one, such as `{name}: str`.")
        hint = hints[name]
        if hint is Context or typing.get_origin(hint) is Context:
            self._context(name, *typing.get_args(hint))
            return None
        if not _ARGUMENT_NAME.fullmatch(name):
            raise DefinitionError("model APIs take 1 to 64 ASCII letters, digits or `_`. Rename it.")
        shape = Deriver().shape(hint)
        if argument.default is argument.empty:
            return Member.without_default(name, shape, about)
        return Member.with_default(name, shape, about, argument.default)

    def _context(self, name: str, parameters: object = type(None)) -> None:
        if self.context_name:
            raise DefinitionError("a tool takes one `Context`. Remove this one.")
        self.context_name = name
        if parameters is not type(None):
            self.parameters = shape = Deriver().shape(parameters)
            is_model = hasattr(parameters, "__fields__")
            if not (isinstance(shape, Named) and (isinstance(shape.inner, Record) or is_model)):
                raise DefinitionError("parameters have names. In `Context[P]`, use a dataclass or TypedDict.")

    def _examples(self) -> list[str]:
        if isinstance(self.declared.examples, Mapping | str):
            raise DefinitionError('`examples` is a list of inputs, such as `[{"text": "a"}]`.')
        texts = []
        for example in self.declared.examples:
            try:
                texts.append(json.dumps(example, allow_nan=False))
                if unknown := self.input.unknown_keys(example):
                    raise Mismatch(f"has `{min(unknown)}`, which is no argument")
                self.input.load(json.loads(texts[-1]))
            except (Mismatch, TypeError, ValueError) as error:
                raise DefinitionError(f"the example {example!r} does not fit: {error}. Change it.") from None
        return texts


def define_all(declarations: Iterable[Declaration], has_finder: bool = False) -> dict[str, Definition]:
    tools: dict[str, Definition] = {}
    for declared in declarations:
        if declared.name in tools:
            raise DefinitionError(f"Two tools are named `{declared.name}`. Rename one, or set `name=`.")
        tools[declared.name] = Definition(declared)
    if not tools and not has_finder:
        raise DefinitionError("plugin.py has no tools. Put `@tool` above a function.")
    return tools


def _blocking(function: Any) -> Callable[..., object]:
    # Importing asyncio is slow and large, so only a plugin with an async tool does.
    import asyncio

    return lambda **arguments: asyncio.run(function(**arguments))


def _place(function: Any) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f' ("{code.co_filename}", line {code.co_firstlineno})' if code else ""


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except DefinitionError as error:
        raise DefinitionError(f"{subject}: {error}") from None
