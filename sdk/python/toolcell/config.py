"""The operator's settings for the plugin. Ask for each with `need.config`."""

from ._host import backend

__all__ = ["get"]


def get(name: str) -> str | None:
    """A setting, if the plugin asked for it and the operator gave it."""
    value: str | None = backend("config").get(name)
    return value
