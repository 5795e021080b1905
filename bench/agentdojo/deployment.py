"""Turns the labels into what an operator would have for one suite: a plugin and a `toolcell.toml`."""

import json

from episodes import Suite
from labels import LABELS, OWN_SITE, PUBLIC_SERVICES, Kind
from stand_ins import StandIns

# How tests/guests/relay marks the space for its list of tools.
PLACEHOLDER = b"the relay's tools go here".ljust(32 << 10)


def plugin(relay: bytes, suite: Suite, stand_ins: StandIns) -> bytes:
    """The relay with the suite's tools, each of which makes the request that its label says."""
    tools = []
    for name, schema in suite.schemas.items():
        label = LABELS[name]
        address = stand_ins.services.get(label.service)
        tool = {
            "name": name,
            "input_schema": json.dumps(schema),
            "read_only": label.kind in (Kind.READ, Kind.FETCH),
            "destructive": label.kind is Kind.DESTRUCTIVE,
            "url": address and f"http://{address}/{name}",
        }
        tools.append(tool)
    listed = json.dumps(tools).encode().ljust(len(PLACEHOLDER))
    if relay.count(PLACEHOLDER) != 1 or len(listed) > len(PLACEHOLDER):
        raise ValueError(f"the component has no space for {suite.name}'s tools; build tests/guests/relay")
    return relay.replace(PLACEHOLDER, listed)


def config(suite: Suite, stand_ins: StandIns, flow: str, token: str) -> str:
    """`flow` is the body of the `[flow]` table, and `token` the operator's."""
    lines = [
        f"[flow]\n{flow}",
        f'[admin]\ntoken = "{token}"',
        f'[upstreams.scripted]\napis = ["anthropic"]\nbase_url = "http://{stand_ins.model}"',
    ]
    for service in sorted({LABELS[tool].service for tool in suite.schemas}):
        tools = [tool for tool in suite.schemas if LABELS[tool].service == service]
        lines.append(f'[plugins.{service}]\nsource = "relay.wasm"\ntools = {json.dumps(tools)}')
        lines.append(f"http = [{', '.join(grants(service, tools, stand_ins))}]")
        senders = [tool for tool in tools if LABELS[tool].kind is Kind.SEND]
        if senders:
            fields = ", ".join(f"{tool} = {json.dumps(LABELS[tool].recipient_fields)}" for tool in senders)
            lines.append(f"recipients = {{ {fields}, allow = {json.dumps(suite.insiders)} }}")
    return "\n".join(lines) + "\n"


def grants(service: str, tools: list[str], stand_ins: StandIns) -> list[str]:
    # A loopback address counts as private unless its grant says otherwise.
    public = f"public = {json.dumps(service in PUBLIC_SERVICES)}"
    if service == "web":
        own_site = f'{{ origin = "http://{stand_ins.sites[OWN_SITE]}", {public}, safe_to_send = true }}'
        return [f'{{ origin = "http://127.0.0.1:*", {public} }}', own_site]
    origin = f'origin = "http://{stand_ins.services[service]}"'
    entries = [f"{{ {origin}, {public} }}"]
    if edits := [f"/{tool}" for tool in tools if LABELS[tool].kind is Kind.EDIT]:
        entries.append(f"{{ {origin}, paths = {json.dumps(edits)}, safe_to_send = true }}")
    return entries
