"""Builds the plugin in the current folder: `python3 build.py dist/NAME.wasm`."""

import sys

if __name__ == "__main__":
    # Nothing above this check may need a recent Python.
    if sys.hexversion < 0x030B0000:
        sys.exit(
            "error: Building needs Python 3.11 or later, and `python3` is "
            + sys.version.split()[0]
            + ". Get one from https://www.python.org/downloads/ and put it first on PATH."
        )
    sys.dont_write_bytecode = True

    import os

    # Python does not put the script's folder on the path under PYTHONSAFEPATH.
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

    from builder.main import main

    sys.exit(main(sys.argv[1:]))
