import assert from "node:assert/strict";
import { test } from "node:test";

import type { WitContext } from "../src/context.ts";
import type { Provider, WitOutput } from "../src/provider.ts";
import { scriptOf } from "./project.ts";

const { code } = await scriptOf(`
  import { Content, Need, Output, ToolError, type Context } from "toolcell";
  export const needs = [Need.http("*", "Why", { methods: ["GET"] }).optional()];
  /** A. */ export function add(a: number, b = 2, valueOf?: string) { return valueOf ?? a + b; }
  /** A. */ export async function later({ a }: { a: string }) { return { a }; }
  /** A. */ export function counted() { return Output.json({ a: 1 }).with(Content.text("t")).count("n", 1).count("n", 2); }
  /** A. */ export function negative() { return Output.of().count("n", -1); }
  /** A. */ export function nothing() {}
  /** A. */ export function refuse() { throw ToolError.denied("No.").count("tries", 1); }
  /** A. */ export async function wrapped() { throw new TypeError("Outer", { cause: ToolError.denied("Inner.") }); }
  /** A. */ export function odd() { throw { code: 7 }; }
  /** A. */ export function timer() { return new Promise<void>(() => setTimeout(() => { throw new Error("Late"); })); }
  /** A. @check vet */
  export function who(context: Context<{ n?: number }>) {
    return [context.callId, context.parameters.n, context.transcript?.[0].text, context.priorUsage("n")];
  }
  export function vet({ parameters }: Context<{ n?: number }>) { if (parameters.n === 0) throw new ToolError("Not 0."); }
`);
const { provider }: { provider: Provider } = await import(`data:text/javascript,${encodeURIComponent(code)}`);

function call(name: string, input = {}, context: Partial<WitContext> = {}): WitOutput | Promise<WitOutput> {
  return provider.call(name, JSON.stringify(input), { callId: "c", priorUsage: [], extensions: [], ...context });
}

function output(fields: Partial<WitOutput>): WitOutput {
  return { content: [], structured: undefined, usage: [], extensions: [], ...fields };
}

function fails(action: () => unknown, kind: string, message: string, usage: object[] = []): Promise<void> {
  return assert.rejects(async () => action(), { payload: { kind, message, usage, extensions: [] } });
}

test("the manifest has the package's version and the needs", () => {
  const { version, needs } = provider.describe() as Record<string, unknown>;
  const capability = { tag: "http", val: { origin: "*", methods: ["GET"], paths: [] } };
  assert.deepEqual([version, needs], ["1.2.3", [{ capability, reason: "Why", optional: true, extensions: [] }]]);
});

test("a synchronous tool gets its arguments and answers with no promise", () => {
  assert.deepEqual(call("add", { a: 1 }), output({ content: [{ tag: "text", val: "3" }] }));
  assert.deepEqual(call("nothing"), output({}));
});

test("an object is structured output, and may have content and counters", async () => {
  assert.deepEqual(await call("later", { a: "é" }), output({ structured: '{"a":"é"}' }));
  const usage = [{ name: "n", amount: 3 }];
  assert.deepEqual(call("counted"), output({ structured: '{"a":1}', content: [{ tag: "text", val: "t" }], usage }));
});

test("a tool reads its context", () => {
  const context = {
    parameters: '{"n":1}',
    transcript: '[{"role":"user","text":"hi"}]',
    priorUsage: [{ name: "n", amount: 4 }],
  };
  assert.deepEqual(call("who", {}, context), output({ structured: '["c",1,"hi",4]' }));
});

test("a check runs in place of the tool", async () => {
  const extensions = [{ name: "check", value: "true" }];
  assert.deepEqual(call("who", {}, { extensions }), output({}));
  await fails(() => call("who", {}, { extensions, parameters: '{"n":0}' }), "failed", "Not 0.");
});

test("a ToolError keeps its kind and its counters", async () => {
  await fails(() => call("refuse"), "denied", "No.", [{ name: "tries", amount: 1 }]);
  await fails(() => call("toString"), "failed", "This plugin has no tool named `toString`.");
});

test("anything else that is thrown is readable, with its stack in the log only", async (t) => {
  const log = t.mock.method(console, "error", () => {});
  await fails(() => call("wrapped"), "denied", "TypeError: Outer: Inner.");
  assert.match(log.mock.calls[0].arguments[0], /^Uncaught TypeError: Outer: Inner.\n[^]*at .*wrapped/);
  await fails(() => call("odd"), "failed", '{"code":7}');
  await fails(() => call("timer"), "failed", "Late");
  await fails(
    () => call("negative"),
    "failed",
    "RangeError: The counter `n` takes a whole amount of 0 or more, not -1.",
  );
});

test("an integer that a number cannot hold is refused, and not rounded", async () => {
  const add = (input: string): unknown => provider.call("add", input, { callId: "c", priorUsage: [], extensions: [] });
  const problem = (digits: string): string =>
    `this tool cannot hold ${digits} exactly. Its integers go up to 9007199254740991.`;
  for (const digits of ["9007199254740993", "-25000000000000000001", "1152921504606846976"]) {
    await fails(() => add(`{"a":${digits}}`), "invalid-input", `The input is wrong: ${problem(digits)}`);
  }
  const kept = add(String.raw`{"a":1e30,"b":100000000000000000000,"valueOf":"\" 9007199254740993"}`);
  assert.deepEqual(kept, output({ content: [{ tag: "text", val: '" 9007199254740993' }] }));
  const wrong = `The caller's parameters for this tool are wrong: ${problem("9007199254740993")}`;
  await fails(() => call("who", {}, { parameters: '{"n":9007199254740993}' }), "failed", wrong);
});
