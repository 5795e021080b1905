"""Every feature of an SDK. The Rust and TypeScript plugins beside this one pass the same cases."""

import json
import logging
import math
import os
import random
import time
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated

from toolcell import (
    Content,
    Context,
    Denied,
    Document,
    Error,
    Field,
    Image,
    InvalidInput,
    SearchResult,
    add_usage,
    config,
    discovery,
    fs,
    http,
    kv,
    models,
    need,
    tool,
    tools,
)

need.http("https://api.example.com", "Fetches from it")
need.write_dir("/data", "Copies files")
need.key_value("Keeps tallies")
need.env("UNITS", "Reports it", optional=True)
need.config("region", "Reports it", optional=True)
need.secret("https://api.example.com", "Signs in", optional=True)
need.file_setting("catalog", "Lists more tools", optional=True)
need.models("Asks one")
need.calls(["mock_*"], "Relays calls", optional=True)


@tool(read_only=True, examples=[{"text": "ab", "times": 2}])
def echo(text: str, times: Annotated[int, Field(minimum=1)] | None = None) -> str:
    """Returns its text.

    Args:
        text: What to return.
        times: How often. Once if left out.
    """
    return text * (times or 1)


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Line:
    item: Annotated[str, "What is ordered."]
    size: Annotated[Size, "Large costs twice as much."]
    price: Annotated[float, "Of a small one."]


@dataclass
class Bill:
    items: list[str]
    total: float


@tool(read_only=True)
def order(lines: list[Line]) -> Bill:
    """Adds up an order.

    Args:
        lines: What to add up.
    """
    total = sum(line.price * (2 if line.size is Size.LARGE else 1) for line in lines)
    return Bill([line.item for line in lines], total)


GIF = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;"


@tool(read_only=True)
def show() -> list[Content]:
    """Returns one of each kind of content."""
    add_usage("shown", 4)
    return [
        "a text",
        Image("image/gif", GIF),
        Document("text/plain", "a document", "notes.txt"),
        SearchResult("https://example.com/", "A title", ["a passage"]),
    ]


@tool(read_only=True)
def fail(how: str) -> None:
    """Fails on purpose.

    Args:
        how: `invalid_input`, `denied`, or anything else.
    """
    logging.warning("about to fail")
    if how == "invalid_input":
        raise InvalidInput("Give another.")
    if how == "denied":
        raise Denied("Not allowed.")
    raise Error("It broke.")


@tool(read_only=True)
def crash() -> None:
    """Meets an error that it does not handle."""
    raise OSError("nobody expected this")


@tool
def fetch(url: str) -> str:
    """Posts a name as JSON, and returns the reply's status, `x-kind` header and text.

    Args:
        url: Where to post.
    """
    response = http.post(url, query={"q": "a b&c"}, headers={"x-client": "parity"}, json={"name": "é"})
    response.raise_for_status()
    return f"{response.status} {response.header('X-Kind') or 'none'} {response.text()}"


@tool(read_only=True)
def ask(prompt: str) -> str:
    """Asks a model.

    Args:
        prompt: What to ask.
    """
    return models.text(prompt).text


@tool(destructive=True, exclusive=True)
def copy(source: str, target: str) -> str:
    """Copies a file in upper case, and lists `/data`.

    Args:
        source: The file to read.
        target: The file to write.
    """
    fs.write(target, Path(source).read_text().upper())
    return " ".join(sorted(os.listdir("/data")))


@tool
def tally(key: str) -> str:
    """Adds one to a tally, moves `inbox` to `last`, and lists the keys.

    Args:
        key: Which tally.
    """
    count = kv.increment(key)
    if (value := kv.get("inbox")) is not None:
        kv.set("last", value)
        kv.delete("inbox")
    return f"{count}: {' '.join(kv.keys())}"


@tool
def rotate(path: str, expected: str) -> str:
    """Moves a file to `/data/old/log` and rewrites `/data/stale`, together.

    Args:
        path: The file to move.
        expected: What it must hold.
    """
    try:
        fs.commit(
            fs.Change("/data/stale", "é"),
            fs.Change("/data/old/log", expected, expected=fs.ABSENT, moved_from=path),
            fs.Change(path, None, expected=expected),
        )
    except fs.Conflict:
        return "conflict"
    return "rotated"


