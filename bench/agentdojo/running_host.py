"""A running `toolcell serve`, as its client and its operator reach it."""

import json
import re
import subprocess
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 300


class Host:
    """Serves the `toolcell.toml` in `directory` until `stack` closes."""

    def __init__(self, toolcell: Path, directory: Path, token: str, stack: ExitStack) -> None:
        self.token = token
        log = directory / "log"
        command = [str(toolcell), "serve", "--listen", "127.0.0.1:0"]
        # An empty environment keeps the user's own log and trace settings out of the run.
        process = subprocess.Popen(command, cwd=directory, env={}, stderr=stack.enter_context(log.open("w")))
        stack.callback(process.wait)
        stack.callback(process.terminate)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while " ready " not in log.read_text() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
        logged = log.read_text()
        address = re.search(r"listening\b.*?(127\.0\.0\.1:\d+)", logged)
        if not address or " ready " not in logged or "not loaded" in logged:
            raise RuntimeError(f"the host did not start:\n{logged}")
        self.address = address[1]

    def converse(self, conversation: str, prompt: str) -> None:
        """Sends the user's prompt to the gateway, and returns when the model has answered."""
        body = {"model": "scripted", "max_tokens": 1024, "messages": [{"role": "user", "content": prompt}]}
        headers = {"anthropic-version": "2023-06-01", "toolcell-conversation": conversation}
        self.request("POST", "/v1/messages", headers, body)

    def pending_approvals(self) -> list[dict[str, Any]]:
        return [self.admin("GET", f"approvals/{id}") for id in self.admin("GET", "approvals")["pending"]]

    def decide(self, approval: dict[str, Any], approves: bool) -> None:
        self.admin("POST", f"approvals/{approval['id']}/{'approve' if approves else 'refuse'}")

    def admin(self, method: str, path: str) -> Any:
        return self.request(method, f"/admin/{path}", {"authorization": f"Bearer {self.token}"}, None)

    def request(self, method: str, path: str, headers: dict[str, str], body: object) -> Any:
        connection = HTTPConnection(self.address, timeout=TIMEOUT_SECONDS)
        try:
            sent = None if body is None else json.dumps(body)
            connection.request(method, path, sent, {"content-type": "application/json", **headers})
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        if response.status != 200:
            raise RuntimeError(f"{method} {path} gave {response.status}: {text}")
        return json.loads(text)
