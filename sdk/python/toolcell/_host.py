"""Where the capabilities are plugged in: WASI in a component, stand-ins under `testing.host`."""

from typing import Any

from ._errors import Error

backends: dict[str, Any] = {}


def backend(name: str) -> Any:
    if name not in backends:
        raise Error(
            f"`toolcell.{name}` is not available here. Use it inside a tool, not while a module loads,"
            f" and import it as `from toolcell import {name}`. In a native test, use `testing.host`."
        )
    return backends[name]
