"""Sends one plan in each API, whole and streamed, and prints each text and its counters."""

import json
import sys

import anthropic
import openai

claude, gpt = anthropic.Anthropic(max_retries=0), openai.OpenAI(max_retries=0)


def messages_api(request, plan, streams):
    request = {**request, "max_tokens": 1024, "messages": [{"role": "user", "content": plan}]}
    if streams:
        with claude.messages.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = claude.messages.create(**request)
    return "".join(block.text for block in reply.content if block.type == "text"), reply.usage


def chat_api(request, plan, streams):
    request = {**request, "messages": [{"role": "user", "content": plan}]}
    if not streams:
        reply = gpt.chat.completions.create(**request)
        return reply.choices[0].message.content, reply.usage
    chunks = list(gpt.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}))
    text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
    return text, chunks[-1].usage


def responses_api(request, plan, streams):
    if streams:
        with gpt.responses.stream(**request, input=plan) as stream:
            reply = stream.get_final_response()
    else:
        reply = gpt.responses.create(**request, input=plan)
    return reply.output_text, reply.usage


ways = [(api, streams) for api in [messages_api, chat_api, responses_api] for streams in [False, True]]
for number, (api, streams) in enumerate(ways):
    request = {"model": "model", "tools": json.loads(sys.argv[1])}
    text, usage = api(request, sys.argv[2].replace("{n}", str(number)), streams)
    print(json.dumps([text, usage.to_dict().get("server_tool_use", {})]))
