"""The exports of a component that has a finder."""

from importlib import import_module
from typing import Any

from ..._errors import Error
from ..._tools.definition import Definition
from ...discovery import Call, Finder, Found, FoundTool, HttpNeed, Request, SecretNeed
from ...discovery._call import render
from ...discovery._json import to_text
from .. import Err, interface, seeds, valid
from ..provider import Provider, to_context, to_failure, to_output

_types = interface("plugin_types")
_finder: Any = import_module("wit_world.exports.finder")


class FindingProvider(Provider):
    """Serves both exports. It is a class of its own so that other plugins' calls look for no binding."""

    def __init__(self, manifest: object, tools: dict[str, Definition], finder: Finder) -> None:
        super().__init__(manifest, tools)
        self._finder = finder

    def discover(self, request: Any) -> object:
        try:
            seeds.renew()
            return _found(self._finder.discover(Request({file.setting: file.data for file in request.files})))
        except BaseException as error:
            failure = to_failure(error)
        raise Err(failure)

    def call(self, name: str, input: str, host: Any) -> object:
        # A found tool may have the name of a `@tool`, so only its binding tells them apart.
        binding = next((each.value for each in host.extensions if each.name == "binding"), None)
        if binding is None:
            return super().call(name, input, host)
        try:
            seeds.renew()
            return to_output(*render(self._finder.call(Call(name, binding, input, to_context(None, host)))))
        except BaseException as error:
            failure = to_failure(error)
        raise Err(failure)


def _found(found: Found) -> object:
    if not isinstance(found, Found):
        raise Error(f"The finder's `discover` returned {type(found).__name__}, and not `discovery.Found`.")
    tools, skipped = [], list(found.skipped)
    for tool in found.tools:
        try:
            tools.append(_tool(tool))
        except (TypeError, ValueError, RecursionError) as error:
            skipped.append((tool.name, f"a schema or its binding is not JSON: {error}"))
    return _finder.Found(
        *map(valid, (found.name, found.version, found.description)),
        tools,
        [_finder.Skipped(valid(str(name)), valid(str(reason))) for name, reason in skipped],
        list(map(_need, found.needs)),
        [],
    )


def _tool(tool: FoundTool) -> object:
    definition = _types.Tool(
        valid(tool.name),
        valid(tool.description),
        valid(to_text(tool.input_schema)),
        [],
        None if tool.output_schema is None else valid(to_text(tool.output_schema)),
        None,
        _types.Hints(bool(tool.read_only), bool(tool.idempotent), bool(tool.destructive)),
        [],
    )
    return _finder.FoundTool(definition, valid(to_text(tool.binding)))


def _need(need: HttpNeed | SecretNeed) -> object:
    origin, extensions = valid(need.origin), []
    if isinstance(need, HttpNeed):
        methods, paths = list(map(valid, need.methods)), list(map(valid, need.paths))
        capability = _types.Capability_Http(_types.HttpNeed(origin, methods, paths))
    else:
        capability = _types.Capability_Secret(origin)
        if need.header or need.query:
            place = {"header": need.header, "prefix": need.prefix} if need.header else {"query": need.query}
            extensions.append(_types.Extension("placement", to_text(place)))
    return _types.Need(capability, valid(need.reason), bool(need.optional), extensions)
