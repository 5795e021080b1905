/** Storage that outlives a call, separate for each plugin and caller. Ask for it with `Need.keyValue`. */

import { commit } from "toolcell:host/storage@1.0.0";
import { increment as add } from "wasi:keyvalue/atomics@0.2.0-draft";
import { open, type Bucket } from "wasi:keyvalue/store@0.2.0-draft";

import { toBytes } from "../bytes.ts";
import { ToolError } from "../results/error.ts";
import { borrow, payloadOf } from "../resource.ts";

const BUCKET = "default";

/** The value of a key, if it has one. */
export function get(key: string): Uint8Array | undefined {
  const bytes = withBucket((bucket) => bucket.get(key));
  // The bindings' own array would fail `instanceof Uint8Array`.
  return bytes ? new Uint8Array(bytes) : undefined;
}

/** The value of a key, read as UTF-8. */
export function getText(key: string): string | undefined {
  return toText(get(key));
}

/** The value of a key, read as JSON. Nothing checks that it is a `T`. */
export function getJson<T = unknown>(key: string): T | undefined {
  return fromJson(key, getText(key));
}

/** Sets the value of a key. If it depends on the old value, use `transaction`. */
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

/** One run of a `transaction`. Its reads see its own writes. */
export interface Transaction {
  get: typeof get;
  getText: typeof getText;
  getJson: typeof getJson;
  set: typeof set;
  setJson: typeof setJson;
  delete: typeof remove;
}

type Entries = Map<string, Uint8Array | undefined>;

/**
 * Runs `work`, and then makes all its writes together, unless a key that it read has changed meanwhile. Then it runs
 * `work` again, so give that no other effects. If `work` throws, nothing is written. It cannot be `async`, and may
 * read 1,000 keys and 16 MiB, and write as much.
 */
export function transaction<T>(work: (store: Transaction) => T): T {
  for (;;) {
    const [read, written]: Entries[] = [new Map(), new Map()];
    let outcome: T;
    try {
      outcome = work(recording(read, written));
    } catch (error) {
      // The reads are checked even if `work` threw, since the error may come from reading inconsistent values.
      if (commitIf(read, new Map())) throw error;
      continue;
    }
    if (outcome instanceof Promise) throw new TypeError("A transaction cannot be async: its writes would be lost.");
    if (commitIf(read, written)) return outcome;
  }
}

function recording(read: Entries, written: Entries): Transaction {
  const store: Transaction = {
    get(key) {
      if (!written.has(key) && !read.has(key)) read.set(key, get(key));
      // The caller gets a copy, so that changing it does not change what the commit expects.
      return (written.has(key) ? written : read).get(key)?.slice();
    },
    getText: (key) => toText(store.get(key)),
    getJson: (key) => fromJson(key, store.getText(key)),
    set: (key, value) => void written.set(key, toBytes(value).slice()),
    setJson: (key, value) => store.set(key, JSON.stringify(value) ?? "null"),
    delete: (key) => void written.set(key, undefined),
  };
  return store;
}

function commitIf(expected: Entries, changes: Entries): boolean {
  const [seen, wanted] = [expected, changes].map((entries) => [...entries].map(([key, value]) => ({ key, value })));
  try {
    return Boolean(commit(BUCKET, seen, wanted));
  } catch (error) {
    const { kind, message } = payloadOf<{ kind: string; message: string }>(error);
    throw kind === "denied" ? ToolError.denied(message) : new ToolError(message);
  }
}

function toText(bytes: Uint8Array | undefined): string | undefined {
  return bytes && new TextDecoder().decode(bytes);
}

function fromJson<T>(key: string, text: string | undefined): T | undefined {
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (error) {
    throw new ToolError(`The stored "${key}" is not the expected JSON (${error}). Replace or delete it.`);
  }
}

function withBucket<T>(action: (bucket: Bucket) => T): T {
  try {
    return borrow(open(BUCKET), action);
  } catch (error) {
    const { tag, val } = payloadOf<{ tag: string; val?: string }>(error);
    if (tag === "access-denied") {
      throw ToolError.denied("This tool has no storage. Do without it, or ask the operator to grant it.");
    }
    throw new ToolError(`Storage failed: ${val ?? "the host has no default bucket. Tell the operator."}`);
  }
}
