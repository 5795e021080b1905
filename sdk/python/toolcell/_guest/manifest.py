"""The answer to `describe`."""

import json
from collections.abc import Iterable
from typing import Any

from .._tools.definition import Definition
from .._tools.registry import Need
from . import interface

_types = interface("plugin_types")


def manifest(about: dict[str, str], tools: Iterable[Definition], needs: Iterable[Need]) -> object:
    asked = [_types.Need(_capability(need), need.reason, need.optional, []) for need in needs]
    return _types.Manifest(**about, tools=list(map(_tool, tools)), needs=asked, extensions=[])


def _tool(tool: Definition) -> object:
    declared = tool.declared
    extensions: list[tuple[str, object]] = [("answers", name) for name in declared.answers]
    flags = {
        "exclusive": declared.exclusive,
        "check": declared.check,
        "runs-programs": declared.runs_programs,
    }
    extensions += [(name, True) for name, is_set in flags.items() if is_set]
    return _types.Tool(
        declared.name,
        tool.description,
        _json(tool.input_schema),
        tool.examples,
        _json(tool.output_schema),
        _json(tool.parameters_schema),
        _types.Hints(declared.read_only, declared.idempotent, declared.destructive),
        [_types.Extension(name, _json(value)) for name, value in extensions],
    )


def _json(value: object) -> str | None:
    return None if value is None else json.dumps(value, allow_nan=False)


def _capability(need: Need) -> Any:
    match need.kind:
        case "read_dir" | "write_dir":
            return _types.Capability_Directory(_types.DirectoryNeed(need.target, need.kind == "write_dir"))
        case "http":
            return _types.Capability_Http(_types.HttpNeed(need.target, need.methods, need.paths))
        case "env":
            return _types.Capability_Env(need.target)
        case "config":
            return _types.Capability_Config(need.target)
        case "file_setting":
            return _types.Capability_Other(_types.Extension("file-setting", json.dumps(need.target)))
        case "secret":
            return _types.Capability_Secret(need.target)
        case "key_value":
            return _types.Capability_KeyValue()
        case "transcript":
            return _types.Capability_Transcript()
        case "models":
            return _types.Capability_Models()
        case "calls":
            return _types.Capability_Other(_types.Extension("calls", need.target))
        case "conversation_state":
            return _types.Capability_Other(_types.Extension("conversation-state", "true"))
    raise AssertionError(need.kind)
