"""The least that a Python plugin can do: an echo on bare componentize-py, with no SDK."""

import json

from wit_world import exports
from wit_world.imports import types

SCHEMA = '{"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}'


class Provider(exports.Provider):
    def describe(self) -> types.Manifest:
        hints = types.Hints(read_only=True, idempotent=False, destructive=False)
        echo = types.Tool("echo", "Returns its text.", SCHEMA, [], None, None, hints, [])
        return types.Manifest("floor", "0.1.0", "An echo with no SDK", [echo], [], [])

    def call(self, name: str, input: str, context: types.Context) -> types.Output:
        return types.Output([types.Content_Text(json.loads(input)["text"])], None, [], [])
