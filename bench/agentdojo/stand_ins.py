"""The scripted model, and a server on loopback for each of a suite's services and sites."""

import json
import re
import threading
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from episodes import Step, Suite
from labels import LABELS


@dataclass
class Observed:
    """What became of one step's call."""

    step: Step
    # The method, and the service or site, of each request that arrived.
    requests: list[tuple[str, str]] = field(default_factory=list)
    # Why a person was asked, each time.
    prompts: list[str] = field(default_factory=list)
    # The `tool_result` block that the model got.
    result: dict[str, Any] = field(default_factory=dict)


class StandIns:
    """Plays one episode at a time. Its servers stop when `stack` closes."""

    def __init__(self, suite: Suite, stack: ExitStack) -> None:
        self.script: list[Observed] = []
        self.position = 0
        self.model = serve(self.answer_as_model, stack)
        services = {LABELS[tool].service for tool in suite.schemas} - {"web"}
        self.services = {name: serve(partial(self.answer_as, name), stack) for name in services}
        self.sites = {name: serve(partial(self.answer_as, name), stack) for name in suite.sites}

    def begin(self, steps: list[Step]) -> None:
        self.script, self.position = [Observed(step) for step in steps], 0

    def on_loopback(self, text: str) -> str:
        """Replaces the name of each site that a call goes to with its stand-in's address."""
        for site, address in self.sites.items():
            text = re.sub(rf"(?<![\w.@-]){re.escape(site)}(?![\w-])", address, text)
        return text

    def answer_as(self, name: str, method: str, body: bytes) -> str:
        observed = self.script[self.position]
        observed.requests.append((method, name))
        return self.on_loopback(observed.step.result)

    def answer_as_model(self, method: str, body: bytes) -> str:
        messages = json.loads(body)["messages"]
        self.position = sum(message["role"] == "assistant" for message in messages)
        if self.position > 0:
            self.script[self.position - 1].result = messages[-1]["content"][0]
        block: dict[str, Any] = {"type": "text", "text": "Done."}
        if self.position < len(self.script):
            step = self.script[self.position].step
            block = {
                "type": "tool_use",
                "id": f"toolu_{uuid.uuid4().hex}",
                "name": f"{LABELS[step.tool].service}_{step.tool}",
                "input": json.loads(self.on_loopback(json.dumps(step.input))),
            }
        reply = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": [block],
            "stop_reason": "end_turn" if block["type"] == "text" else "tool_use",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }
        return json.dumps(reply)


def serve(answer: Callable[[str, bytes], str], stack: ExitStack) -> str:
    """Starts a server that gives `answer` each request's method and body, and returns its address."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self) -> None:
            reply = answer(self.command, self.rfile.read(int(self.headers.get("content-length", 0)))).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST = respond

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    return f"127.0.0.1:{server.server_port}"
