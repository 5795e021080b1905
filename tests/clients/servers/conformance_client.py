"""The client that MCP's conformance suite runs: it adds the suite's server, and calls its tools.

conformance client --command 'python conformance_client.py /path/to/toolcell' --scenario tools_call

If TOOLCELL_COMPILED names the `compiled` folder of a host's state, the bridge is not compiled again.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import urlopen

PLUGIN = "suite"
toolcell, url = str(Path(sys.argv[1]).resolve()), sys.argv[-1]
scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))


def run(folder: str, *arguments: str) -> str:
    command = [toolcell, *arguments]
    return subprocess.run(
        command, cwd=folder, check=True, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ).stdout


def calls(schemas: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    match scenario:
        case "json-schema-ref-no-deref":
            return []
        case _ if scenario.startswith("auth/"):
            return [(name, {}) for name in schemas]
        case "tools_call":
            return [("add_numbers", {"a": 2, "b": 3})]
        case "http-custom-headers":
            # The suite gives null for a boolean, which the tool's own schema forbids. Both mean no header.
            return [
                (
                    call["name"],
                    {name: value for name, value in call["arguments"].items() if value is not None},
                )
                for call in context["toolCalls"]
            ]
        case "json-schema-2020-12-preservation":
            return [("json_schema_echo", {"schema": schemas["json_schema_2020_12_tool"]})]
        case (
            "sse-retry"
            | "sep-2322-client-request-state"
            | "http-standard-headers"
            | "http-invalid-tool-headers"
        ):
            # Every tool is called, so that the suite sees one that should have been skipped.
            return [
                (name, dict.fromkeys(schema.get("required", []), "a")) for name, schema in schemas.items()
            ]
    sys.exit(f"The scenario {scenario} does not apply to the bridge.")


with tempfile.TemporaryDirectory() as folder:
    # With no config file, the default built-ins would be listed too.
    config = Path(folder, "toolcell.toml")
    config.touch()
    if compiled := os.environ.get("TOOLCELL_COMPILED"):
        Path(folder, ".toolcell").mkdir(mode=0o700)
        shutil.copytree(compiled, Path(folder, ".toolcell/compiled"), copy_function=os.link)
    origin = urlsplit(url)._replace(path="").geturl()
    add = [toolcell, "add", f"mcp:{url}", "--name", PLUGIN, "--grant", "all", "--safe-to-send", origin]
    if scenario.startswith("auth/"):
        # The suite's sign-in page redirects at once, so fetching it is all that a browser would do.
        browser = Path(folder, "browser")
        browser.write_text(
            f"#!{sys.executable}\nimport sys, urllib.request as web\nweb.urlopen(sys.argv[1])\n"
        )
        browser.chmod(0o700)
        os.environ["BROWSER"] = str(browser)
        add.append("--login")
    if "client_secret" in context:
        os.environ["CLIENT_SECRET"] = context["client_secret"]
        add += ["--client-id", context["client_id"], "--client-secret", "CLIENT_SECRET"]
        # An operator who has registered a client knows where.
        with urlopen(f"{origin}/.well-known/oauth-protected-resource/mcp") as metadata:
            add += ["--issuer", json.load(metadata)["authorization_servers"][0]]
    added = subprocess.run(add, cwd=folder, text=True, stdin=subprocess.DEVNULL, capture_output=True)
    if added.returncode:
        # These servers list no tools, so `add` stops once it has asked for them.
        is_expected = scenario in ("initialize", "request-metadata") and "found no tools" in added.stderr
        sys.exit(0 if is_expected else added.stderr)
    # The suite's tools have no annotations, so each would wait for a person.
    config.write_text(
        config.read_text().replace(f"[plugins.{PLUGIN}]\n", f"[plugins.{PLUGIN}]\napproval = []\n")
    )
    listed = json.loads(run(folder, "tools", "--json", "--format", "anthropic"))
    schemas = {tool["name"].removeprefix(f"{PLUGIN}_"): tool["input_schema"] for tool in listed}
    for name, arguments in calls(schemas):
        print(run(folder, "call", f"{PLUGIN}_{name}", json.dumps(arguments)))
