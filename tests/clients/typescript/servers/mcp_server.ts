// An MCP server on the official TypeScript SDK, at /mcp. It speaks only the generation with sessions.
//
// A test steers it with `POST /control`, whose JSON object may hold:
// - `description`: the new description of `echo`
// - `expire`: true, to end every session
//
// The answer, like that of `GET /control`, tells the open `sessions`, the `calls` that ran, and how often `slow` was
// `started` and `cancelled`.
// /sse serves the old HTTP+SSE transport.

import { randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { parseArgs } from "node:util";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { type EventStore, StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import {
  type CallToolResult,
  EmptyResultSchema,
  isInitializeRequest,
  type JSONRPCMessage,
  ListRootsResultSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
const CONTENT: CallToolResult["content"] = [
  { type: "text", text: "Plain text." },
  { type: "image", mimeType: "image/png", data: PNG },
  { type: "audio", mimeType: "audio/wav", data: "UklGRg==" },
  { type: "resource_link", uri: "notes://linked", name: "Linked note" },
  { type: "resource", resource: { uri: "notes://text", text: "Embedded text." } },
  { type: "resource", resource: { uri: "notes://picture", mimeType: "image/png", blob: PNG } },
  { type: "resource", resource: { uri: "notes://zip", mimeType: "application/zip", blob: "UEs=" } },
];

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { json: { type: "boolean", default: false } },
});
const sessions = new Map<string, StreamableHTTPServerTransport>();
const calls: { name: string }[] = [];
const slow = { started: 0, cancelled: 0 };
let description = "Repeats a text.";

function text(value: string | number): CallToolResult {
  return { content: [{ type: "text", text: String(value) }] };
}

function newServer(): McpServer {
  const info = { name: "typescript-mcp-server", version: "1.0.0" };
  const server = new McpServer(info, { instructions: "Instructions of the TypeScript server." });
  const reads = (description: string) => ({ description, annotations: { readOnlyHint: true } });
  let count = 0;

  server.registerTool("echo", { ...reads(description), inputSchema: { text: z.string() } }, async (input, extra) => {
    await extra.sendNotification({ method: "notifications/progress", params: { progressToken: "echo", progress: 1 } });
    return text(input.text);
  });
  const sum = { inputSchema: { a: z.number().int(), b: z.number().int() }, outputSchema: { sum: z.number().int() } };
  server.registerTool("add", { ...reads("Adds two whole numbers."), ...sum }, ({ a, b }) => ({
    ...text(JSON.stringify({ sum: a + b })),
    structuredContent: { sum: a + b },
  }));
  server.registerTool("content", reads("Gives one part of each kind."), () => ({ content: CONTENT }));
  const counts = { description: "Counts its calls in this session.", annotations: { destructiveHint: false } };
  server.registerTool("count", counts, () => text(++count));
  server.registerTool("erase", { description: "Has no annotations, and so counts as destructive." }, () => text("Erased."));
  server.registerTool("fail", reads("Reports an error in its result."), () => ({
    ...text("The note is locked."),
    isError: true,
  }));
  server.registerTool("slow", reads("Runs until it is cancelled."), async ({ signal }) => {
    slow.started++;
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
    slow.cancelled++;
    return text("Cancelled.");
  });
  if (options.json) return server;

  server.registerTool("ask_client", reads("Pings the client, and asks for its roots."), async (extra) => {
    await extra.sendRequest({ method: "ping" }, EmptyResultSchema);
    const roots = extra.sendRequest({ method: "roots/list" }, ListRootsResultSchema);
    return text(`ping answered, roots ${await roots.then(() => "given", (error) => `refused with ${error.code}`)}`);
  });
  server.registerTool("resume", reads("Closes its stream before it answers."), (extra) => {
    if (!extra.closeSSEStream) throw new Error("This client cannot resume a stream.");
    extra.closeSSEStream();
    return text("Resumed.");
  });
  return server;
}

/** An event's id is its place in the list. */
function newEventStore(): EventStore {
  const events: { stream: string; message: JSONRPCMessage }[] = [];
  return {
    storeEvent: async (stream, message) => String(events.push({ stream, message }) - 1),
    async replayEventsAfter(lastId, { send }) {
      const { stream } = events[Number(lastId)];
      for (const [id, event] of events.entries()) {
        if (id > Number(lastId) && event.stream === stream) await send(String(id), event.message);
      }
      return stream;
    },
  };
}

function reply(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

async function serveMcp(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const body = (request.method === "POST" ? await json(request) : undefined) as
    | { method?: string; params: { name: string } }
    | undefined;
  let transport = sessions.get(String(request.headers["mcp-session-id"]));
  if (!request.headers["mcp-session-id"] && isInitializeRequest(body)) {
    const opened: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: options.json,
      eventStore: options.json ? undefined : newEventStore(),
      retryInterval: 50,
      onsessioninitialized: (id) => void sessions.set(id, opened),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await newServer().connect(opened);
    transport = opened;
  }
  if (!transport) {
    // The protocol says 404 for an unknown session. Many servers on this SDK answer 400.
    const error = { code: -32000, message: "Bad Request: No valid session ID provided" };
    return reply(response, 400, { jsonrpc: "2.0", id: null, error });
  }
  if (body?.method === "tools/call") calls.push({ name: body.params.name });
  await transport.handleRequest(request, response, body);
}

async function control(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const changes = (request.method === "POST" ? await json(request) : {}) as { description?: string; expire?: boolean };
  description = changes.description ?? description;
  if (changes.expire) {
    await Promise.all([...sessions.values()].map((transport) => transport.close()));
    sessions.clear();
  }
  reply(response, 200, { sessions: sessions.size, calls, ...slow });
}

async function route(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const path = request.url?.split("?")[0];
  if (path === "/mcp") return serveMcp(request, response);
  if (path === "/control") return control(request, response);
  if (path === "/sse" && request.method === "GET") return newServer().connect(new SSEServerTransport("/messages", response));
  reply(response, 404, { error: "Not found" });
}

const listener = createServer((request, response) => {
  route(request, response).catch((error) => {
    console.error(error);
    response.destroy();
  });
});
listener.listen(Number(positionals[0] ?? 0), "127.0.0.1", () => console.log((listener.address() as AddressInfo).port));
process.stdin.on("end", () => process.exit(0)).resume();
