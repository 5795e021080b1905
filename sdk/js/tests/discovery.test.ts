import assert from "node:assert/strict";
import { test } from "node:test";

import { world } from "../builder/jco/componentize.ts";
import type { Exports } from "../src/discovery/exports.ts";
import type { WitOutput } from "../src/provider.ts";
import { scriptOf } from "./project.ts";

const script = await scriptOf(`
  import { Content, Need, Output, RawJson, ToolError, type Finder } from "toolcell";
  export const needs = [Need.fileSetting("list", "Why")];
  /** A. */ export function name() { return "static"; }
  export const lister: Finder = {
    async discover({ files }) {
      if (!files.has("list")) throw ToolError.denied("Set \`list\`.");
      const tool = (name: string, binding: unknown) => ({ name, description: "A.", binding });
      return {
        version: new TextDecoder().decode(files.get("list")),
        tools: [
          { name: "a b", description: "A." },
          { ...tool("c", new RawJson("1.50")), inputSchema: new RawJson("{ }"), outputSchema: {}, destructive: true },
          ...[NaN, 1n, () => {}, [new RawJson("1")]].map((binding) => tool("bad", binding)),
        ],
        skipped: [{ name: "d", reason: "Odd" }],
        needs: [Need.secret("https://a.test", "Why", { query: "key" })],
      };
    },
    call(call) {
      if (call.name === "name") return call.name + " " + call.context.callId;
      if (call.name === "raw") return Output.json(new RawJson("[" + [call.bindingJson, call.inputJson] + "]"));
      return Promise.resolve(Output.json([call.binding, call.input]).with(Content.text("t")));
    },
  };
`);
const { provider, finder }: Exports = await import(`data:text/javascript,${encodeURIComponent(script.code)}`);

async function call(name: string, input: string, binding?: string): Promise<WitOutput> {
  const extensions = binding === undefined ? [] : [{ name: "binding", value: binding }];
  return provider.call(name, input, { callId: "c", priorUsage: [], extensions });
}

test("only a plugin with a finder exports the interface, and it needs no other tool", async () => {
  const alone = await scriptOf(`
    import type { Finder } from "toolcell";
    export const finder: Finder<number> = { discover: () => ({ tools: [] }), call: ({ binding }) => binding };`);
  assert.match(world(alone), /export toolcell:discovery\/finder@1.0.0;/);
  for (const code of ["export function finder() {}", "export function f() {} export const finder = 1;"]) {
    assert.doesNotMatch(world(await scriptOf(`/** A. */ ${code}`)), /discovery/);
  }
});

test("a file setting is asked for by name", () => {
  const { needs } = provider.describe() as { needs: { capability: object }[] };
  assert.deepEqual(needs[0].capability, { tag: "other", val: { name: "file-setting", value: '"list"' } });
});

test("what is found takes the contract's form, and a tool that is not JSON is skipped", async () => {
  const found = await finder.discover({ files: [{ setting: "list", data: new TextEncoder().encode("é") }] });
  const { skipped, ...rest } = found as { skipped: { name: string; reason: string }[] };
  const hints = { readOnly: false, idempotent: false, destructive: false };
  const common = { description: "A.", inputExamples: [], parametersSchema: undefined, extensions: [] };
  const plain = { ...common, name: "a b", inputSchema: '{"type":"object"}', outputSchema: undefined, hints };
  const full = { ...common, name: "c", inputSchema: "{ }", outputSchema: "{}", hints: { ...hints, destructive: true } };
  const secret = { capability: { tag: "secret", val: "https://a.test" }, reason: "Why", optional: false };
  assert.deepEqual(rest, {
    name: "",
    version: "é",
    description: "",
    tools: [
      { tool: plain, binding: "null" },
      { tool: full, binding: "1.50" },
    ],
    needs: [{ ...secret, extensions: [{ name: "placement", value: '{"query":"key"}' }] }],
    extensions: [],
  });
  const lines = skipped.map(({ name, reason }) => `${name}: ${reason}`).join("\n");
  assert.match(lines, /^d: Odd\nbad: .*not JSON.*NaN\nbad: .*BigInt\nbad: .*function\nbad: .*RawJson.*$/);
});

test("a finder's error keeps its kind", async () => {
  const payload = { kind: "denied", message: "Set `list`.", usage: [], extensions: [] };
  await assert.rejects(async () => finder.discover({ files: [] }), { payload });
});

test("a binding tells a found tool from an exported one of the same name", async () => {
  assert.deepEqual((await call("name", "{}")).content, [{ tag: "text", val: "static" }]);
  const { content, structured } = await call("name", "{}", "null");
  assert.deepEqual([content, structured], [[{ tag: "text", val: "name c" }], undefined]);
});

test("a found tool may give structured output beside content", async () => {
  const { content, structured } = await call("parsed", '{"a":1}', '"b"');
  assert.deepEqual([content, structured], [[{ tag: "text", val: "t" }], '["b",{"a":1}]']);
});

test("a long integer passes as text, and is refused where it would be rounded", async () => {
  const long = '{"n":9007199254740993}';
  assert.equal((await call("raw", long, long)).structured, `[${long},${long}]`);
  const failure = (input: string, binding: string): Promise<unknown> =>
    call("parsed", input, binding).catch(({ payload }) => `${payload.kind}: ${payload.message}`);
  assert.match(String(await failure(long, "1")), /^invalid-input: The input is wrong: .*9007199254740993/);
  assert.match(String(await failure("{}", long)), /^failed: The tool's binding is wrong: .*9007199254740993/);
});
