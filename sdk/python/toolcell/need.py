"""Asks for access, with a reason for the operator. Call these at the top level of `plugin.py`.

A plugin gets only what it asks for and the operator also grants. `optional=True` says that the
plugin is of use without it.
"""

import json
from collections.abc import Sequence

from ._errors import DefinitionError
from ._tools.registry import add_need

__all__ = [
    "calls",
    "config",
    "conversation_state",
    "env",
    "file_setting",
    "http",
    "key_value",
    "models",
    "read_dir",
    "secret",
    "transcript",
    "write_dir",
]


def read_dir(path: str | None, reason: str, *, optional: bool = False) -> None:
    """Reading the directory at a guest path such as `/data`; with None, whichever are granted."""
    add_need("read_dir", path, reason, optional)


def write_dir(path: str | None, reason: str, *, optional: bool = False) -> None:
    """Reading and writing the directory at a guest path; with None, whichever are granted."""
    add_need("write_dir", path, reason, optional)


def env(name: str, reason: str, *, optional: bool = False) -> None:
    """An environment variable, read from `os.environ` inside a tool."""
    add_need("env", name, reason, optional)


def config(name: str, reason: str, *, optional: bool = False) -> None:
    """One of the operator's settings for the plugin, read with `toolcell.config.get`."""
    add_need("config", name, reason, optional)


def file_setting(name: str, reason: str, *, optional: bool = False) -> None:
    """A setting that is a URL or names a file. A finder gets the file in `discovery.Request.files`."""
    add_need("file_setting", name, reason, optional)


def http(
    origin: str,
    reason: str,
    *,
    methods: Sequence[str] = (),
    paths: Sequence[str] = (),
    optional: bool = False,
) -> None:
    """Requests to an origin such as `https://api.example.com` or `https://*.example.com`, or `*`.

    `methods` such as `["GET"]` and `paths` such as `["/v1/*"]` narrow it.
    """
    add_need("http", origin, reason, optional, methods, paths)


def secret(origin: str, reason: str, *, optional: bool = False) -> None:
    """A credential that the host adds to requests for this origin. The plugin never holds it."""
    add_need("secret", origin, reason, optional)


def key_value(reason: str, *, optional: bool = False) -> None:
    """Storage that outlives a call, used through `toolcell.kv`."""
    add_need("key_value", None, reason, optional)


def transcript(reason: str, *, optional: bool = False) -> None:
    """The conversation so far, in `Context.transcript`."""
    add_need("transcript", None, reason, optional)


def models(reason: str, *, optional: bool = False) -> None:
    """Requests to the operator's model upstreams, made through `toolcell.models`."""
    add_need("models", None, reason, optional)


def calls(patterns: Sequence[str] | str, reason: str, *, optional: bool = False) -> None:
    """Calls to other tools, by name or by a pattern such as `notes_*`, made through `toolcell.tools`."""
    listed = [patterns] if isinstance(patterns, str) else patterns
    if not isinstance(listed, Sequence) or not all(isinstance(each, str) for each in listed):
        raise DefinitionError(
            f'`need.calls` takes names or patterns, such as `["notes_*"]`, not {patterns!r}.'
        )
    add_need("calls", json.dumps(list(listed)), reason, optional)


def conversation_state(reason: str, *, optional: bool = False) -> None:
    """A value that lasts through a conversation, used through `toolcell.conversation_state`."""
    add_need("conversation_state", None, reason, optional)
