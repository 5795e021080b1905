import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { expandUnicodeProperties } from "../builder/syntax.ts";
import { scriptOf, sdk } from "./project.ts";

test("a plugin imports only the interfaces that it uses", async () => {
  const { imports, usesHttp } = await scriptOf(`
    import { config, fs, kv } from "toolcell";
    /** Does not fetch a Response. */
    export function f() { return config.get("a") ?? fs.readText("a"); }`);
  const used = ["toolcell:host/files@1.0.0", "wasi:config/store@0.2.0-rc.1", "wasi:filesystem/preopens@0.2.12"];
  assert.deepEqual(imports.sort(), used);
  assert.equal(usesHttp, false);
});

test("a dependency that fetches brings in HTTP", async () => {
  const { imports, usesHttp } = await scriptOf(
    'import { get } from "client";\n/** A. */ export const f = () => get();',
    {
      "node_modules/client/index.js": 'exports.get = () => globalThis["fetch"]("https://example.com");',
      "node_modules/client/index.d.ts": "export function get(): string;",
    },
  );
  assert.ok(usesHttp && imports.includes("wasi:http/outgoing-handler@0.2.12"));
});

test("Unicode properties in patterns are spelt out", () => {
  const code = expandUnicodeProperties(String.raw`return ["\\p{L}", /^\p{L}+$/u];`);
  const [text, pattern] = new Function(code)();
  assert.deepEqual(
    [text, pattern.source.includes("p{"), pattern.test("é𐐀"), pattern.test("1")],
    ["\\p{L}", false, true, false],
  );
});

test("the README starts with the template, and all of its code builds", async () => {
  const blocks = [...readFileSync(join(sdk, "README.md"), "utf8").matchAll(/^```ts\n([^]*?)^```/gm)].map(
    ([, code]) => code,
  );
  assert.equal(blocks[0], readFileSync(join(sdk, "template/plugin.ts"), "utf8"));
  for (const code of blocks) assert.match((await scriptOf(code)).code, /provider/);
});
