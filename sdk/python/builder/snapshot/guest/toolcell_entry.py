"""What componentize-py loads: exports with no plugin behind them yet. It runs in the component."""

import os
import sys

# The standard library and the bindings. A plugin needs them after componentize-py has deleted them.
_TEMPORARY = ("/python", "/world", "/bundled")
# Where the interpreter's own `files` folder is mounted while it is made.
_KEPT = "/3"


class _Exports:
    """componentize-py keeps the first object that it is given, so this one later turns into the provider."""

    def become(self, provider: object) -> None:
        self.__dict__, self.__class__ = vars(provider), type(provider)  # type: ignore[assignment]


def _keep(root: str) -> None:
    for folder, _, files in os.walk(root):
        os.mkdir(_KEPT + folder)
        for name in files:
            with open(f"{folder}/{name}", "rb") as file, open(f"{_KEPT}{folder}/{name}", "wb") as copy:
                copy.write(file.read())


def Provider() -> _Exports:
    return exports


Finder = Provider
exports = _Exports()
sys.dont_write_bytecode = True
for _root in _TEMPORARY:
    _keep(_root)
