import math
import unittest
from typing import Any
from unittest import mock

from toolcell import Error, Image, add_usage, discovery, need, testing
from toolcell._errors import DefinitionError
from toolcell._tools import registry
from toolcell._tools.definition import define_all
from toolcell.discovery import Call, Found, FoundTool, HttpNeed, RawJson, Request, SecretNeed, Structured


class Returning:
    """A finder whose tools all return one value."""

    def __init__(self, value: Any = None) -> None:
        self.value = value
        self.calls: list[Call] = []

    def discover(self, request: Request) -> Found:
        return Found()

    def call(self, call: Call) -> Any:
        self.calls.append(call)
        add_usage("calls")
        return self.value


def result_of(value: object) -> testing.Result:
    return testing.call_found(Returning(value), FoundTool("a", "A."), {})


class DeclarationTest(unittest.TestCase):
    def setUp(self) -> None:
        self.enterContext(mock.patch.multiple(registry, finders=[], needs=[]))

    def test_a_plugin_has_one_finder(self) -> None:
        self.assertIs(discovery.finder(Returning), Returning)
        self.assertRaisesRegex(DefinitionError, "one finder", discovery.finder, Returning)
        self.assertEqual(registry.finders, [Returning])

    def test_a_finder_is_a_class_with_two_plain_methods(self) -> None:
        async def later(self: object, argument: object) -> None: ...

        wrong: list[tuple[Any, str]] = [
            (Returning(), "above a class"),
            (type("Half", (), {"discover": Returning.discover}), "`Half` needs a method `call`"),
            (type("Later", (Returning,), {"discover": later}), "`discover`, as a plain `def`"),
        ]
        for candidate, message in wrong:
            self.assertRaisesRegex(DefinitionError, message, discovery.finder, candidate)

    def test_only_a_plugin_with_a_finder_may_have_no_tool(self) -> None:
        self.assertEqual(define_all([], has_finder=True), {})
        self.assertRaisesRegex(DefinitionError, "has no tools", define_all, [])

    def test_a_file_setting_has_a_name(self) -> None:
        need.file_setting("document", "Lists the tools")
        self.assertEqual(
            [(each.kind, each.target) for each in registry.needs], [("file_setting", "document")]
        )
        self.assertRaisesRegex(DefinitionError, "takes text", need.file_setting, None, "Why")


class FoundTest(unittest.TestCase):
    def test_a_value_that_would_trap_is_refused_by_name(self) -> None:
        self.assertRaisesRegex(TypeError, "FoundTool.description is str", FoundTool, "a", None)
        self.assertRaisesRegex(TypeError, "Found.version is str", Found, version=1)
        self.assertRaisesRegex(TypeError, "Found.tools is a list of FoundTool", Found, [{"name": "a"}])
        self.assertRaisesRegex(TypeError, "Found.skipped is a list of tuple", Found, skipped=["ab"])
        self.assertRaisesRegex(TypeError, "HttpNeed or SecretNeed", Found, needs=[None])
        self.assertRaisesRegex(TypeError, "HttpNeed.paths is a list", HttpNeed, "*", "Why", paths="/v1/*")
        self.assertRaisesRegex(TypeError, "RawJson.text is str", RawJson, b"1")

    def test_a_secret_has_one_place(self) -> None:
        for places in ({"header": "a", "query": "b"}, {"prefix": "a", "query": "b"}):
            self.assertRaisesRegex(ValueError, "or else `query`", SecretNeed, "*", "Why", **places)


class CallTest(unittest.TestCase):
    def call(self, binding: object, input: dict[str, object]) -> Call:
        finder = Returning()
        testing.call_found(finder, FoundTool("a b", "A.", binding=binding), input)
        return finder.calls[0]

    def test_a_call_has_the_original_name_and_exact_integers(self) -> None:
        call = self.call({"id": 2**64 + 1}, {"n": -(2**70)})
        self.assertEqual((call.name, call.binding, call.input), ("a b", {"id": 2**64 + 1}, {"n": -(2**70)}))

    def test_raw_json_keeps_its_digits(self) -> None:
        self.assertEqual(
            self.call(RawJson("0.10000000000000000001"), {}).binding_json, "0.10000000000000000001"
        )

    def test_a_result_is_content_or_structured_or_both(self) -> None:
        image = Image("image/gif", b"GIF")
        for value, content, structured in (
            (None, [], None),
            (["a", image], ["a", image], None),
            (Structured([1]), [], [1]),
            (Structured(RawJson('{"a": 1}'), "a text"), ["a text"], {"a": 1}),
        ):
            result = result_of(value)
            self.assertEqual((result.content, result.structured), (content, structured))
            self.assertEqual(result.usage, {"calls": 1})

    def test_a_result_that_cannot_be_sent_says_why(self) -> None:
        self.assertRaisesRegex(Error, "discovery.Structured", result_of, {"a": 1})
        for value in (math.nan, {1}, [RawJson("1")]):
            self.assertRaisesRegex(Error, "not JSON", result_of, Structured(value))
