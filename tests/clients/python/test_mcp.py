"""The official MCP client, over each transport in each generation of the protocol."""

import asyncio
import base64
import os
import unittest
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

SITE = Path(os.environ["SITE"])
HTTP = os.environ["MCP_URL"]
STDIO = StdioServerParameters(
    command=os.environ["TOOLCELL"], args=["mcp", "--config", str(SITE / "toolcell.toml")]
)


class Cases:
    def connect(self):
        return Client(self.server, mode=self.mode, read_timeout_seconds=120)

    async def test_the_list_has_schemas_and_annotations(self):
        async with self.connect() as client:
            self.assertEqual(client.protocol_version, self.version)
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        self.assertEqual(
            list(tools), ["datetime", "raw_erase", "raw_list", "raw_media", "raw_say", "raw_typed"]
        )
        self.assertIn("timezones", tools["datetime"].input_schema["properties"])
        self.assertEqual(tools["raw_typed"].output_schema["required"], ["n"])
        self.assertEqual(tools["raw_say"].description, 'Says.\n\nExample inputs:\n{"mark":"a"}')
        for name, expected in [("datetime", (True, False, False)), ("raw_erase", (False, True, True))]:
            hints = tools[name].annotations
            self.assertEqual((hints.read_only_hint, hints.destructive_hint, hints.open_world_hint), expected)

    async def test_structured_content_conforms(self):
        async with self.connect() as client:
            result = await client.call_tool("raw_typed", {"content": [], "structured": '{"n": 1}'})
            self.assertEqual((result.structured_content, result.content[0].text), ({"n": 1}, '{"n":1}'))
            result = await client.call_tool("raw_list", {"content": [], "structured": "[1]"})
            self.assertEqual(result.content[0].text, "[1]")
            self.assertEqual(result.structured_content, None if self.mode == "legacy" else [1])
            for order in [{"structured": '{"n": "one"}'}, {}]:
                result = await client.call_tool("raw_typed", order)
                self.assertEqual((result.is_error, result.meta["toolcell/error"]), (True, "invalid_output"))

    async def test_images_and_documents_arrive(self):
        async with self.connect() as client:
            image, title, document, found = (await client.call_tool("raw_media")).content
        self.assertEqual((image.mime_type, base64.b64decode(image.data)[:4]), ("image/png", b"\x89PNG"))
        self.assertEqual((title.text, document.resource.mime_type), ("Document: A title", "application/pdf"))
        self.assertEqual(base64.b64decode(document.resource.blob)[:4], b"%PDF")
        self.assertEqual(found.text, "Title: Found\nSource: https://example.com/\na passage\n")

    async def test_a_failure_is_a_result_and_an_unknown_tool_is_not(self):
        async with self.connect() as client:
            result = await client.call_tool("datetime", {"timezones": 5})
            self.assertTrue(result.is_error)
            self.assertIn("`timezones`", result.content[0].text)
            result = await client.call_tool("raw_say", {"fail": ["failed", "no \x1b[2J luck"]})
            self.assertEqual((result.is_error, result.meta["toolcell/error"]), (True, "tool_error"))
            self.assertRegex(result.content[0].text, r"^no \\.*luck$")
            with self.assertRaisesRegex(MCPError, "Did you mean `datetime`"):
                await client.call_tool("datetim")

    async def test_cancelling_a_call_frees_its_slot(self):
        word = type(self).__name__
        async with self.connect() as client, asyncio.timeout(120):
            call = asyncio.create_task(client.call_tool("raw_say", {"mark": word, "wait_for": "never"}))
            while word not in (SITE / "data/board").read_text():
                await asyncio.sleep(0.01)
            call.cancel()
            while (await client.call_tool("raw_say")).is_error:
                await asyncio.sleep(0.01)
            self.assertTrue(call.cancelled())


class StatelessHttp(Cases, unittest.IsolatedAsyncioTestCase):
    server, mode, version = HTTP, "auto", "2026-07-28"


class SessionHttp(Cases, unittest.IsolatedAsyncioTestCase):
    server, mode, version = HTTP, "legacy", "2025-11-25"


class StatelessStdio(Cases, unittest.IsolatedAsyncioTestCase):
    server, mode, version = STDIO, "auto", "2026-07-28"


class SessionStdio(Cases, unittest.IsolatedAsyncioTestCase):
    server, mode, version = STDIO, "legacy", "2025-11-25"
