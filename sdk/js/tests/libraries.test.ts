import assert from "node:assert/strict";
import { test } from "node:test";

import type { Definition } from "../builder/tools.ts";
import type { Provider } from "../src/provider.ts";
import { scriptOf } from "./project.ts";

const ZOD = 'import { z } from "zod";\nimport type { Context } from "toolcell";\n';

async function load(code: string, files: Record<string, string> = {}): Promise<Provider> {
  const script = await scriptOf(ZOD + code, files);
  return (await import(`data:text/javascript,${encodeURIComponent(script.code)}`)).provider;
}

const provider = await load(
  `import type { Tag } from "./tag.ts";
  import * as mini from "zod/mini";
  const Search = z.object({
    query: z.string().min(2).describe("What to find"),
    /** How many. */
    limit: z.int().max(50).default(10),
    code: z.string().regex(/^a$/i).optional(),
    since: z.coerce.date().optional(),
  });
  type Search = z.infer<typeof Search>;
  const Tree = z.object({ name: z.string().trim(), get children() { return z.array(Tree).default([]); } });
  const Small = mini.number().check(mini.lte(3));
  interface Box { tags: z.infer<typeof Tag>[]; more?: Record<string, z.infer<typeof Tag>> | null }

  /** A. */ export function whole({ query, limit, since }: Search) { return [query, limit, since?.getUTCFullYear()].join(); }
  /** A. @param size Its size. */
  export function parts(box: Box, size: z.infer<typeof Search.shape.limit>, small?: mini.infer<typeof Small>) {
    return JSON.stringify([box, size, small]);
  }
  /** A. */ export function tree(root: z.infer<typeof Tree>) { return JSON.stringify(root); }
  /** A. */ export function raw(tag: z.input<typeof Tag>) { return tag; }
  /** A. */ export function limit(context: Context<Search>) { return context.parameters.limit; }`,
  {
    "tag.ts":
      'import { z } from "zod";\nexport const Tag = z.string().refine(async (s) => s !== "x", "No x").transform((s) => s.length);',
  },
);

function schemaOf(name: string, key: "inputSchema" | "parametersSchema" = "inputSchema"): Record<string, unknown> {
  const { tools } = provider.describe() as { tools: Definition[] };
  return JSON.parse(tools.find((tool) => tool.name === name)![key]!);
}

async function call(name: string, input: object, parameters?: string): Promise<unknown> {
  const context = { callId: "c", priorUsage: [], extensions: [], parameters };
  return (await provider.call(name, JSON.stringify(input), context)).content[0].val;
}

test("a zod schema's bounds, defaults and descriptions are in the tool's", () => {
  assert.deepEqual(schemaOf("whole"), {
    type: "object",
    properties: {
      query: { type: "string", minLength: 2, description: "What to find" },
      limit: { type: "integer", maximum: 50, default: 10, description: "How many." },
      code: { type: "string" },
      since: { anyOf: ["date-time", "date"].map((format) => ({ type: "string", format })) },
    },
    required: ["query"],
  });
  const { properties, required } = schemaOf("parts") as { properties: Record<string, object>; required: string[] };
  assert.deepEqual(required, ["box"]);
  assert.deepEqual(properties.size, { type: "integer", maximum: 50, default: 10, description: "Its size." });
  assert.deepEqual(properties.small, { type: "number", maximum: 3 });
});

test("the tool gets what the schema parses, wherever it stands", async () => {
  assert.equal(await call("whole", { query: "ab", code: "A", since: "2030-01-31" }), "ab,10,2030");
  const box = { tags: ["ab"], more: { a: "abc" } };
  assert.equal(await call("parts", { box }), '[{"tags":[2],"more":{"a":3}},10,null]');
  assert.equal(await call("raw", { tag: "ab" }), "ab");
});

test("a refinement's message names its field", async () => {
  const message = "The input is wrong: `box.tags[1]`: No x.";
  await assert.rejects(call("parts", { box: { tags: ["a", "x"] } }), {
    payload: { kind: "invalid-input", message, usage: [], extensions: [] },
  });
});

test("a recursive schema refers to its own definition", async () => {
  const schema = schemaOf("tree");
  const references = new Set(JSON.stringify(schema).match(/(?<="\$ref":")[^"]*/g));
  assert.deepEqual(
    [...references],
    Object.keys(schema.$defs as object).map((name) => `#/$defs/${name}`),
  );
  const parsed = await call("tree", { root: { name: "a", children: [{ name: " b " }] } });
  assert.equal(parsed, '{"name":"a","children":[{"name":"b","children":[]}]}');
});

