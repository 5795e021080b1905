import assert from "node:assert/strict";
import { test } from "node:test";

import { toolsOf } from "./project.ts";

const STRING = { type: "string" };
const NUMBER = { type: "number" };

const cases: [string, object][] = [
  ["boolean", { type: "boolean" }],
  ["Integer", { type: "integer" }],
  ["Integer | null", { type: ["integer", "null"] }],
  ["unknown", {}],
  ["readonly string[]", { type: "array", items: STRING }],
  ["[string, number?]", { type: "array", prefixItems: [STRING, NUMBER], minItems: 1, maxItems: 2 }],
  ["[string, ...number[]]", { type: "array", prefixItems: [STRING], minItems: 1, items: NUMBER }],
  ['"a" | "b"', { type: "string", enum: ["a", "b"] }],
  ['"a" | null', { type: ["string", "null"], enum: ["a", null] }],
  ["Colour", { type: "string", enum: ["red", "green"], description: "A colour." }],
  ["string | number", { anyOf: [STRING, NUMBER] }],
  ["Record<string, number>", { type: "object", additionalProperties: NUMBER }],
  ["{ a: string } & { b?: number | null }", { type: "object", properties: { a: STRING, b: NUMBER }, required: ["a"] }],
  [
    "Partial<Box<string>>",
    { type: "object", properties: { held: { ...STRING, description: "Inside.", maxLength: 3 } } },
  ],
  ["Email[]", { type: "array", items: { ...STRING, description: "An address.", format: "email" } }],
  ["Tree", { $ref: "#/$defs/Tree" }],
];

const [tool] = toolsOf(`
  import type { Integer } from "toolcell";
  /** A colour. */
  enum Colour { Red = "red", Green = "green" }
  /** An address. @format email */
  type Email = string;
  interface Box<T> {
    /** Inside. @maxLength 3 */
    held: T;
  }
  interface Tree { children: Tree[] }
  /** Takes all. */
  export function all(${cases.map(([type], index) => `p${index}: ${type}`)}) {}
`);
const { properties, $defs } = JSON.parse(tool.inputSchema);

cases.forEach(([type, schema], index) => {
  test(`the schema of ${type}`, () => assert.deepEqual(properties[`p${index}`], schema));
});

test("only a type that contains itself becomes a definition", () => {
  const children = { type: "array", items: { $ref: "#/$defs/Tree" } };
  assert.deepEqual($defs, { Tree: { type: "object", properties: { children }, required: ["children"] } });
});

test("comments give descriptions, bounds, defaults, hints and extensions, with a BOM and CRLF too", () => {
  const code = `\uFEFFimport type { Context } from "toolcell";
    interface Limits {
      /** @x-spans-request */
      uses?: number;
    }
    /**
     * Finds
     * things.
     *
     * - one
     * - two
     *
     * @param query - What to
     *   find.
     * @name look-up
     * @idempotent
     * @exclusive
     * @answers text_editor.view
     * @check vet
     * @example {"query": "a"}
     */
    export const find = (query: string, context: Context<Limits>, /** Most. @minimum 1 */ limit = 10) => "";
    export function vet(context: Context<Limits>) {}`;
  const [{ inputSchema, parametersSchema, ...rest }, ...others] = toolsOf(code.replaceAll("\n", "\r\n"));

  assert.deepEqual(others, []);
  assert.deepEqual(JSON.parse(inputSchema), {
    type: "object",
    properties: {
      query: { ...STRING, description: "What to find." },
      limit: { ...NUMBER, description: "Most.", minimum: 1, default: 10 },
    },
    required: ["query"],
  });
  assert.deepEqual(JSON.parse(parametersSchema!), {
    type: "object",
    properties: { uses: { ...NUMBER, "x-spans-request": true } },
    additionalProperties: false,
  });
  assert.deepEqual(rest, {
    name: "look-up",
    description: "Finds things.\n\n- one\n- two",
    inputExamples: ['{"query":"a"}'],
    outputSchema: undefined,
    hints: { readOnly: false, idempotent: true, destructive: false },
    extensions: [
      { name: "answers", value: '"text_editor.view"' },
      { name: "exclusive", value: "true" },
      { name: "check", value: "true" },
    ],
  });
});

test("a destructured parameter is the whole input, and a root is never a reference", () => {
  const [{ inputSchema }] = toolsOf(`
    interface Link { size?: number; next?: Link }
    /** Walks. */ export function walk({ size = 2 }: Link) {}`);
  const next = { $ref: "#/$defs/Link" };
  const { type, properties, $ref } = JSON.parse(inputSchema);
  assert.deepEqual([type, properties, $ref], ["object", { size: { ...NUMBER, default: 2 }, next }, undefined]);
});

test("only a structured result has an output schema", () => {
  const tools = toolsOf(`
    import { Content, Output, type Integer } from "toolcell";
    /** A. */ export async function object(): Promise<{ a?: string | null }> { return {}; }
    /** A. */ export function counted() { return Output.json([1]).count("n", 1); }
    /** A. */ export function integer(): Integer { return 1; }
    /** A. */ export function mixed(): string | Content[] | Output | undefined { return ""; }`);
  assert.deepEqual(
    tools.map(({ outputSchema }) => outputSchema && JSON.parse(outputSchema)),
    [
      { type: "object", properties: { a: { type: ["string", "null"] } } },
      { type: "array", items: NUMBER },
      undefined,
      undefined,
    ],
  );
});

test("a comment counts in a one-line type, unless it ends the line", () => {
  const [tool] = toolsOf(`
    interface Input { /** The size. @minimum 1 */ a?: number; /* Not a doc. */ b?: string; /** After b. */
      c?: string }
    /** A. */ export function f({ a }: Input) {}`);
  assert.deepEqual(JSON.parse(tool.inputSchema).properties, {
    a: { type: "number", description: "The size.", minimum: 1 },
    b: { type: "string" },
    c: { type: "string" },
  });
});
