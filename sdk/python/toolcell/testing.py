"""Tests tools natively, with no build.

A tool is an ordinary function, so most tests just call it. These helpers also cover how its input is
read and what the model is shown. They apply no sandbox, and only the host enforces a `Field`.
"""

import io
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _usage
from ._clients import Adapters
from ._content import Content
from ._context import Context
from ._errors import Denied, Error
from ._host import backends
from ._http.hop import Hop
from ._http.response import Response
from ._tools import registry
from ._tools.call import invoke, load_parameters, render
from ._tools.definition import Definition
from .discovery import Call, Finder, FoundTool, _call, _json
from .fs import ABSENT, ANYTHING, Conflict, GrantedDir, _Checked
from .tools._double import Handler, Tools

__all__ = [
    "ConversationState",
    "HttpRequest",
    "HttpResponse",
    "Result",
    "call",
    "call_found",
    "definition",
    "host",
]


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a call that succeeded gives to the host."""

    content: list[Content]
    structured: Any
    usage: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class HttpRequest:
    """A request as the host would get it. Header names are in lower case."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class HttpResponse:
    """The answer to an `HttpRequest`."""

    status: int = 200
    body: bytes | str = b""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class ConversationState:
    """What a conversation has saved. Set `value` within `host` to act as another call that saves."""

    value: bytes | None = None


def definition(tool: Callable[..., object]) -> dict[str, Any]:
    """A tool's `name`, `description`, `input_schema`, `output_schema` and `parameters_schema`."""
    defined = _define(tool)
    keys = ("description", "input_schema", "output_schema", "parameters_schema")
    return {"name": defined.declared.name} | {key: getattr(defined, key) for key in keys}


def call(
    tool: Callable[..., object],
    input: Mapping[str, object],
    *,
    parameters: Mapping[str, object] | None = None,
) -> Result:
    """Calls a tool with a model's input and a caller's parameters. What the tool raises is raised."""
    defined = _define(tool)
    input, parameters = json.loads(json.dumps([input, parameters or {}]))
    context = Context(load_parameters(defined, parameters)) if defined.context_name else None
    _usage.totals.clear()
    return _result(*render(defined, invoke(defined, input, context)))


def call_found(finder: Finder, tool: FoundTool, input: Mapping[str, object]) -> Result:
    """Calls a tool that `finder.discover` gave, with its binding as the host would hand it back."""
    _usage.totals.clear()
    return _result(
        *_call.render(finder.call(Call(tool.name, _json.to_text(tool.binding), json.dumps(input))))
    )


def _result(content: list[Content], structured: str | None) -> Result:
    return Result(content=content, structured=json.loads(structured or "null"), usage=dict(_usage.totals))


@contextmanager
def host(
    *,
    http: Callable[[HttpRequest], HttpResponse] | None = None,
    kv: dict[str, bytes] | None = None,
    config: Mapping[str, str] | None = None,
    dirs: Sequence[GrantedDir] = (),
    tools: Mapping[str, Handler] | None = None,
    output: list[str] | None = None,
    conversation_state: ConversationState | None = None,
) -> Iterator[None]:
    """Stands in for the host within a `with` block. What is left out is not granted.

    Args:
        http: Answers each request, those of `models`, requests, httpx and urllib too.
        kv: The store, which is changed in place.
        config: The operator's settings.
        dirs: What `fs.granted_dirs` gives. It confines nothing.
        tools: The other tools, by name. Each takes the input as a dict, and returns text or a
            `tools.Output`, or raises an `Error`. It runs when the call is first waited for.
        output: Gets the text of each `output.write`.
        conversation_state: The conversation's value, which is changed in place.
    """

    def send(hop: Hop, deadline: float | None) -> Response:
        if http is None:
            raise Denied(f"The request to {hop.url.origin} was refused: `testing.host` was given no `http`.")
        request = HttpRequest(method=hop.method, url=str(hop.url), headers=dict(hop.headers), body=hop.body)
        # The handler may pass the request on to a real server.
        adapters.remove()
        try:
            answer = http(request)
        finally:
            adapters.install()
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        return Response(hop.url, answer.status, answer.headers.items(), io.BytesIO(body))

    async def send_async(hop: Hop) -> Response:
        return send(hop, None)

    before, adapters = dict(backends), Adapters()
    backends.update(http=send, async_http=send_async, kv=_Store(kv), config=config or {}, fs=_Files(dirs))
    backends.update(tools=Tools(tools or {}), conversation_state=_State(conversation_state))
    backends.update(output=([] if output is None else output).append)
    with ExitStack() as stack:
        stack.callback(backends.update, before)
        stack.callback(backends.clear)
        # A plugin has none of this machine's proxies and certificates.
        for name, value in (("no_proxy", "*"), ("REQUESTS_CA_BUNDLE", ""), ("CURL_CA_BUNDLE", "")):
            if name in os.environ:
                stack.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                stack.callback(os.environ.pop, name, None)
            os.environ[name] = value
        adapters.install()
        stack.callback(adapters.remove)
        yield