test("the caller's parameters can be zod's too", async () => {
  assert.equal(schemaOf("limit", "parametersSchema").additionalProperties, false);
  assert.equal(await call("limit", {}, '{"query":"ab"}'), "10");
});

test("the host leaves to zod what zod checks after it has changed the text", async () => {
  const code = `const C = z.string().trim().toUpperCase().min(3).regex(/^[A-Z]{3}$/);
    const K = z.enum(["a", "b"]);
    /** A. */ export function f(code: z.infer<typeof C>, kind: (typeof K.options)[number]) {}`;
  const { tools } = (await load(code)).describe() as { tools: Definition[] };
  const { properties } = JSON.parse(tools[0].inputSchema);
  assert.deepEqual([properties.code, properties.kind.enum], [{ type: "string", minLength: 3 }, ["a", "b"]]);
});

test("the host is given no format that is stricter than zod's check", async () => {
  const code = `const F = z.object({
      url: z.url(), span: z.iso.duration(), host: z.hostname(),
      email: z.email(), anyEmail: z.email({ pattern: z.regexes.unicodeEmail }),
      webEmail: z.email({ pattern: z.regexes.html5Email }), chained: z.string().url(),
      unchecked: z.string().meta({ format: "uri" }),
    });
    /** A. */ export function f(input: z.infer<typeof F>) {}`;
  const { tools } = (await load(code)).describe() as { tools: Definition[] };
  const { properties } = JSON.parse(tools[0].inputSchema).properties.input;
  const formats = Object.values<{ format?: string }>(properties).map(({ format }) => format);
  assert.deepEqual(formats, ["url", undefined, undefined, "email", undefined, undefined, "url", "uri"]);
});

const S = "const S = z.object({ a: z.string() });\n";
const refused: [string, RegExp][] = [
  [`${S}/** A. */ export function f(a: Partial<z.infer<typeof S>>) {}`, /would be lost.*S\.partial/],
  [`${S}type T = z.infer<typeof S>;\ninterface U extends T {}\n/** A. */ export function f(a: U) {}`, /would be lost/],
  [`${S}/** A. */ export function f(a: { b: z.infer<typeof S> } | number) {}`, /would be lost/],
  ...[
    ["interface O { e: z.infer<typeof E> }", 'O["e"]'],
    ["interface Box<T> { v: T }\ninterface B extends Box<z.infer<typeof E>> {}", "B"],
    ["const R = z.record(z.string(), z.int());\ninterface O extends z.infer<typeof R> {}", "O"],
    ["", 'import("zod").infer<typeof E>'],
    ["", "ReturnType<typeof E.parse>"],
    ["", "typeof E._output"],
  ].map(([more, type]): [string, RegExp] => [
    `const E = z.email();\n${more}\n/** A. */ export function f(a: ${type}) {}`,
    /would be lost/,
  ]),
  [
    'import { z as old } from "zod/v3";\nconst S = old.string();\n/** A. */ export function f(a: old.infer<typeof S>) {}',
    /zod@4/,
  ],
  [
    "const S = z.object({ at: z.date() });\n/** A. */ export function f(a: z.infer<typeof S>) {}",
    /`f`.*`at`.*z\.coerce\.date/,
  ],
  ["const S = z.string();\n/** A. */ export function f({ length }: z.infer<typeof S>) {}", /one object/],
  ['import { DateTime } from "luxon";', /plugin.ts:3:26: .*"luxon" cannot run.*Use date-fns/],
];

for (const [code, message] of refused) {
  test(`refuses ${JSON.stringify(code)}`, () => assert.rejects(load(code), { message }));
}

test("a package that uses a missing global without testing for it gets a warning", async () => {
  const { warnings } = await scriptOf(
    'import { a } from "a";\nimport { b } from "b";\n/** A. */ export const f = () => a() + b();',
    {
      "node_modules/a/index.js": 'export const a = () => Buffer.from("a").toString("hex");',
      "node_modules/a/index.d.ts": "export function a(): string;",
      "node_modules/b/index.js":
        'export const b = (process) => (typeof Buffer === "undefined" ? process : Buffer.name);',
      "node_modules/b/index.d.ts": "export function b(): string;",
    },
  );
  assert.deepEqual(warnings, [
    'The package "a" uses `Buffer`, which a plugin lacks. A call that reaches that code fails.',
  ]);
});
