"""The standard library as a program finds it."""

import functools
import io
import sys
import zlib
import zoneinfo
from importlib import import_module, resources, util
from typing import IO

# Any other module is compiled when a program imports it, which takes up to a second.
_PRELOADED = """
    array ast base64 bisect calendar cmath collections colorsys configparser contextlib copy csv
    dataclasses datetime decimal difflib email.parser email.policy email.utils enum fnmatch fractions
    functools glob graphlib gzip hashlib heapq hmac html html.parser ipaddress itertools json math
    operator pathlib pprint random re secrets shlex shutil sqlite3 statistics string struct textwrap time
    tomllib typing unicodedata urllib.parse uuid warnings xml.etree.ElementTree zipfile
"""

_zones: dict[str, bytes] = {}


def load() -> None:
    """Runs while the component is built, when there are files to load from."""
    for name in _PRELOADED.split():
        import_module(name)
    _cache_in_python()
    data = resources.files("tzdata")
    for key in data.joinpath("zones").read_text().split():
        _zones[key] = zlib.compress(data.joinpath("zoneinfo", key).read_bytes())
    zoneinfo.reset_tzpath([])
    vars(import_module("zoneinfo._common"))["load_tzdata"] = _open_zone
    zoneinfo.available_timezones = lambda: set(_zones)


def _cache_in_python() -> None:
    """The native `lru_cache` uses the sandbox's small stack, and crashes a recursion of 300 levels."""
    spec = util.find_spec("functools")
    assert spec is not None and spec.loader is not None
    pure, native = util.module_from_spec(spec), sys.modules["_functools"]
    sys.modules["_functools"] = None  # type: ignore[assignment]
    try:
        spec.loader.exec_module(pure)
    finally:
        sys.modules["_functools"] = native
    # Modules that are loaded keep the native one. `sqlite3` needs it to free its statements at once.
    vars(functools).update(lru_cache=pure.lru_cache, cache=pure.cache)


def _open_zone(key: str) -> IO[bytes]:
    if key not in _zones:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
    return io.BytesIO(zlib.decompress(_zones[key]))
