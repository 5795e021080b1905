"""The least that running a program can cost: bare componentize-py, with no SDK, tools or variables."""

import io
import json
import sys

from wit_world import exports
from wit_world.imports import types


class Provider(exports.Provider):
    def describe(self) -> types.Manifest:
        return types.Manifest("floor", "0.1.0", "Runs a program with no SDK", [], [], [])

    def call(self, name: str, input: str, context: types.Context) -> types.Output:
        sys.stdout = printed = io.StringIO()
        exec(json.loads(input)["code"], {})
        return types.Output([types.Content_Text(printed.getvalue())], None, [], [])
