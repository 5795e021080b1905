"""Write toolcell plugins in Python. A typed, documented function with `@tool` is a whole tool.

Each call runs in a fresh instance, so nothing in memory survives from one call to the next.
"""

from . import config, conversation_state, discovery, fs, http, kv, models, need, output, tools
from ._content import Content, Document, Image, SearchResult
from ._context import Context, Turn
from ._errors import Denied, Error, InvalidInput
from ._schema.field import Field
from ._tools.decorator import tool
from ._usage import add_usage

__all__ = [
    "Content",
    "Context",
    "Denied",
    "Document",
    "Error",
    "Field",
    "Image",
    "InvalidInput",
    "SearchResult",
    "Turn",
    "add_usage",
    "config",
    "conversation_state",
    "discovery",
    "fs",
    "http",
    "kv",
    "models",
    "need",
    "output",
    "tool",
    "tools",
]
