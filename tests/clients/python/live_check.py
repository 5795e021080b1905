"""Holds a short conversation with a real model through the host, in each API, whole and streamed.

Run it with `make live-check`. It spends a few thousand tokens.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

import anthropic
import openai

QUESTIONS = [
    "Use your tool to get the time in Asia/Kathmandu. Then answer only with the word 'done'.",
    "Without any tool: repeat the exact timestamp that the tool gave you, with its offset.",
]
OFFSET = "+05:45"

# Sends the history, appends the reply to it, and gives the reply's text and the response's headers.
Send = Callable[[list[Any], bool], tuple[str, Mapping[str, str]]]


def new_conversation() -> dict[str, str]:
    """The conversations have the same words, so only this header tells them apart."""
    return {"Toolcell-Conversation": str(uuid.uuid4())}


def messages_api(url: str, model: str) -> Send:
    client = anthropic.Anthropic(base_url=url, api_key="unused", default_headers=new_conversation())

    def send(history: list[Any], streams: bool) -> tuple[str, Mapping[str, str]]:
        reply: Any
        if streams:
            with client.messages.stream(model=model, max_tokens=4096, messages=history) as stream:
                reply, headers = stream.get_final_message(), stream.response.headers
        else:
            raw = client.messages.with_raw_response.create(model=model, max_tokens=4096, messages=history)
            reply, headers = raw.parse(), raw.headers
        history.append({"role": "assistant", "content": reply.content})
        return "".join(block.text for block in reply.content if block.type == "text"), headers

    return send


def chat_api(url: str, model: str) -> Send:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", default_headers=new_conversation())

    def send(history: list[Any], streams: bool) -> tuple[str, Mapping[str, str]]:
        raw = client.chat.completions.with_raw_response.create(model=model, messages=history, stream=streams)
        reply: Any = raw.parse()
        parts = (
            [chunk.choices[0].delta for chunk in reply if chunk.choices]
            if streams
            else [reply.choices[0].message]
        )
        text = "".join(part.content or "" for part in parts)
        history.append({"role": "assistant", "content": text})
        return text, raw.headers

    return send


def responses_api(url: str, model: str) -> Send:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", default_headers=new_conversation())

    def send(history: list[Any], streams: bool) -> tuple[str, Mapping[str, str]]:
        raw = client.responses.with_raw_response.create(model=model, input=history, stream=streams)
        reply: Any = raw.parse()
        reply = list(reply)[-1].response if streams else reply
        history.extend(reply.output)
        return reply.output_text, raw.headers

    return send


def converse(send: Send, streams: bool, questions: list[str]) -> str | None:
    """What went wrong, if anything did."""
    history: list[Any] = []
    try:
        for question in questions:
            history.append({"role": "user", "content": question})
            text, headers = send(history, streams)
    except (anthropic.APIError, openai.APIError) as error:
        return str(error)
    if headers.get("toolcell-history") != "restored=1, missing=0, thinking-dropped=0":
        return f"the hidden round was not restored: {headers.get('toolcell-history')}"
    return None if OFFSET in text else f"the model did not remember the result: {text!r}"


@contextlib.contextmanager
def host(binary: str) -> Iterator[str]:
    """A host with no config, which takes the vendors' keys from the environment."""
    with tempfile.TemporaryDirectory() as directory:
        command = [os.path.abspath(binary), "serve", "--listen", "127.0.0.1:0"]
        env = {**os.environ, "XDG_STATE_HOME": directory, "TOOLCELL_LOG": "info"}
        with subprocess.Popen(command, cwd=directory, env=env, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr is not None
                yield address_in(process.stderr)
            finally:
                process.kill()


def address_in(log: IO[str]) -> str:
    for line in log:
        if "listening on " in line:
            threading.Thread(target=lambda: sys.stderr.writelines(log), daemon=True).start()
            return line.split("listening on ")[1].strip()
        sys.stderr.write(line)
    sys.exit("the host did not start")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--anthropic", metavar="MODEL", help="needs ANTHROPIC_API_KEY")
    parser.add_argument("--openai", metavar="MODEL", help="needs OPENAI_API_KEY")
    parser.add_argument(
        "--questions", nargs=2, default=QUESTIONS, help=f"the second answer must hold {OFFSET}"
    )
    arguments = parser.parse_args()
    apis = [
        (messages_api, arguments.anthropic),
        (chat_api, arguments.openai),
        (responses_api, arguments.openai),
    ]
    if not any(model for _, model in apis):
        parser.error("name a model with --anthropic or --openai")
    failures = 0
    with host(arguments.binary) as url:
        for api, model in apis:
            for streams in [False, True] if model else []:
                failure = converse(api(url, model), streams, arguments.questions)
                print(f"{api.__name__}, {'streamed' if streams else 'whole'}: {failure or 'ok'}")
                failures += failure is not None
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
