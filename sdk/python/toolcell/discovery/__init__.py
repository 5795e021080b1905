"""Tools that a plugin finds when it loads, from its settings or from a server.

Put `@discovery.finder` above one class with the methods of `Finder`. The plugin then needs no `@tool`.
"""

import inspect
from typing import Protocol, TypeVar

from .._errors import DefinitionError
from .._tools import registry
from ._call import Call, Returned, Structured
from ._found import Found, FoundTool, HttpNeed, Request, SecretNeed
from ._json import RawJson

__all__ = [
    "Call",
    "Finder",
    "Found",
    "FoundTool",
    "HttpNeed",
    "RawJson",
    "Request",
    "SecretNeed",
    "Structured",
    "finder",
]


class Finder(Protocol):
    """Finds tools and runs them. Each method runs in a fresh instance, so only a binding passes between."""

    def discover(self, request: Request, /) -> Found:
        """Runs at load, under the plugin's grants. An error's message is for the operator.

        If the plugin is granted any origin, the host pins the answer until `toolcell update`.
        """

    def call(self, call: Call, /) -> Returned:
        """Runs one of the tools that were found. It returns content, as a `@tool` does, or `Structured`."""


F = TypeVar("F", bound=Finder)


def finder(cls: type[F], /) -> type[F]:
    """Makes a class the plugin's finder, and leaves it an ordinary class.

    Its one instance is made at build time, with no arguments.
    """
    if not isinstance(cls, type):
        raise DefinitionError("`@discovery.finder` goes above a class with `discover` and `call` methods.")
    for name in ("discover", "call"):
        method = getattr(cls, name, None)
        if not callable(method) or inspect.iscoroutinefunction(method):
            raise DefinitionError(f"The finder `{cls.__name__}` needs a method `{name}`, as a plain `def`.")
    if registry.finders:
        first = registry.finders[0].__name__
        raise DefinitionError(f"A plugin has one finder, not `{first}` and `{cls.__name__}`. Merge them.")
    registry.finders.append(cls)
    return cls
