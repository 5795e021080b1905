"""Keeps the bytecode of libraries from one build to the next. It runs in the component while that is built.

An entry is named for its path and its source, so none can be stale. Python's own cache goes by a file's time.
"""

import marshal
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from types import CodeType
from typing import Any

# Where the build mounts the author's folder and the cache.
_PROJECT, _CACHE = "/1/", "/3/"


@contextmanager
def cached() -> Iterator[None]:
    compile_source = SourceFileLoader.source_to_code

    def source_to_code(loader: Any, source: Any, path: Any, *more: Any, **options: Any) -> CodeType:
        # The author's own files change with each edit, and would fill the cache.
        if not isinstance(source, bytes) or str(path).startswith(_PROJECT):
            return compile_source(loader, source, path, *more, **options)
        entry = _CACHE + source_hash(os.fsencode(path) + b"\0" + source).hex()
        with suppress(OSError, EOFError, ValueError), open(entry, "rb") as kept:
            code: CodeType = marshal.loads(kept.read())
            return code
        code = compile_source(loader, source, path, *more, **options)
        with suppress(OSError), open(entry, "wb") as new:
            marshal.dump(code, new)
        return code

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del SourceFileLoader.source_to_code
