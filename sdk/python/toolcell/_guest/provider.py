"""The component's export.

A call's time goes mostly to copying the pages of the snapshot that it writes, and a reference count
is a write. So the common path touches few objects.
"""

import json
from typing import Any

from .._content import Content, Document, Image
from .._context import Context, Turn
from .._errors import Denied, Error, InvalidInput, from_uncaught, message_of
from .._tools.call import invoke, load_parameters, render
from .._tools.definition import Definition
from .._usage import totals
from . import Err, interface, seeds, valid

_types = interface("plugin_types")
_Output, _Text = _types.Output, _types.Content_Text
# The host writes the JSON, so it needs none of the checks around the scanner in `json.loads`.
_scan = json.JSONDecoder().scan_once  # type: ignore[attr-defined]


class Provider:
    def __init__(self, manifest: object, tools: dict[str, Definition]) -> None:
        self._manifest, self._tools = manifest, tools

    def describe(self) -> object:
        return self._manifest

    def call(self, name: str, input: str, host: Any) -> object:
        try:
            seeds.renew()
            tool = self._tools.get(name)
            if tool is None:
                raise Error(f"This plugin has no tool named `{name}`.")
            context = None
            if tool.context_name:
                context = to_context(load_parameters(tool, json.loads(host.parameters or "{}")), host)
                if tool.declared.check and any(each.name == "check" for each in host.extensions):
                    tool.declared.check(context)
                    return _Output([], None, [], [])
            value = invoke(tool, _scan(input.lstrip(), 0)[0], context)
            if type(value) is str and tool.output is None and not totals:
                return _Output([_Text(value if value.isascii() else valid(value))], None, [], [])
            return to_output(*render(tool, value))
        except BaseException as error:
            failure = to_failure(error)
        raise Err(failure)


def to_output(content: list[Content], structured: str | None) -> object:
    return _Output(list(map(_part, content)), structured and valid(structured), _usage(), [])


def to_failure(error: BaseException) -> object:
    failure = error if isinstance(error, Error) else from_uncaught(error)
    return _types.Failure(_kind(failure), valid(message_of(failure)), _usage(), [])


def to_context(parameters: Any, host: Any) -> Context[Any]:
    turns = None if host.transcript is None else json.loads(host.transcript)
    used: dict[str, int] = {}
    for counter in host.prior_usage:
        used[counter.name] = used.get(counter.name, 0) + counter.amount
    return Context(
        parameters,
        call_id=host.call_id,
        transcript=turns and [Turn(turn["role"], turn["text"]) for turn in turns],
        model=host.model,
        prior_usage=used,
    )


def _part(part: Content) -> object:
    if isinstance(part, str):
        return _Text(valid(part))
    if isinstance(part, Image):
        return _types.Content_Image(_types.Media(valid(part.media_type), bytes(part.data), None, []))
    if isinstance(part, Document):
        data = valid(part.data).encode() if isinstance(part.data, str) else bytes(part.data)
        return _types.Content_Document(
            _types.Media(valid(part.media_type), data, valid(part.title) or None, [])
        )
    found = _types.SearchResult(valid(part.source), valid(part.title), list(map(valid, part.passages)), [])
    return _types.Content_SearchResult(found)


def _usage() -> list[object]:
    return [_types.Counter(name, amount) for name, amount in sorted(totals.items())]


def _kind(error: Error) -> object:
    if isinstance(error, InvalidInput):
        return _types.FailureKind.INVALID_INPUT
    return _types.FailureKind.DENIED if isinstance(error, Denied) else _types.FailureKind.FAILED
