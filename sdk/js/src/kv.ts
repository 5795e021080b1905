/** Storage that outlives a call, separate for each plugin and caller. Ask for it with `Need.keyValue`. */

import { increment as add } from "wasi:keyvalue/atomics@0.2.0-draft";
import { open, type Bucket } from "wasi:keyvalue/store@0.2.0-draft";

import { toBytes } from "./bytes.ts";
import { ToolError } from "./error.ts";
import { borrow, payloadOf } from "./resource.ts";

/** The value of a key, if it has one. */
export function get(key: string): Uint8Array | undefined {
  const bytes = withBucket((bucket) => bucket.get(key));
  // The bindings' own array would fail `instanceof Uint8Array`.
  return bytes ? new Uint8Array(bytes) : undefined;
}

/** The value of a key, read as UTF-8. */
export function getText(key: string): string | undefined {
  const bytes = get(key);
  return bytes && new TextDecoder().decode(bytes);
}

/** The value of a key, read as JSON. Nothing checks that it is a `T`. */
export function getJson<T = unknown>(key: string): T | undefined {
  const text = getText(key);
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (error) {
    throw new ToolError(`The stored "${key}" is not the expected JSON (${error}). Replace or delete it.`);
  }
}

/** Sets the value of a key. */
export function set(key: string, value: string | Uint8Array): void {
  withBucket((bucket) => bucket.set(key, toBytes(value)));
}

/** Sets the value of a key, written as JSON. */
export function setJson(key: string, value: unknown): void {
  set(key, JSON.stringify(value) ?? "null");
}

/** Removes a key. One that is already absent is no error. */
function remove(key: string): void {
  withBucket((bucket) => bucket.delete(key));
}
export { remove as delete };

/** Every key, sorted. */
export function keys(): string[] {
  return withBucket((bucket) => {
    // A key that another call writes meanwhile may be on two pages.
    const found = new Set<string>();
    let cursor: bigint | undefined;
    do {
      const page = bucket.listKeys(cursor);
      for (const key of page.keys) found.add(key);
      cursor = page.cursor ?? undefined;
    } while (cursor !== undefined);
    return [...found].sort();
  });
}

/** Adds to a counter atomically, and gives the sum. A counter starts at 0 and is kept as decimal text. */
export function increment(key: string, delta = 1): number {
  if (!Number.isSafeInteger(delta) || delta < 0) {
    throw new RangeError(`A counter grows by a whole amount of 0 or more, not ${delta}.`);
  }
  return Number(withBucket((bucket) => add(bucket, key, BigInt(delta))));
}

function withBucket<T>(action: (bucket: Bucket) => T): T {
  try {
    return borrow(open("default"), action);
  } catch (error) {
    const { tag, val } = payloadOf<{ tag: string; val?: string }>(error);
    if (tag === "access-denied") {
      throw ToolError.denied("This tool has no storage. Do without it, or ask the operator to grant it.");
    }
    throw new ToolError(`Storage failed: ${val ?? "the host has no default bucket. Tell the operator."}`);
  }
}
