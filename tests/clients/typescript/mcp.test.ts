// The client that editors embed. It checks lists and results more strictly than the protocol asks.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { MCP_URL, SITE, TOOLCELL } = process.env as Record<string, string>;
const transports = {
  http: () => new StreamableHTTPClientTransport(new URL(MCP_URL)),
  stdio: () => new StdioClientTransport({ command: TOOLCELL, args: ["mcp"], cwd: SITE }),
};

for (const [name, transport] of Object.entries(transports)) {
  test(name, async (context) => {
    const client = new Client({ name: "test", version: "1" });
    await client.connect(transport());
    context.after(() => client.close());
    const call = (name: string, input = {}) => client.callTool({ name, arguments: input }, undefined, { timeout: 120_000 });

    assert.equal((await client.listTools()).tools.length, 6);
    assert.deepEqual((await call("raw_typed", { structured: '{"n": 1}' })).structuredContent, { n: 1 });
    assert.equal((await call("raw_list", { structured: "[1]" })).isError, false);
    const content = (await call("raw_media")).content as { type: string }[];
    assert.deepEqual(content.map((block) => block.type), ["image", "text", "resource", "text"]);
  });
}
