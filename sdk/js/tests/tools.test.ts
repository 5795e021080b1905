import assert from "node:assert/strict";
import { test } from "node:test";

import type { tools as Tools } from "../src/index.ts";
import type { Provider, WitOutput } from "../src/provider.ts";
import { scriptOf } from "./project.ts";

const INTERFACE = "toolcell:host/tools@1.0.0";

/** Stands in for the host. Each `wait` finishes the newest call, unless that is to `never`. */
const HOST = `
  export const events = [];
  const started = new Map();
  let tickets = 0;
  export const names = () => ["echo"];
  export function start(name, input) {
    if (name === "other") throw { payload: { code: "denied", message: "Not granted." } };
    events.push("start " + input);
    started.set(++tickets, { name, input });
    return tickets;
  }
  export function wait() {
    const [ticket, { name, input } = {}] = [...started].findLast(([, { name }]) => name !== "never") ?? [];
    if (!started.delete(ticket)) return [];
    events.push("finish " + input);
    if (name === "slow") return [{ ticket, outcome: { tag: "err", val: { code: "timeout", message: "Too slow." } } }];
    const media = ["image/gif", "application/pdf"].map((mediaType) => ({ mediaType, data: [1], title: "t" }));
    const val = { text: input, structured: name === "big" ? "[9007199254740993]" : undefined, media, notes: ["n"] };
    return [{ ticket, outcome: { tag: "ok", val } }];
  }
  export function cancel(ticket) { events.push("cancel"); started.delete(ticket); }
`;

const asUrl = (code: string): string => `data:text/javascript,${encodeURIComponent(code)}`;
const { code, imports } = await scriptOf(`
  import { Need, tools } from "toolcell";
  export const needs = [Need.calls(["a", "b_*"], "Why"), Need.calls("c", "Why")];
  Object.assign(globalThis, { tools });
  /** A. */ export async function relay(name: string) { return (await tools.call(name)).media; }
`);
const { provider }: { provider: Provider } = await import(asUrl(code.replaceAll(INTERFACE, asUrl(HOST))));
const { events }: { events: string[] } = await import(asUrl(HOST));
const { tools } = globalThis as unknown as { tools: typeof Tools };

const relay = async (name: string): Promise<WitOutput> =>
  provider.call("relay", JSON.stringify({ name }), { callId: "c", priorUsage: [], extensions: [] });

test("only a plugin that calls tools imports the interface", async () => {
  const unused = await scriptOf('import { tools } from "toolcell";\n/** Uses no tools. */ export function f() {}');
  assert.deepEqual([imports, unused.imports, tools.names()], [[INTERFACE], [], ["echo"]]);
});

test("calls are asked for as a JSON array", () => {
  const { needs } = provider.describe() as { needs: { capability: unknown }[] };
  assert.deepEqual(
    needs.map((need) => need.capability),
    ['["a","b_*"]', '["c"]'].map((value) => ({ tag: "other", val: { name: "calls", value } })),
  );
});

test("calls overlap, and a chain goes on without waiting for the others", async () => {
  events.length = 0;
  const outputs = await Promise.all([
    tools.call("echo", { a: 1 }),
    tools.call("echo", { b: 1 }).then(() => tools.call("echo", { c: 1 })),
  ]);
  assert.deepEqual(
    outputs.map((output) => output.json()),
    [{ a: 1 }, { c: 1 }],
  );
  assert.equal(events.join().replace(/[{}":1]/g, ""), "start a,start b,finish b,start c,finish c,finish a");
});

test("a failure has its code, and ends the call as a plain failure if it is not caught", async () => {
  await assert.rejects(tools.call("slow"), { name: "CallError", code: "timeout", message: "Too slow." });
  assert.throws(() => tools.start("other"), tools.CallError);
  const payload = { kind: "failed", message: "denied: Not granted.", usage: [], extensions: [] };
  await assert.rejects(relay("other"), { payload });
});

test("media can be returned as it is", async () => {
  const data = Uint8Array.of(1);
  assert.deepEqual((await relay("echo")).content, [
    { tag: "image", val: { mediaType: "image/gif", data, extensions: [] } },
    { tag: "document", val: { mediaType: "application/pdf", data, title: "t", extensions: [] } },
  ]);
});

test("json prefers the structured result, and rounds no integer", async () => {
  assert.throws((await tools.call("big")).json, /cannot hold 9007199254740993/);
});

test("input that is not a JSON object starts nothing, and a lone surrogate is replaced", async () => {
  events.length = 0;
  for (const input of [{ a: NaN }, { a: 1n }, [], null, () => {}])
    await assert.rejects(tools.call("echo", input as object), TypeError);
  assert.deepEqual(events, []);
  assert.deepEqual((await tools.call("echo", { a: "\ud800" })).json(), { a: "\ufffd" });
});

test("a timer runs while a call is awaited, and can cancel it", async () => {
  events.length = 0;
  const pending = tools.start("never");
  setTimeout(() => (pending.cancel(), pending.cancel()), 5);
  await assert.rejects(pending.result(), { code: "cancelled" });
  assert.deepEqual([pending.isDone, events], [true, ["start {}", "cancel"]]);
});

test("wait gives each call once, and nothing after its timeout or with no call under way", async () => {
  const [never, quick] = [tools.start("never"), tools.start("echo")];
  const [finished, ...others] = await tools.wait();
  assert.ok(finished === quick && others.length === 0 && quick.isDone && !never.isDone);
  assert.deepEqual([await tools.wait(1.5), await tools.wait(-1)], [[], []]);
  never.cancel();
  assert.deepEqual(await tools.wait(), []);
  await assert.rejects(tools.wait(NaN), RangeError);
});
