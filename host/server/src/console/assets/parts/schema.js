// Reduces a JSON Schema to what a form needs.

const MAX_HOPS = 16;

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export const valuesOf = (schema) => schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);

/** Follows references, and reads "this or null" as "this". Other alternatives become an `enum`, or else `variants`. */
export function resolve(schema, root) {
  for (let hops = 0; hops < MAX_HOPS && isObject(schema); hops++) {
    const { $ref, anyOf, oneOf, allOf, ...rest } = schema;
    const branches = (anyOf ?? oneOf ?? allOf ?? []).filter((branch) => branch.type !== "null");
    if ($ref?.startsWith("#")) {
      const steps = decodeURIComponent($ref).split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
      schema = { ...steps.reduce((node, step) => node?.[step], root), ...rest };
    } else if (branches.length === 1) {
      schema = { ...branches[0], ...rest };
    } else {
      const choices = branches.map(valuesOf);
      const types = [schema.type].flat().filter((type) => type !== "null");
      const listed = choices.length > 0 && choices.every(Boolean) ? choices.flat() : undefined;
      const variants = !listed && (anyOf ?? oneOf) && branches.length > 0 ? branches : undefined;
      return { enum: listed, ...rest, variants, type: types.length === 1 ? types[0] : undefined };
    }
  }
  return {};
}

/** A variant's title, or else the value of the property that tells it from the others, or else its type. */
export function variantName(schema) {
  const tag = Object.values(schema.properties ?? {}).map((property) => valuesOf(property ?? {})).find((values) => values?.length === 1);
  return String(schema.title ?? tag?.[0] ?? (schema.properties ? Object.keys(schema.properties).join(", ") : (schema.type ?? "any value")));
}
