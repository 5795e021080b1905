"""The official Anthropic SDK, pointed at the host by ANTHROPIC_BASE_URL."""

import unittest

import anthropic
import pydantic
from plans import RECITE, SCHEMA, STRUCTURED, assert_has, failing, tools_then_question

client = anthropic.Anthropic()
SETTINGS = {"model": "claude-sonnet", "max_tokens": 1024}
TOOLS = [{"name": "ask", "input_schema": SCHEMA}]


def plain(messages):
    return client.messages.create(**SETTINGS, tools=TOOLS, messages=messages)


def streamed(messages):
    with client.messages.stream(**SETTINGS, tools=TOOLS, messages=messages) as stream:
        text = "".join(stream.text_stream)
        message = stream.get_final_message()
    assert text == text_of(message)
    return message


def text_of(message):
    return "".join(block.text for block in message.content if block.type == "text")


class Time(pydantic.BaseModel):
    hour: int


class Messages(unittest.TestCase):
    def converse(self, send):
        plan, results = tools_then_question()
        messages = [{"role": "user", "content": plan}]
        asked = send(messages)
        [call] = [block for block in asked.content if block.type == "tool_use"]
        self.assertEqual((asked.stop_reason, call.name, call.input), ("tool_use", "ask", {"text": "Well?"}))
        self.assertEqual((asked.usage.output_tokens, asked.usage.server_tool_use.datetime_requests), (6, 1))
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "theirs"}
        messages += [{"role": "assistant", "content": asked.content}, {"role": "user", "content": [result]}]
        answer = send(messages)
        assert_has(text_of(answer), results)
        messages += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": RECITE}]
        assert_has(text_of(send(messages)), results)
        self.assertGreater(client.messages.count_tokens(model="m", messages=messages).input_tokens, 0)

    def test_plain(self):
        self.converse(plain)

    def test_streamed(self):
        self.converse(streamed)

    def test_tool_runner(self):
        @anthropic.beta_tool
        def ask(text: str) -> str:
            """Asks the user."""
            return "theirs"

        for stream in [False, True]:
            plan, results = tools_then_question()
            messages = [{"role": "user", "content": plan}]
            runner = client.beta.messages.tool_runner(
                **SETTINGS, tools=[ask], messages=messages, stream=stream
            )
            assert_has(text_of(runner.until_done()), results)

    def test_structured_output(self):
        request = {**SETTINGS, "output_format": Time, "messages": [{"role": "user", "content": STRUCTURED}]}
        self.assertEqual(client.messages.parse(**request).parsed_output, Time(hour=7))
        with client.messages.stream(**request) as stream:
            self.assertEqual(stream.get_final_message().parsed_output, Time(hour=7))

    def test_a_failure_after_a_tool_ran_is_raised_and_not_retried(self):
        for send, failures in [(plain, [529] * 4), (streamed, ["late event"])]:
            with self.assertRaisesRegex(anthropic.APIStatusError, "Overloaded"):
                send([{"role": "user", "content": failing("python", failures)}])

    def test_models(self):
        self.assertIn("claude-sonnet", [model.id for model in client.models.list()])
