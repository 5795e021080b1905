/** Sends one request through `wasi:http`. */

import { subscribeDuration } from "wasi:clocks/monotonic-clock@0.2.12";
import { handle } from "wasi:http/outgoing-handler@0.2.12";
import { Fields, OutgoingBody, OutgoingRequest, httpErrorCode, type IncomingResponse } from "wasi:http/types@0.2.12";
import { poll, type Pollable } from "wasi:io/poll@0.2.12";

import { concat, toBytes } from "../bytes.ts";
import { borrow, drop, payloadOf } from "../resource.ts";
import { failed, fromCode } from "./failure.ts";
import type { Hop, Reply } from "./fetch.ts";

const METHODS = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];
const CHUNK = 65536n;
const TURN_NANOSECONDS = 20_000_000n;

/** What all requests under way are waiting for. */
const awaited = new Set<Pollable>();

/** Keeps a resource until the exchange ends. */
type Hold = <R extends object>(resource: R) => R;

export async function send(hop: Hop): Promise<Reply> {
  const held: object[] = [];
  const hold: Hold = (resource) => (held.push(resource), resource);
  try {
    const request = address(hop);
    // Opening a body that stays empty would make a `GET` chunked.
    const body = hop.body.length > 0 ? request.body() : undefined;
    const pending = hold(handle(request, undefined));
    const answered = hold(pending.subscribe());
    let response: IncomingResponse | undefined;
    const take = (): IncomingResponse => {
      if (response) return response;
      const result = pending.get()?.val;
      if (result?.tag !== "ok") throw fromCode(hop.url, result?.val.tag ?? "internal-error");
      return (response = hold(result.val));
    };
    if (body) await upload(hop, body, hold, () => answered.ready() && take().status() >= 300);
    await until(() => answered.ready(), answered, hop.signal);
    return await download(hop, take(), hold);
  } catch (error) {
    throw fromCode(hop.url, payloadOf<{ tag: string } | undefined>(error)?.tag ?? "internal-error");
  } finally {
    // Child resources are dropped before their parents, or the host traps.
    held.reverse().forEach(drop);
  }
}

function address({ method, url, headers }: Hop): OutgoingRequest {
  const fields = new Fields();
  for (const [name, value] of headers) {
    try {
      fields.append(name, toBytes(value));
    } catch {
      throw failed(url, `the host does not accept its "${name}" header. Leave that out.`);
    }
  }
  const request = new OutgoingRequest(fields);
  let fault = "http-request-method-invalid";
  try {
    request.setMethod(METHODS.includes(method) ? { tag: method.toLowerCase() } : { tag: "other", val: method });
    fault = "http-request-uri-invalid";
    request.setScheme({ tag: url.protocol === "https:" ? "HTTPS" : "HTTP" });
    request.setAuthority(url.host);
    request.setPathWithQuery(url.pathname + url.search);
  } catch {
    throw fromCode(url, fault);
  }
  return request;
}

/** Stops early if the other side wants no more. Its response, or the lack of one, then says why. */
async function upload(hop: Hop, body: OutgoingBody, hold: Hold, isTurnedDown: () => boolean): Promise<void> {
  const stream = body.write();
  const writable = stream.subscribe();
  const canWrite = async (): Promise<boolean> => {
    await until(() => writable.ready() || isTurnedDown(), writable, hop.signal);
    return writable.ready();
  };
  let done = 0;
  try {
    while (done < hop.body.length && (await canWrite())) {
      const chunk = hop.body.slice(done, done + Number(stream.checkWrite()));
      stream.write(chunk);
      done += chunk.length;
    }
    stream.flush();
    await canWrite();
  } catch (error) {
    // A host may close the stream as soon as it has the stated length, which is no failure.
    payloadOf(error);
  } finally {
    drop(writable);
    drop(stream);
    // Dropping the body now would abort the connection, and with it the response.
    if (done < hop.body.length) hold(body);
  }
  if (done === hop.body.length) OutgoingBody.finish(body, undefined);
}

async function download(hop: Hop, response: IncomingResponse, hold: Hold): Promise<Reply> {
  const entries = borrow(response.headers(), (fields) => fields.entries());
  // One character for each byte, as the standard has it.
  const headers = entries.map(([name, value]): [string, string] => [name, String.fromCharCode(...value)]);
  const stream = hold(hold(response.consume()).stream());
  const readable = hold(stream.subscribe());
  const chunks: Uint8Array[] = [];
  for (;;) {
    await until(() => readable.ready(), readable, hop.signal);
    try {
      chunks.push(stream.read(CHUNK));
    } catch (error) {
      const { tag, val } = payloadOf<{ tag: string; val: unknown }>(error);
      if (tag === "closed") return { status: response.status(), headers, body: concat(chunks) };
      throw fromCode(hop.url, httpErrorCode(val)?.tag ?? "http-response-incomplete");
    }
  }
}

/**
 * The engine's event loop cannot wait for our pollables, so this blocks for short periods and lets its timers run
 * between.
 */
async function until(isDone: () => boolean, event: Pollable, signal: AbortSignal | undefined): Promise<void> {
  awaited.add(event);
  try {
    while (!isDone()) {
      await new Promise((resume) => setTimeout(resume, 0));
      signal?.throwIfAborted();
      borrow(subscribeDuration(TURN_NANOSECONDS), (turn) => poll([turn, ...awaited]));
    }
  } finally {
    awaited.delete(event);
  }
}
