/** Gives tools their zod schemas. Only the entry point that the build writes imports this. */

import { parametersOf, wrongParameters } from "../context.ts";
import { wrongInput, type Entry } from "../provider.ts";
import { describe } from "./describe.ts";
import { PLACEHOLDER, isObject, ruleAt, type Issue, type Json, type Rule } from "./rule.ts";

interface Described {
  name: string;
  inputSchema: string;
  parametersSchema?: string;
}

type Parse = (value: unknown) => Promise<Json>;

const MAX_ISSUES = 10;

/** Completes each tool's JSON schemas, and has its entry parse what the host sends. */
export function applyZod(tools: Described[], entries: Map<string, Entry>, rules: Rule[]): void {
  for (const tool of tools) {
    const complete = (
      key: "inputSchema" | "parametersSchema",
      toError: (problem: string) => Error,
    ): Parse | undefined => {
      if (!tool[key]?.includes(PLACEHOLDER)) return undefined;
      const template = JSON.parse(tool[key]) as Json;
      try {
        const closed = key === "parametersSchema" && { additionalProperties: false };
        tool[key] = JSON.stringify({ ...closed, ...describe(template, rules) });
      } catch (error) {
        throw new Error(`The tool \`${tool.name}\`: ${(error as Error).message}`, { cause: error });
      }
      return parser(template, rules, toError);
    };
    const [parseInput, parseParameters] = [
      complete("inputSchema", wrongInput),
      complete("parametersSchema", wrongParameters),
    ];
    if (!parseInput && !parseParameters) continue;
    const parsing =
      (run: Entry["run"], parse?: Parse): Entry["run"] =>
      async (input, host) => {
        const context = parseParameters ? { ...host, parsed: await parseParameters(parametersOf(host)) } : host;
        return run(parse ? await parse(input) : input, context);
      };
    const entry = entries.get(tool.name)!;
    entry.run = parsing(entry.run, parseInput);
    // A check has parameters, and no input.
    entry.check &&= parsing(entry.check);
  }
}

/** Walks a value beside the JSON schema, and has zod parse each part that stands at a placeholder. */
function parser(root: Json, rules: Rule[], toError: (problem: string) => Error): Parse {
  const walk = async (template: unknown, value: unknown, path: PropertyKey[], issues: Issue[]): Promise<unknown> => {
    if (!isObject(template)) return value;
    const rule = ruleAt(template, rules);
    if (rule) {
      // The host has seen to it that only what is optional is absent.
      if (value === undefined && !rule.schema._zod.optin) return value;
      const { data, error } = await rule.safeParseAsync(rule.schema, value);
      for (const issue of error?.issues ?? []) issues.push({ message: issue.message, path: [...path, ...issue.path] });
      return rule.keepsInput ? value : data;
    }
    if (value === null || value === undefined) return value;
    const { $ref, anyOf, items, prefixItems = [], properties = {}, additionalProperties } = template;
    if (typeof $ref === "string") return walk((root.$defs as Json)[$ref.slice("#/$defs/".length)], value, path, issues);
    // The build allows a placeholder only in a union with null, which comes last.
    if (Array.isArray(anyOf)) return walk(anyOf[0], value, path, issues);
    if (typeof value !== "object") return value;
    const [parts, listed] = [value as Json, (Array.isArray(value) ? prefixItems : properties) as Json];
    for (const key of new Set([...Object.keys(parts), ...Object.keys(properties as Json)])) {
      const inner = Object.hasOwn(listed, key) ? listed[key] : (items ?? additionalProperties);
      const part = Object.hasOwn(parts, key) ? parts[key] : undefined;
      const parsed = await walk(inner, part, [...path, Array.isArray(value) ? Number(key) : key], issues);
      if (parsed !== part) parts[key] = parsed;
    }
    return value;
  };
  return async (value) => {
    const issues: Issue[] = [];
    const parsed = await walk(root, value, [], issues);
    if (issues.length > 0) throw toError(`${issues.slice(0, MAX_ISSUES).map(explain).join("; ")}.`);
    return parsed as Json;
  };
}

function explain({ path, message }: Issue): string {
  const place = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step)}`)).join("");
  return `${place && `\`${place.replace(/^\./, "")}\`: `}${message.replace(/\.$/, "")}`;
}
