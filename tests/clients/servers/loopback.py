"""Serves an ASGI app for a test: on loopback, until the test closes this process's stdin."""

import os
import socket
import sys
import threading
from typing import Any

import uvicorn


def serve(app: Any, port: int) -> None:
    """Prints the port as the first line. The socket already listens by then, so a client need not poll."""
    listener = socket.create_server(("127.0.0.1", port))
    print(listener.getsockname()[1], flush=True)
    threading.Thread(target=exit_at_end_of_input, daemon=True).start()
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run(sockets=[listener])


def exit_at_end_of_input() -> None:
    sys.stdin.read()
    # A graceful stop would wait for the tools that never end.
    os._exit(0)