def _define(function: Callable[..., object]) -> Definition:
    for declared in registry.tools:
        if declared.function is function:
            return Definition(declared)
    raise TypeError(f"`{function.__name__}` is not a tool. Put `@tool` above it, and above other decorators.")


@dataclass
class _Files:
    dirs: Sequence[GrantedDir]

    def granted_dirs(self) -> Sequence[GrantedDir]:
        return self.dirs

    def commit(self, changes: list[_Checked]) -> None:
        paths = [Path(change.path) for change in changes]
        for change, path in zip(changes, paths, strict=True):
            if change.expected not in (ANYTHING, path.read_bytes() if path.exists() else ABSENT):
                raise Conflict(f"Cannot change {path}: it changed after it was read. No file was changed.")
        modes = [path.stat().st_mode if path.exists() else None for path in paths]
        for change, path in zip(changes, paths, strict=True):
            if change.contents is None:
                path.unlink(missing_ok=True)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(change.contents)
            if change.moved_from is not None and (mode := modes[change.moved_from]):
                path.chmod(mode)


class _State:
    def __init__(self, state: ConversationState | None) -> None:
        self._granted = state
        self._seen = state.value if state else None

    @property
    def _state(self) -> ConversationState:
        if self._granted is None:
            raise Error("This tool keeps no state: `testing.host` was given no `conversation_state`.")
        return self._granted

    def load(self) -> bytes | None:
        self._seen = self._state.value
        return self._seen

    def save(self, value: bytes) -> bool:
        if len(value) > 4 * 2**20:
            raise Error("The state is larger than 4 MiB. Save less.")
        if self._state.value != self._seen:
            return False
        self._state.value = self._seen = value
        return True


class _Store:
    def __init__(self, values: dict[str, bytes] | None) -> None:
        self._granted = values

    @property
    def _values(self) -> dict[str, bytes]:
        if self._granted is None:
            raise Denied("This tool has no storage: `testing.host` was given no `kv`.")
        return self._granted

    def get(self, key: str) -> bytes | None:
        return self._values.get(key)

    def set(self, key: str, value: bytes) -> None:
        self._values[key] = value

    def delete(self, key: str) -> None:
        self._values.pop(key, None)

    def keys(self) -> list[str]:
        return list(self._values)

    def increment(self, key: str, delta: int) -> int:
        total = int(self._values.get(key, b"0")) + delta
        self._values[key] = str(total).encode()
        return total

    def commit(self, expected: dict[str, bytes | None], changes: dict[str, bytes | None]) -> bool:
        if any(self.get(key) != value for key, value in expected.items()):
            return False
        for key, value in changes.items():
            if value is None:
                self.delete(key)
            else:
                self.set(key, value)
        return True
