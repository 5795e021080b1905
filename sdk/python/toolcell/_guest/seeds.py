"""Keeps generators that were made at build time from giving every call the same numbers."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_unseeded: dict[int, random.Random] = {}


@contextmanager
def watch() -> Iterator[None]:
    """Notes each generator that is seeded from the system meanwhile. One with a given seed is left alone."""
    # The interpreter is kept between builds, and with it the state of the module's own generator.
    random.seed()
    original = random.Random.seed

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            _unseeded[id(generator)] = generator
        else:
            _unseeded.pop(id(generator), None)
        original(generator, a, version)

    random.Random.seed = seed  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        random.Random.seed = original  # type: ignore[method-assign]


def renew() -> None:
    for generator in _unseeded.values():
        generator.seed()
