"""Counters of what the call used up."""

import re

_NAME = re.compile("[a-z0-9_]+")
_MAX = 2**32 - 1

totals: dict[str, int] = {}


def add_usage(name: str, amount: int = 1) -> None:
    """Adds to a usage counter, which is reported whether the call succeeds or fails.

    Args:
        name: Lower-case letters, digits and `_`, such as `web_search_requests`.
        amount: What to add.
    """
    if not _NAME.fullmatch(name):
        raise ValueError(f"a counter's name is lower-case letters, digits and `_`, unlike {name!r}")
    if not isinstance(amount, int) or amount < 0:
        raise ValueError(f"a counter grows by a whole number that is not negative, unlike {amount!r}")
    totals[name] = min(totals.get(name, 0) + amount, _MAX)
