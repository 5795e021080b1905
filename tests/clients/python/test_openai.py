"""The official OpenAI SDK, pointed at the host by OPENAI_BASE_URL."""

import unittest

import openai
import pydantic
from plans import RECITE, SCHEMA, STRUCTURED, assert_has, failing, tools_then_question

client = openai.OpenAI()
ASK = {"name": "ask", "parameters": SCHEMA, "strict": True}


class Time(pydantic.BaseModel):
    hour: int


def user(text):
    return {"role": "user", "content": text}


class Chat(unittest.TestCase):
    settings = {"model": "gpt-6", "tools": [{"type": "function", "function": ASK}]}

    def plain(self, messages):
        return client.chat.completions.create(**self.settings, messages=messages)

    def streamed(self, messages):
        usage = {"include_usage": True}
        with client.chat.completions.stream(
            **self.settings, messages=messages, stream_options=usage
        ) as stream:
            return stream.get_final_completion()

    def test_conversation(self):
        for send in [self.plain, self.streamed]:
            plan, results = tools_then_question()
            messages = [user(plan)]
            asked = send(messages)
            [call] = asked.choices[0].message.tool_calls
            self.assertEqual((call.function.name, call.function.arguments), ("ask", '{"text":"Well?"}'))
            self.assertEqual(asked.usage.completion_tokens, 6)
            self.assertEqual(asked.usage.server_tool_use, {"datetime_requests": 1})
            messages += [
                asked.choices[0].message,
                {"role": "tool", "tool_call_id": call.id, "content": "theirs"},
            ]
            answer = send(messages).choices[0].message
            assert_has(answer.content, results)
            assert_has(send([*messages, answer, user(RECITE)]).choices[0].message.content, results)

    def test_structured_output(self):
        request = {"model": "gpt-6", "response_format": Time, "messages": [user(STRUCTURED)]}
        request["extra_body"] = {"tools": [{"type": "toolcell:datetime"}]}
        self.assertEqual(client.chat.completions.parse(**request).choices[0].message.parsed, Time(hour=7))
        with client.chat.completions.stream(**request) as stream:
            self.assertEqual(stream.get_final_completion().choices[0].message.parsed, Time(hour=7))

    def test_a_failure_after_a_tool_ran_is_raised_and_not_retried(self):
        for send, failures in [(self.plain, [500] * 4), (self.streamed, ["late event"])]:
            with self.assertRaisesRegex(openai.APIError, "Overloaded"):
                send([user(failing("python", failures))])

    def test_models(self):
        self.assertIn("gpt-6", [model.id for model in client.models.list()])


class Responses(unittest.TestCase):
    settings = {"model": "gpt-6", "tools": [{"type": "function", **ASK}]}

    def plain(self, **request):
        return client.responses.create(**self.settings, **request)

    def streamed(self, **request):
        with client.responses.stream(**self.settings, **request) as stream:
            text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
            response = stream.get_final_response()
        self.assertEqual(text, response.output_text)
        return response

    def ask(self, send):
        plan, results = tools_then_question()
        asked = send(input=plan)
        [call] = [item for item in asked.output if item.type == "function_call"]
        self.assertEqual((call.name, asked.usage.output_tokens), ("ask", 6))
        self.assertEqual(asked.usage.server_tool_use, {"datetime_requests": 1})
        return (
            plan,
            asked,
            {"type": "function_call_output", "call_id": call.call_id, "output": "theirs"},
            results,
        )

    def test_whole_history(self):
        for send in [self.plain, self.streamed]:
            plan, asked, output, results = self.ask(send)
            history = [user(plan), *asked.output, output]
            answer = send(input=history)
            assert_has(answer.output_text, results)
            assert_has(send(input=[*history, *answer.output, user(RECITE)]).output_text, results)

    def test_previous_response_id(self):
        for send in [self.plain, self.streamed]:
            _, asked, output, results = self.ask(send)
            answer = send(input=[output], previous_response_id=asked.id)
            assert_has(send(input=RECITE, previous_response_id=answer.id).output_text, results)

    def test_structured_output(self):
        request = {"model": "gpt-6", "text_format": Time, "input": STRUCTURED}
        self.assertEqual(client.responses.parse(**request).output_parsed, Time(hour=7))
        with client.responses.stream(**request) as stream:
            self.assertEqual(stream.get_final_response().output_parsed, Time(hour=7))

    def test_a_failure_after_a_tool_ran_is_raised_and_not_retried(self):
        for send, failures in [(self.plain, [503] * 4), (self.streamed, ["late drop"])]:
            with self.assertRaises(openai.APIError):
                send(input=failing("python", failures))
