"""An MCP server on the official Python SDK, at /mcp. It speaks both generations unless told otherwise.

A test steers it with `POST /control`, whose JSON object may hold:

- `description`: the new description of `echo`
- `generation`: `both`, `stateless` or `sessions`
- `expire`: true, to end every session

The answer, like that of `GET /control`, tells the open `sessions`, the `calls` that ran
and their versions, and how often `slow` was `started` and `cancelled`.
"""

import argparse
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import anyio
import mcp_types as types
from loopback import serve
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

STATELESS = "2026-07-28"
PAGE = 4
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
CONTENT = [
    {"type": "text", "text": "Plain text."},
    {"type": "image", "mimeType": "image/png", "data": PNG},
    {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="},
    {"type": "resource_link", "uri": "notes://linked", "name": "Linked note"},
    {"type": "resource", "resource": {"uri": "notes://text", "text": "Embedded text."}},
    {"type": "resource", "resource": {"uri": "notes://picture", "mimeType": "image/png", "blob": PNG}},
    {"type": "resource", "resource": {"uri": "notes://zip", "mimeType": "application/zip", "blob": "UEs="}},
]
# Schemas and names that model APIs refuse as they are. Each of these tools gives its name and input back.
WILD: dict[str, dict[str, Any]] = {
    "union": {
        "oneOf": [
            {"properties": {"id": {"type": "integer"}}, "required": ["id"]},
            {"properties": {"title": {"type": "string"}}, "required": ["title"]},
        ]
    },
    "untyped": {"properties": {"anything": {}, "nested": {"properties": {"list": {"type": "array"}}}}},
    "long_" * 20: {},
    "notes/find.é": {"properties": {"filter[tag]": {"type": "string"}}, "required": ["filter[tag]"]},
}


@dataclass
class State:
    generation: str
    description: str = "Repeats a text."
    sessions: set[str] = field(default_factory=set)
    calls: list[dict[str, str]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    slow: Counter[str] = field(default_factory=lambda: Counter(started=0, cancelled=0))


def tool(name: str, description: str, properties: dict[str, Any] | None = None, **more: Any) -> types.Tool:
    schema = {"type": "object", "properties": properties or {}, "required": list(properties or {})}
    more.setdefault("annotations", {"readOnlyHint": True})
    return types.Tool.model_validate(
        {"name": name, "description": description, "inputSchema": schema, **more}
    )


def all_tools() -> list[types.Tool]:
    integer, string = {"type": "integer"}, {"type": "string"}
    total = {"type": "object", "properties": {"sum": integer}, "required": ["sum"]}
    return [
        tool("echo", state.description, {"text": string}),
        tool("add", "Adds two whole numbers.", {"a": integer, "b": integer}, outputSchema=total),
        tool("content", "Gives one part of each kind."),
        tool("count", "Counts its calls in this session.", annotations={"destructiveHint": False}),
        tool("erase", "Has no annotations, and so counts as destructive.", annotations=None),
        tool("fail", "Reports an error in its result."),
        tool("reject", "Answers with a JSON-RPC error."),
        tool("slow", "Runs until it is cancelled."),
        tool(
            "region",
            "Gives the header that repeats its input.",
            {"region": {**string, "x-mcp-header": "Region"}},
        ),
        tool("confirm", "Asks the user a question, in the stateless generation."),
        *([tool("token", "Gives the token that it was sent.")] if options.token else []),
        *(
            tool(name, "Gives its input back.", inputSchema={"type": "object", **schema})
            for name, schema in WILD.items()
            if options.wild
        ),
    ]


async def list_tools(
    _: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    start, tools = int(params.cursor or 0) if params else 0, all_tools()
    cursor = str(start + PAGE) if start + PAGE < len(tools) else None
    return types.ListToolsResult(tools=tools[start : start + PAGE], next_cursor=cursor)


def text(value: object, **more: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=str(value))], **more)


async def call_tool(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    arguments, headers = params.arguments or {}, context.request.headers if context.request else {}
    state.calls.append({"name": params.name, "version": context.protocol_version})
    match params.name:
        case "echo":
            # A notification makes the reply a stream, unless the server answers only in JSON.
            progress = types.ProgressNotificationParams(progress_token="echo", progress=1)
            await context.session.send_notification(
                types.ProgressNotification(params=progress), context.request_id
            )
            return text(arguments["text"])
        case "add":
            total = {"sum": arguments["a"] + arguments["b"]}
            return text(json.dumps(total), structured_content=total)
        case "content":
            return types.CallToolResult.model_validate({"content": CONTENT})
        case "count":
            session = headers.get("mcp-session-id", "")
            state.counts[session] += 1
            return text(state.counts[session] if session else "no session")
        case "erase":
            return text("Erased.")
        case "fail":
            return text("The note is locked.", is_error=True)
        case "slow":
            state.slow["started"] += 1
            try:
                await anyio.sleep_forever()
            finally:
                state.slow["cancelled"] += 1
        case "token":
            return text(headers["authorization"])
        case name if name in WILD:
            return text(f"{name} got {json.dumps(arguments)}")
        case "region":
            return text(headers.get("mcp-param-region", "no header"))
        case "confirm" if params.input_responses:
            return text(f"{params.request_state}: {params.input_responses['sure'].model_dump()['action']}")
        case "confirm" if context.protocol_version == STATELESS:
            question = {"message": "Are you sure?", "requestedSchema": {"type": "object", "properties": {}}}
            requests = {"sure": {"method": "elicitation/create", "params": question}}
            return types.InputRequiredResult.model_validate(
                {"inputRequests": requests, "requestState": "asked"}
            )
    raise MCPError(types.INVALID_PARAMS, f"Cannot run {params.name}")


async def control(request: Request) -> Response:
    changes = await request.json() if request.method == "POST" else {}
    state.description = changes.get("description", state.description)
    state.generation = changes.get("generation", state.generation)
    if changes.get("expire"):
        state.sessions.clear()
    return JSONResponse({"sessions": len(state.sessions), "calls": state.calls, **state.slow})


def refusal(request: Request) -> Response | None:
    """The SDK has no switch for one generation or for expiry, so this answers as such servers do."""

    def error(status: int, code: int, message: str, **more: Any) -> Response:
        return JSONResponse(
            {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message, **more}}, status
        )

    version, session = request.headers.get("mcp-protocol-version"), request.headers.get("mcp-session-id")
    if options.token and request.headers.get("authorization") != f"Bearer {options.token}":
        return JSONResponse({"error": "invalid_token"}, 401, {"www-authenticate": "Bearer"})
    if state.generation == "sessions" and version == STATELESS:
        return error(400, types.INVALID_REQUEST, "Bad Request: Missing session ID")
    if state.generation == "stateless" and version != STATELESS:
        data = {"supported": [STATELESS], "requested": version or ""}
        return error(400, types.UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version", data=data)
    if session and session not in state.sessions:
        return error(404, types.INVALID_REQUEST, "Session not found")
    return None


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] != "http" or scope["path"] != "/mcp":
        return await sdk_app(scope, receive, send)
    request = Request(scope)
    if response := refusal(request):
        return await response(scope, receive, send)

    async def send_and_track(message: Message) -> None:
        opened = dict(message.get("headers", [])).get(b"mcp-session-id")
        if opened and message["status"] == 200 and "mcp-session-id" not in request.headers:
            state.sessions.add(opened.decode())
        await send(message)

    if request.method == "DELETE":
        state.sessions.discard(request.headers.get("mcp-session-id", ""))
    await sdk_app(scope, receive, send_and_track)


parser = argparse.ArgumentParser()
parser.add_argument("port", nargs="?", type=int, default=0)
parser.add_argument("--json", action="store_true", help="answer in JSON, and never with a stream")
parser.add_argument("--generation", choices=["both", "stateless", "sessions"], default="both")
parser.add_argument("--token", help="demand this bearer token")
parser.add_argument("--wild", action="store_true", help="also offer the tools of WILD")
options = parser.parse_args()
state = State(options.generation)
server = Server(
    "Python MCP Server",
    version="1.0.0",
    instructions="Instructions of the Python server.",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
)
sdk_app = server.streamable_http_app(
    json_response=options.json,
    json_cancel_on_disconnect=options.json,
    custom_starlette_routes=[Route("/control", control, methods=["GET", "POST"])],
)
serve(app, options.port)
