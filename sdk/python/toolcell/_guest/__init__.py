"""What runs only inside a component, on the bindings that componentize-py generates."""

from importlib import import_module
from typing import Any


def interface(name: str) -> Any:
    """The bindings of an import, by the name that the build gave it."""
    return import_module(f"wit_world.imports.{name}")


# What a binding raises for the error case of a `result`.
Err: Any = import_module("componentize_py_types").Err


def valid(text: str) -> str:
    """Replaces lone surrogates, which would trap on their way to the host."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
