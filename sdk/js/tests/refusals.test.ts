import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { requireNode } from "../builder/install.mjs";
import { folderWith, scriptOf, sdk, toolsOf } from "./project.ts";

const cases: [string, RegExp][] = [
  [
    "/** A. */ export function f(): string { return 1; }",
    /^plugin.ts:1:41: Type 'number' is not.*\n.*return 1.*\n {42}\^$/,
  ],
  ["/** A. */ export function f(when: Date) {}", /plugin.ts:1:29: JSON cannot hold `Date`.*@format date-time/],
  ["/** A. */ export function f(a: { b: Map<string, 1> }) {}", /plugin.ts:1:34: .*Use `Record/],
  ["/** A. */ export function f(a: bigint) {}", /Use `Integer`/],
  ["/** A. */ export function f(a: () => void) {}", /only data/],
  ["type G<T> = { g: G<[T]> };\n/** A. */ export function f(a: G<1>) {}", /nested too deeply/],
  ["/** A. */ export function f(...a: string[]) {}", /rest parameter/],
  ["/** A. */ export function f($a: string) {}", /Rename `\$a`/],
  ["/** A. */ export function f({ a }: { a: 1 }, b: 1) {}", /whole input/],
  ["/** A. */ export function f<T>(a: T) {}", /generic/],
  ['/** A. */ export function f() { return JSON.parse(""); }', /returns `any`/],
  ["/** A. */ export function f(): { a: 1 } | undefined { return; }", /only sometimes/],
  ["export function f() {}", /Say what `f` does/],
  ["/** A. @destrutive */ export function f() {}", /@destrutive means nothing here.*@destructive/],
  ["/** A. @example {a: 1} */ export function f() {}", /one JSON value/],
  ["/** A. @check g */ export function f() {}", /takes a `Context` with parameters/],
  ["/** A. */ export function f(/** @minimum 1 */ a: string) {}", /no effect on a value of type string/],
  ["/** A. */ export function f(/** @minimum 1 or so */ a: number) {}", /takes a number/],
  ["/** A. */ export function f() {}\n/** A. @name f */ export function g() {}", /:2:19: Another tool/],
  ['/** A. */ export function f() {}\nexport const needs = ["kv"];', /array of `Need`/],
  ["export const a = 1;", /has no tool/],
  ["export const finder = { discover: () => ({ tools: [] }), call() {} };", /State the finder's type/],
  ['import type { Finder } from "toolcell";\nexport declare const a: Finder, b: Finder;', /:2:33: .*one finder/],
  ['import { readFileSync } from "node:fs";', /does not run on Node/],
  ['import { a } from "absent";', /'absent'.*add it with `npm install`/],
  ['import { a } from "./absent.ts";', /type declarations\.\n/],
  ["type A = 1;\n/** A. */ export function f(a: { /** @minimun 1 */ b: A }) {}", /plugin.ts:2:38: @minimun means/],
  ["process.env.HOME;", /does not run on Node/],
];

for (const [code, message] of cases) {
  test(`refuses ${JSON.stringify(code)}`, () => assert.throws(() => toolsOf(code), { name: "BuildError", message }));
}

test("a dependency that needs Node is named", async () => {
  const script = scriptOf('import "old";\n/** A. */ export function f() {}', {
    "node_modules/old/index.js": 'require("net");',
    "node_modules/old/index.d.ts": "",
  });
  await assert.rejects(script, /"net" is part of Node.*Replace the package "old"/);
});

test("an old Node is refused", () => {
  for (const old of ["18.20.0", "20.18.1", "22.11.0"]) assert.throws(() => requireNode(old), /nodejs.org/);
  for (const recent of ["20.19.0", "22.12.0", "24.0.0"]) assert.doesNotThrow(() => requireNode(recent));
});

test("a build that cannot install says why, and leaves the old output", () => {
  const cwd = folderWith({ "package.json": '\uFEFF{"name": "a"}', "plugin.ts": "", "a.wasm": "old" });
  const build = (env: NodeJS.ProcessEnv): string => {
    const { status, stderr } = spawnSync(process.execPath, [join(sdk, "build.mjs"), "a.wasm"], {
      cwd,
      env,
      encoding: "utf8",
    });
    assert.equal(status, 1);
    return stderr;
  };
  assert.match(build({ PATH: cwd }), /Cannot run npm.*nodejs.org/);
  const offline = { ...process.env, npm_config_offline: "true", npm_config_cache: join(cwd, "cache") };
  assert.match(build(offline), /cannot reach its registry/);
  assert.equal(readFileSync(join(cwd, "a.wasm"), "utf8"), "old");
});
