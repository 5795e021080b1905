/** The standard `fetch`. The engine's own follows no redirect, and cannot tell a refusal from an outage. */

import { toBytes } from "../bytes.ts";
import { ToolError } from "../results/error.ts";
import { failed } from "./failure.ts";

/** One request as it goes to the host. Header names are in lower case. */
export interface Hop {
  method: string;
  url: URL;
  headers: Map<string, string>;
  body: Uint8Array;
  signal: AbortSignal | undefined;
}

export interface Reply {
  status: number;
  headers: [string, string][];
  body: Uint8Array<ArrayBuffer>;
}

const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
const WITHOUT_BODY = [204, 205, 304];
const CREDENTIAL_HEADERS = ["authorization", "cookie"];
const BODY_HEADERS = ["content-encoding", "content-language", "content-location", "content-type"];

export function fetchThrough(send: (hop: Hop) => Promise<Reply>): typeof fetch {
  return async (input, init) => {
    const request = input instanceof Request ? input : undefined;
    const hop = await firstHop(request?.url ?? String(input), request, init ?? {});
    const mode = init?.redirect ?? request?.redirect ?? "follow";
    // Each redirect is a new request, so that the host decides on each.
    for (let followed = 0; ; followed++) {
      hop.signal?.throwIfAborted();
      stateLength(hop);
      const reply = await send(hop);
      const location = reply.headers.find(([name]) => name.toLowerCase() === "location")?.[1];
      if (location === undefined || !REDIRECTS.includes(reply.status) || mode === "manual") {
        return toResponse(reply, hop.url, followed > 0);
      }
      if (mode === "error") throw failed(hop.url, "it was redirected. Try another URL.");
      if (followed === MAX_REDIRECTS) throw failed(hop.url, "it was redirected too many times. Try another URL.");
      redirect(hop, reply.status, location);
    }
  };
}

async function firstHop(address: string, request: Request | undefined, init: RequestInit): Promise<Hop> {
  const url = requestable(address);
  if (!url) {
    const problem = "it must be http or https, with no user name or password";
    throw ToolError.invalidInput(`The URL is wrong: ${problem}. Give one like https://example.com/page.`);
  }
  const method = (init.method ?? request?.method ?? "GET").toUpperCase();
  const headers = new Map<string, string>();
  new Headers(init.headers ?? request?.headers).forEach((value, name) => headers.set(name.toLowerCase(), value));
  const [body, type] = await encode(init.body, request);
  if (type && !headers.has("content-type")) headers.set("content-type", type);
  return { method, url, headers, body, signal: init.signal ?? request?.signal };
}

async function encode(body: RequestInit["body"], request: Request | undefined): Promise<[Uint8Array, string | null]> {
  if (typeof body === "string") return [toBytes(body), "text/plain;charset=UTF-8"];
  if (body instanceof Uint8Array) return [body, null];
  const holder = body === undefined || body === null ? request : new Response(body);
  if (!holder?.body) return [new Uint8Array(), null];
  const type = holder.headers.get("content-type");
  return [new Uint8Array(await holder.arrayBuffer()), holder === request ? null : type];
}

/** A user name or password has no place in `wasi:http`, and would be lost without a word. */
function requestable(address: string, base?: URL): URL | undefined {
  try {
    const url = base ? new URL(address, base.href) : new URL(address);
    url.hash = "";
    return ["http:", "https:"].includes(url.protocol) && !url.username && !url.password ? url : undefined;
  } catch {
    return undefined;
  }
}

function stateLength({ method, headers, body }: Hop): void {
  headers.delete("content-length");
  // Some servers refuse these methods without a length, even if it is zero.
  if (body.length > 0 || ["POST", "PUT", "PATCH"].includes(method)) headers.set("content-length", `${body.length}`);
}

function redirect(hop: Hop, status: number, location: string): void {
  const url = requestable(location, hop.url);
  if (!url) throw failed(hop.url, "it was redirected to an unusable URL. Try another URL.");
  if (url.origin !== hop.url.origin) for (const name of CREDENTIAL_HEADERS) hop.headers.delete(name);
  if (status === 303 ? hop.method !== "HEAD" : status < 303 && hop.method === "POST") {
    hop.method = "GET";
    hop.body = new Uint8Array();
    for (const name of BODY_HEADERS) hop.headers.delete(name);
  }
  hop.url = url;
}

function toResponse({ status, headers, body }: Reply, url: URL, redirected: boolean): Response {
  if (status < 200 || status > 599) throw failed(url, `the server answered with status ${status}. Use another source.`);
  const response = new Response(WITHOUT_BODY.includes(status) ? null : body, { status });
  // The constructor sets neither of the first two, and would drop headers such as `set-cookie`.
  return Object.defineProperties(response, {
    url: { value: url.href },
    redirected: { value: redirected },
    headers: { value: new Headers(headers) },
    clone: { value: () => toResponse({ status, headers, body }, url, redirected) },
  });
}