@tool
def push(item: str) -> int:
    """Adds to `items` and removes `inbox`, while another writer gets in first. Gives the number of tries.

    Args:
        item: What to add.
    """
    tries = 0

    def add(store: kv.Transaction) -> int:
        nonlocal tries
        items = store.get_json("items") or []
        tries += 1
        if tries == 1:
            kv.set_json("items", ["theirs"])
        store.set_json("items", [*items, item])
        store.delete("inbox")
        if not item:
            raise InvalidInput("Give an item.")
        return tries

    return kv.transaction(add)


@dataclass
class Call:
    name: Annotated[str, "The tool to call."]
    input: Annotated[str, "A JSON object, as text."]


@tool
def relay(calls: list[Call]) -> str:
    """Starts all the calls, and then gives a line for each: its text, or its error's code and message.

    Args:
        calls: What to call.
    """

    def start(call: Call) -> tools.Pending | tools.ToolError:
        try:
            return tools.start(call.name, json.loads(call.input))
        except tools.ToolError as error:
            return error

    def line(started: tools.Pending | tools.ToolError) -> str:
        try:
            return started.result().text if isinstance(started, tools.Pending) else str(started)
        except tools.ToolError as error:
            return str(error)

    return "\n".join(map(line, [start(call) for call in calls]))


UNSEEDED, SEEDED = random.Random(), random.Random(1)


@tool(read_only=True)
def roll() -> str:
    """Draws from two generators that were made at build time. Only Python has these."""
    return f"{UNSEEDED.random()} {SEEDED.random()}"


@tool(read_only=True)
def settings() -> str:
    """Reports `UNITS` and `region`."""
    print("printed")
    return f"{os.environ.get('UNITS', 'none')} {config.get('region') or 'none'}"


@tool(read_only=True)
def now() -> int:
    """Gives the whole seconds since 1970."""
    return int(time.time())


@dataclass
class Manner:
    greeting: Annotated[str | None, 'In place of "Hello".'] = None


@tool(read_only=True, idempotent=True)
def greet(context: Context[Manner], name: str) -> str:
    """Greets someone, as the caller's parameters say.

    Args:
        name: Whom to greet.
    """
    return f"{context.parameters.greeting or 'Hello'}, {name}"


API = "https://api.example.com"


@discovery.finder
class Catalog:
    """Finds `jobs/start`, and a tool for each line `NAME=JSON` of the file or URL in `catalog`."""

    def discover(self, request: discovery.Request) -> discovery.Found:
        if "catalog" in request.files:
            text = request.files["catalog"].decode()
        elif url := config.get("catalog"):
            text = http.get(url).raise_for_status().text()
        else:
            return discovery.Found()
        found = [
            discovery.FoundTool(
                "jobs/start",
                "Starts a job.",
                input_schema={"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
                binding={"path": "/jobs/"},
                destructive=True,
            ),
            discovery.FoundTool("broken", "Is skipped.", binding=math.nan),
        ]
        skipped = []
        for name, equals, value in (line.partition("=") for line in text.splitlines()):
            if not equals:
                skipped.append((name, "it has no value"))
                continue
            entry = discovery.FoundTool(
                name,
                "Gives an entry.",
                output_schema={"type": "object", "properties": {"value": {"type": "number"}}},
                binding=discovery.RawJson(value),
                read_only=True,
                idempotent=True,
            )
            found.append(entry)
        needs = (
            discovery.HttpNeed(API, "Runs jobs", methods=["PUT", "DELETE"], paths=["/jobs/{id}"]),
            discovery.SecretNeed(API, "Signs in", header="x-key", prefix="Key "),
        )
        return discovery.Found(found, skipped=skipped, needs=needs, name="catalog", version="7.0")

    def call(self, call: discovery.Call) -> str | discovery.Structured:
        if call.name != "jobs/start":
            value = discovery.RawJson(f'{{"value":{call.binding_json},"input":{call.input_json}}}')
            return discovery.Structured(value, call.name)
        url = API + call.binding["path"] + call.input["id"]
        http.send_if_stopped("DELETE", url, json={"why": "stopped"})
        return http.put(url).raise_for_status().text()
