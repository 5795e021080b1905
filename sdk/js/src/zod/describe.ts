/** Fills the placeholders of a JSON schema from zod. It runs once, during the build. */

import { PLACEHOLDER, isObject, ruleAt, type Json, type Rule, type Visit, type ZodSchema } from "./rule.ts";

const AS_TEXT: Record<string, Json> = {
  date: { anyOf: ["date-time", "date"].map((format) => ({ type: "string", format })) },
  bigint: { type: "string", pattern: "^-?[0-9]+$" },
};
const INSTEAD: Record<string, string> = {
  date: "`z.iso.datetime()` or `z.coerce.date()`",
  bigint: "`z.int()` or `z.coerce.bigint()`",
  map: "`z.record()`",
  set: "`z.array()`",
  file: "`z.base64()`",
  symbol: "`z.string()`",
  nan: "`z.null()`",
  function: "data",
};
/** zod's default pattern refuses these, as the host does. */
const ODD_EMAILS = ["é@example.com", "a..b@example.com"];

export function describe(template: Json, rules: Rule[]): Json {
  const definitions: Json = {};
  const fill = (node: unknown): unknown => {
    if (Array.isArray(node)) return node.map(fill);
    if (!isObject(node)) return node;
    const { [PLACEHOLDER]: index, ...notes } = node;
    if (typeof index === "number") return withNotes(embed(rules[index], index, definitions), notes);
    const filled = Object.fromEntries(Object.entries(node).map(([key, value]) => [key, fill(value)]));
    const { required, properties } = node;
    if (Array.isArray(required) && isObject(properties)) {
      filled.required = required.filter((name) => !ruleAt(properties[name], rules)?.schema._zod.optin);
    }
    return filled;
  };
  const root = fill(template) as Json;
  if (root.type !== "object" || root.anyOf || root.oneOf || root.allOf) {
    throw new Error("its zod schema must be one object. Move a union or an array into a property.");
  }
  const $defs = { ...(root.$defs as Json), ...definitions };
  // Some APIs refuse an object schema without `properties`.
  return { ...root, properties: root.properties ?? {}, ...(Object.keys($defs).length > 0 && { $defs }) };
}

/** Gives a schema that can stand inside another, and moves what it refers to into `definitions`. */
function embed(rule: Rule, index: number, definitions: Json): Json {
  let refersToRoot = false;
  const renamed = JSON.stringify(toJsonSchema(rule), (key, value: unknown) => {
    if (key !== "$ref" || typeof value !== "string") return value;
    refersToRoot ||= value === "#";
    return value === "#" ? `#/$defs/Root-${index}` : `${value}-${index}`;
  });
  const { $defs = {}, ...schema } = JSON.parse(renamed) as Json;
  delete schema.$schema;
  for (const [name, definition] of Object.entries($defs as Json)) definitions[`${name}-${index}`] = definition;
  if (refersToRoot) definitions[`Root-${index}`] = schema;
  // Model APIs refuse a reference at the root.
  const { $ref, ...rest } = schema;
  return typeof $ref === "string" ? { ...(definitions[$ref.slice("#/$defs/".length)] as Json), ...rest } : schema;
}

function toJsonSchema({ schema, toJSONSchema }: Rule): Json {
  const problems = new Map<ZodSchema, string>();
  const preprocessed = new Set<ZodSchema | undefined>();
  const override = ({ zodSchema, jsonSchema, path }: Visit): void => {
    const { def } = zodSchema._zod;
    if (def.in?._zod.def.type === "transform") preprocessed.add(def.out);
    Object.assign(jsonSchema, AS_TEXT[def.type]);
    if (def.type in INSTEAD && !def.coerce) {
      const place = path.filter((step) => step !== "properties").join(".");
      problems.set(
        zodSchema,
        `JSON cannot hold \`z.${def.type}()\`${place && ` at \`${place}\``}. Use ${INSTEAD[def.type]}.`,
      );
    }
    // Every integer has these bounds, and they would only cost tokens.
    if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    // zod checks these after it has trimmed the text or changed its case, and the host would before.
    if (def.checks?.slice(0, -1).some(({ _zod }) => _zod.def.check === "overwrite") && def.type === "string") {
      for (const key of ["maxLength", "pattern", "format", "allOf"]) delete jsonSchema[key];
    }
    for (const check of [zodSchema, ...(def.checks ?? [])]) loosenFormat(jsonSchema, check);
    // A JSON schema's pattern has no flags, so the host would refuse text that zod takes. zod still checks it.
    for (const { _zod } of [zodSchema, ...(def.checks ?? [])]) {
      if (!_zod.def.pattern || !/[ims]/.test(_zod.def.pattern.flags)) continue;
      const { source } = _zod.def.pattern;
      if (jsonSchema.pattern === source) delete jsonSchema.pattern;
      if (Array.isArray(jsonSchema.allOf)) {
        jsonSchema.allOf = jsonSchema.allOf.map((part: Json) => (part.pattern === source ? {} : part));
      }
    }
  };
  const json = toJSONSchema(schema, { io: "input", unrepresentable: "any", override });
  for (const [part, problem] of problems) if (!preprocessed.has(part)) throw new Error(problem);
  return json;
}

/** The host holds a standard format to its RFC. Where a check of zod's takes more, such as `/café`, it alone decides. */
function loosenFormat(schema: Json, { _zod: { def } }: ZodSchema): void {
  // The host does not check this name, and a model understands it.
  if (def.format === "url" && schema.format === "uri") schema.format = "url";
  const takesOddEmails = def.format === "email" && ODD_EMAILS.some((address) => def.pattern?.test(address));
  const takesMore = takesOddEmails || def.format === "duration" || def.format === "hostname";
  if (takesMore && schema.format === def.format) delete schema.format;
}

/** Adds what comments say, to those properties and items that the schema has. */
function withNotes(schema: Json, { properties, items, ...notes }: Json): Json {
  const noted = { ...schema, ...notes };
  if (isObject(items) && isObject(schema.items)) noted.items = withNotes(schema.items, items);
  if (isObject(properties) && isObject(schema.properties)) {
    const entries = Object.entries(schema.properties as Record<string, Json>);
    noted.properties = Object.fromEntries(
      entries.map(([name, own]) => [
        name,
        Object.hasOwn(properties, name) ? withNotes(own, properties[name] as Json) : own,
      ]),
    );
  }
  return noted;
}
