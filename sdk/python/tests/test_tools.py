import math
import pickle
import unittest
from collections.abc import Callable
from types import MappingProxyType
from typing import Any
from unittest import mock

from toolcell import Denied, Error, InvalidInput, conversation_state, need, output, testing, tool, tools
from toolcell._errors import DefinitionError
from toolcell._host import backends
from toolcell._tools import registry
from toolcell.tools import Output, ToolError


def raising(error: Error) -> Callable[[object], str]:
    def handler(input: object) -> str:
        raise error

    return handler


class ToolsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.seen: list[dict[str, Any]] = []
        self.enterContext(testing.host(tools={"echo": self.echo, "broken": raising(Error("It broke."))}))

    def echo(self, input: dict[str, Any]) -> str:
        self.seen.append(input)
        return str(input.get("text"))

    def test_the_names_are_sorted(self) -> None:
        self.assertEqual(tools.names(), ["broken", "echo"])

    def test_the_input_is_any_mapping_or_nothing(self) -> None:
        tools.call("echo")
        answer = tools.call("echo", MappingProxyType({"text": "é", "more": MappingProxyType({"a": (1,)})}))
        self.assertEqual((answer, self.seen), (Output("é"), [{}, {"text": "é", "more": {"a": [1]}}]))

    def test_input_that_is_not_a_json_object_starts_nothing(self) -> None:
        circle: dict[str, object] = {}
        circle["self"] = circle
        for input in ({"a": math.nan}, {"a": math.inf}, circle):
            self.assertRaises(ValueError, tools.start, "echo", input)
        for name, other in (("echo", {"a": b""}), ("echo", []), ("echo", "{}"), (1, {})):
            self.assertRaises(TypeError, tools.start, name, other)
        self.assertEqual(tools.wait(), [])

    def test_a_refusal_to_start_is_raised_at_once(self) -> None:
        self.assertRaisesRegex(ToolError, "^denied: .*`other`", tools.start, "other")

    def test_outcomes_that_arrive_while_another_is_awaited_are_kept(self) -> None:
        first, broken, last = (tools.start(name, {"text": name}) for name in ("echo", "broken", "echo"))
        self.assertFalse(first.is_done)
        self.assertEqual(last.result().text, "echo")
        self.assertEqual((first.is_done, first.result().text, tools.wait()), (True, "echo", []))
        self.assertRaisesRegex(ToolError, "^tool_error: It broke.$", broken.result)

    def test_a_result_waits_through_the_calls_that_finish_first(self) -> None:
        backends["tools"] = host = mock.Mock()
        host.start.side_effect = [-1, -2]
        host.wait.side_effect = [[(-2, Output("quick"))], [(-1, Output("slow"))]]
        slow, quick = tools.start("a"), tools.start("b")
        self.assertEqual((slow.result().text, quick.result().text), ("slow", "quick"))

    def test_wait_gives_each_call_once(self) -> None:
        started = {tools.start("echo"), tools.start("broken")}
        self.assertEqual((set(tools.wait()), tools.wait(0)), (started, []))

    def test_a_cancelled_call_raises_and_a_finished_one_keeps_its_result(self) -> None:
        cancelled, kept = tools.start("echo", {"text": "a"}), tools.start("echo", {"text": "b"})
        cancelled.cancel()
        self.assertEqual((cancelled.is_done, tools.wait()), (True, [kept]))
        kept.cancel()
        self.assertRaisesRegex(ToolError, "^cancelled: ", cancelled.result)
        self.assertEqual((kept.result().text, self.seen), ("b", [{"text": "b"}]))

    def test_a_call_that_the_host_does_not_know_raises_instead_of_looping(self) -> None:
        pending = tools.start("echo")
        with testing.host():
            self.assertRaisesRegex(ToolError, "^cancelled: ", pending.result)

    def test_a_timeout_is_rounded_up_and_kept_in_range(self) -> None:
        backends["tools"] = host = mock.Mock(**{"wait.return_value": []})
        longest = 4_294_967_000
        cases = {None: None, 0: 0, -1: 0, 1e-9: 1, 0.0015: 2, 2: 2000, math.inf: longest, 10**400: longest}
        for seconds, milliseconds in cases.items():
            tools.wait(seconds)
            host.wait.assert_called_with(milliseconds)
        self.assertRaises(ValueError, tools.wait, math.nan)

    def test_a_stand_in_fails_with_the_hosts_codes(self) -> None:
        errors = {
            "invalid_input": InvalidInput("No."),
            "denied": Denied("No."),
            "busy": ToolError("busy", "No."),
        }
        with testing.host(tools={code: raising(error) for code, error in errors.items()}):
            for code in errors:
                self.assertRaisesRegex(ToolError, f"^{code}: No.$", tools.call, code)

    def test_json_prefers_the_structured_result(self) -> None:
        self.assertEqual((Output("[1]", "[2]").json(), Output("[1]").json()), ([2], [1]))
        self.assertRaises(ValueError, Output("words").json)

    def test_an_error_survives_pickling_and_is_a_plain_failure(self) -> None:
        error = pickle.loads(pickle.dumps(ToolError("denied", "No.")))
        self.assertEqual((error.code, error.message, str(error)), ("denied", "No.", "denied: No."))
        self.assertIsInstance(error, Error)
        self.assertNotIsInstance(error, Denied)


class DeclarationsTest(unittest.TestCase):
    def test_calls_are_asked_for_as_a_json_array(self) -> None:
        with mock.patch.object(registry, "needs", []):
            need.calls("a_*", "Why")
            need.calls(("a", "b"), "Why", optional=True)
            for wrong in (None, [1]):
                self.assertRaisesRegex(DefinitionError, "names or patterns", need.calls, wrong, "Why")
            asked = [(each.target, each.optional) for each in registry.needs]
        self.assertEqual(asked, [('["a_*"]', False), ('["a", "b"]', True)])

    def test_a_tool_can_say_that_it_runs_programs(self) -> None:
        with mock.patch.object(registry, "tools", []):
            tool(runs_programs=True)(print)
            tool(exclusive=True)(print)
            flags = [(each.runs_programs, each.exclusive) for each in registry.tools]
        self.assertEqual(flags, [(True, False), (False, True)])


class OutputAndStateTest(unittest.TestCase):
    def test_output_takes_only_text(self) -> None:
        written: list[str] = []
        with testing.host(output=written):
            output.write("é")
            self.assertRaises(TypeError, output.write, b"a")
        self.assertEqual(written, ["é"])

    def test_state_is_not_saved_over_that_of_another_call(self) -> None:
        state = testing.ConversationState()
        with testing.host(conversation_state=state):
            self.assertEqual((conversation_state.load(), conversation_state.save(b"a")), (None, True))
            state.value = b"theirs"
            self.assertEqual((conversation_state.save(b"b"), conversation_state.load()), (False, b"theirs"))
            self.assertEqual((conversation_state.save(b"b"), state.value), (True, b"b"))

    def test_state_needs_the_grant_and_bytes_within_the_limit(self) -> None:
        with testing.host():
            self.assertRaisesRegex(Error, "no state", conversation_state.load)
        with testing.host(conversation_state=testing.ConversationState()):
            self.assertRaisesRegex(Error, "4 MiB", conversation_state.save, bytes(4 * 2**20 + 1))
            for wrong in ("text", 5):
                self.assertRaises(TypeError, conversation_state.save, wrong)
