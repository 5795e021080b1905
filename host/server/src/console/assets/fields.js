// Form fields made from a JSON Schema.
//
// Each field gives its value as JSON text, so that a number is sent as it was typed. The host validates the value.

import { el, option } from "./dom.js";

// A schema may refer to itself. Past these limits, an object gets a JSON box in place of fields.
const MAX_DEPTH = 3;
const MAX_FIELDS = 200;
const NUMBER = String.raw`-?(0|[1-9]\d*)(\.\d+)?([eE][+\-]?\d+)?`;

let lastId = 0;

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Follows references, and reads "this or null" as "this". */
function resolve(schema, root) {
  for (let hops = 0; hops < 16 && isObject(schema); hops++) {
    const { $ref, anyOf, oneOf, allOf, ...rest } = schema;
    const branches = (anyOf ?? oneOf ?? allOf ?? []).filter((branch) => branch.type !== "null");
    if ($ref?.startsWith("#")) {
      const steps = decodeURIComponent($ref).split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
      schema = { ...steps.reduce((node, step) => node?.[step], root), ...rest };
    } else if (branches.length === 1) {
      schema = { ...branches[0], ...rest };
    } else {
      const choices = branches.map((branch) => branch.enum ?? (branch.const === undefined ? null : [branch.const]));
      const types = [schema.type].flat().filter((type) => type !== "null");
      const listed = choices.length > 0 && choices.every(Boolean) ? choices.flat() : undefined;
      return { enum: listed, ...rest, type: types.length === 1 ? types[0] : undefined };
    }
  }
  return {};
}

function choice(values) {
  const options = values.map((value) => option(JSON.stringify(value), typeof value === "string" ? value : JSON.stringify(value)));
  const control = el("select", {}, option("", "–"), options);
  return { control, read: () => control.value || undefined };
}

/** A box for any JSON. The form cannot be sent while it does not parse. */
export function jsonBox(attributes) {
  const control = el("textarea", { class: "json", spellcheck: "false", ...attributes });
  control.addEventListener("input", () => {
    try {
      JSON.parse(control.value.trim() || "null");
      control.setCustomValidity("");
    } catch (error) {
      control.setCustomValidity(error.message);
    }
  });
  return { control, read: () => control.value.trim() || undefined };
}

function input(schema, isRequired, root) {
  if (schema.enum || schema.const !== undefined) return choice(schema.enum ?? [schema.const]);
  if (schema.type === "boolean") return choice([true, false]);
  if (schema.type === "integer" || schema.type === "number") {
    const control = el("input", { pattern: NUMBER, title: "A number" });
    return { control, read: () => control.value || undefined };
  }
  const control = el("textarea", { rows: 1, spellcheck: "false" });
  if (schema.type === "string") return { control, read: () => (control.value || isRequired ? JSON.stringify(control.value) : undefined) };
  if (schema.type === "array" && resolve(schema.items, root).type === "string") {
    const read = () => (control.value || isRequired ? JSON.stringify(control.value.split("\n").filter(Boolean)) : undefined);
    return { control, read, kind: "list, one on each line" };
  }
  return { ...jsonBox({ rows: 2 }), kind: `${schema.type ?? "any value"}, as JSON` };
}

function field(name, written, isRequired, depth, context) {
  const schema = resolve(written, context.root);
  const help = typeof schema.description === "string" && el("p", { class: "muted" }, schema.description);
  const group = depth < MAX_DEPTH && members(schema, depth + 1, context);
  if (group) {
    const read = () => (isRequired || group.isFilled() ? group.read() : undefined);
    return { element: el("fieldset", {}, el("legend", {}, name), help, group.elements), read, isFilled: group.isFilled };
  }
  const { control, read, kind = schema.type } = input(schema, isRequired, context.root);
  control.id = `field-${++lastId}`;
  if (schema.default !== undefined && schema.default !== null) control.setAttribute("placeholder", JSON.stringify(schema.default));
  const note = el("span", { class: "muted" }, [kind, isRequired && "required"].filter(Boolean).join(", "));
  const element = el("div", { class: "field" }, el("div", {}, el("label", { for: control.id }, name), note), control, help);
  return { element, read, isFilled: () => control.value !== "" };
}

function members(schema, depth, context) {
  const properties = Object.entries(schema.properties ?? {});
  if (properties.length === 0 || properties.length > context.room) return null;
  context.room -= properties.length;
  const fields = properties.map(([name, property]) => ({ name, ...field(name, property, schema.required?.includes(name), depth, context) }));
  const read = () => {
    const pairs = fields.map(({ name, read }) => [JSON.stringify(name), read()]).filter(([, value]) => value !== undefined);
    return `{${pairs.map((pair) => pair.join(": ")).join(", ")}}`;
  };
  return { elements: fields.map(({ element }) => element), read, isFilled: () => fields.some(({ isFilled }) => isFilled()) };
}

/** `{elements, read}`, or null if the schema lists no properties or too many. */
export const fieldsFor = (schema) => members(resolve(schema, schema), 0, { root: schema, room: MAX_FIELDS });
