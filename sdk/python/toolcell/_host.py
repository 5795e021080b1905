"""Where the capabilities are plugged in: WASI in a component, stand-ins under `testing.host`."""

from typing import Any

from ._errors import Error

backends: dict[str, Any] = {}


def backend(name: str) -> Any:
    if name not in backends:
        if name.endswith("http"):
            raise Error(
                "HTTP is not available here. Make requests inside a tool, not while a module loads, and"
                " declare them with `need.http`. In a native test, use `testing.host`."
            )
        raise Error(
            f"`toolcell.{name}` is not available here. Use it inside a tool, not while a module loads,"
            f" and import it as `from toolcell import {name}`. In a native test, use `testing.host`."
        )
    return backends[name]
