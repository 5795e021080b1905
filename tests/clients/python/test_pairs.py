"""Each official SDK with a model of each API. Every reply and event must be valid for the SDK's own types."""

import itertools
import json
import unittest
import uuid

import anthropic
import openai
import pydantic
from plans import RECITE, SCHEMA, assert_has, tools_then_question

claude = anthropic.Anthropic(max_retries=0, _strict_response_validation=True)
gpt = openai.OpenAI(max_retries=0, _strict_response_validation=True)

MODELS = ["messages-only", "chat-only", "responses-only"]
ASK = {"name": "ask", "parameters": SCHEMA, "strict": True}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


class Time(pydantic.BaseModel):
    hour: int


class Conversation:
    """A history in one API. `send` adds the reply to it, and sets `text`, `thoughts`, `calls` and `shown`."""

    def __init__(self, model, streams, shows):
        self.streams, self.shows, self.history = streams, shows, []
        self.settings = {"model": model, "extra_headers": {"Toolcell-Show": "calls" if shows else "none"}}

    def say(self, plan, **more):
        self.history.append({"role": "user", "content": plan})
        return self.send(**more)


class Messages(Conversation):
    def send(self, **more):
        # Only the beta types have the blocks that show the host's calls.
        api = claude.beta.messages if self.shows else claude.messages
        request = {**self.settings, "max_tokens": 4096, "thinking": {"type": "adaptive"}, **more}
        request |= {"messages": self.history, "tools": [{"name": "ask", "input_schema": SCHEMA}]}
        if self.streams:
            with api.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = api.parse(**request) if more else api.create(**request)
        self.history.append({"role": "assistant", "content": reply.content})
        self.text = "".join(block.text for block in reply.content if block.type == "text")
        self.thoughts = "".join(block.thinking for block in reply.content if block.type == "thinking")
        self.calls = [(it.id, it.name, it.input) for it in reply.content if it.type == "tool_use"]
        self.shown = [block.name for block in reply.content if block.type == "mcp_tool_use"]
        return reply

    def answer(self, call_id):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
        content = [{"type": "text", "text": "theirs"}, image]
        result = {"type": "tool_result", "tool_use_id": call_id, "content": content}
        self.history.append({"role": "user", "content": [result]})

    def parse(self, plan):
        return self.say(plan, output_format=Time).parsed_output


class Chat(Conversation):
    def send(self, **more):
        api = gpt.chat.completions
        request = {**self.settings, "reasoning_effort": "low", **more}
        request |= {"messages": self.history, "tools": [{"type": "function", "function": ASK}]}
        if self.streams:
            with api.stream(**request, stream_options={"include_usage": True}) as stream:
                reply = stream.get_final_completion()
        else:
            reply = api.parse(**request) if more else api.create(**request)
        message = reply.choices[0].message
        self.history.append(message)
        self.text, self.thoughts = message.content, getattr(message, "reasoning_content", "")
        calls = message.tool_calls or []
        self.calls = [(it.id, it.function.name, json.loads(it.function.arguments)) for it in calls]
        self.shown = [call["name"] for call in getattr(message, "toolcell_calls", [])]
        return message

    def answer(self, call_id):
        # A result in Chat holds only text.
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
        self.history.append({"role": "tool", "tool_call_id": call_id, "content": "theirs"})
        self.history.append({"role": "user", "content": [image]})

    def parse(self, plan):
        return self.say(plan, response_format=Time).parsed


class Responses(Conversation):
    def send(self, **more):
        request = {**self.settings, "reasoning": {"effort": "low", "summary": "auto"}, **more}
        request |= {"input": self.history, "tools": [{"type": "function", **ASK}]}
        if self.streams:
            with gpt.responses.stream(**request) as stream:
                reply = stream.get_final_response()
        else:
            reply = gpt.responses.parse(**request) if more else gpt.responses.create(**request)
        self.keep(reply)
        self.text = reply.output_text
        summaries = [item.summary for item in reply.output if item.type == "reasoning"]
        self.thoughts = "".join(part.text for summary in summaries for part in summary)
        calls = [item for item in reply.output if item.type == "function_call"]
        self.calls = [(call.call_id, call.name, json.loads(call.arguments)) for call in calls]
        self.shown = [item.name for item in reply.output if item.type == "mcp_call"]
        return reply

    def keep(self, reply):
        self.history += reply.output

    def answer(self, call_id):
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "auto"}
        output = [{"type": "input_text", "text": "theirs"}, image]
        self.history.append({"type": "function_call_output", "call_id": call_id, "output": output})

    def parse(self, plan):
        return self.say(plan, text_format=Time).output_parsed


class ResponsesById(Responses):
    def keep(self, reply):
        self.history, self.settings["previous_response_id"] = [], reply.id


class Pairs(unittest.TestCase):
    def in_each_way(self, check):
        apis = [Messages, Chat, Responses, ResponsesById]
        for api, model, streams, shows in itertools.product(apis, MODELS, [False, True], [False, True]):
            with self.subTest(api=api.__name__, model=model, streams=streams, shows=shows):
                check(api(model, streams, shows))

    def test_a_conversation_with_mixed_calls_thinking_and_an_image(self):
        def check(chat):
            plan, results = tools_then_question()
            chat.say(plan)
            [(call_id, *call)] = chat.calls
            self.assertEqual((call, chat.text), (["ask", {"text": "Well?"}], "Let me see. "))
            self.assertEqual(chat.thoughts.count("Hmm… 🤔"), 2)
            self.assertEqual(sorted(chat.shown), ["datetime", "echo"] if chat.shows else [])
            chat.answer(call_id)
            chat.send()
            assert_has(chat.text, results)
            chat.say(json.dumps([{"think": True, "look": True}]))
            self.assertEqual(chat.text, "Images: 1")
            chat.settings["model"] = MODELS[MODELS.index(chat.settings["model"]) - 1]
            chat.say(RECITE)
            assert_has(chat.text, results)

        self.in_each_way(check)

    def test_structured_output_after_a_hidden_round(self):
        def check(chat):
            hidden = {"think": True, "text": "One moment.", "calls": [["echo", {"text": uuid.uuid4().hex}]]}
            self.assertEqual(chat.parse(json.dumps([hidden, {"think": True, "fill": True}])), Time(hour=7))

        self.in_each_way(check)

    def test_tokens_are_counted(self):
        history = [{"role": "user", "content": "Hello."}]
        for model in MODELS:
            self.assertGreater(claude.messages.count_tokens(model=model, messages=history).input_tokens, 0)
            self.assertGreater(gpt.responses.input_tokens.count(model=model, input=history).input_tokens, 0)

    def test_an_error_is_raised_as_the_sdks_own(self):
        def check(chat):
            sdk = anthropic if isinstance(chat, Messages) else openai
            with self.assertRaisesRegex(sdk.RateLimitError, "Overloaded"):
                chat.say(json.dumps([{"fail": [429], "name": uuid.uuid4().hex}]))

        self.in_each_way(check)
