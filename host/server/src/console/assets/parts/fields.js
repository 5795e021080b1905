// Form fields made from a JSON Schema.
//
// Each field gives its value as JSON text, so that a number is sent as it was typed. The host validates the value.
// A field starts from `value`, which is a node of `parseExactly` or undefined.

import { el, fill, muted, option } from "../dom.js";
import { includes, member, parseExactly, textOf } from "../json.js";
import { resolve, valuesOf, variantName } from "./schema.js";

// A schema may refer to itself. Past these limits, a value gets a JSON box in place of fields.
const MAX_DEPTH = 5;
const MAX_FIELDS = 200;
const NUMBER = String.raw`-?(0|[1-9]\d*)(\.\d+)?([eE][+\-]?\d+)?`;

let lastId = 0;

/** Whether the JSON text that a field gave has all of `value`. */
export function holds(json, value) {
  try {
    return includes(parseExactly(json), value);
  } catch {
    return false;
  }
}

function choice(values, isRequired, value) {
  const options = values.map((one) => option(JSON.stringify(one), typeof one === "string" ? one : JSON.stringify(one)));
  const control = el("select", {}, option("", "–"), options);
  const chosen = value ? options.find((one) => holds(one.value, value)) : isRequired && options.length === 1 && options[0];
  if (chosen) control.value = chosen.value;
  return { control, read: () => control.value || undefined };
}

/** A box for any JSON. The form cannot be sent while it does not parse. */
export function jsonBox(attributes, text) {
  const control = el("textarea", { class: "json", spellcheck: "false", ...attributes }, text);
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

function input(schema, isRequired, value, root) {
  if (valuesOf(schema)) return choice(valuesOf(schema), isRequired, value);
  if (schema.type === "boolean") return choice([true, false], isRequired, value);
  if (schema.type === "integer" || schema.type === "number") {
    const control = el("input", { pattern: NUMBER, title: "A number", value: value?.type === "word" && value.source });
    return { control, read: () => control.value || undefined };
  }
  const strings = (value?.items ?? [value]).filter((node) => node?.type === "string");
  const control = el("textarea", { rows: 1, spellcheck: "false" }, strings.map(textOf).join("\n"));
  // An empty value is sent only if the schema needs it, or if it was written so as JSON.
  const isSent = () => control.value || isRequired || /^(""|\[\s*\])$/.test(value?.source);
  if (schema.type === "string") return { control, read: () => (isSent() ? JSON.stringify(control.value) : undefined) };
  if (isListOfLines(schema, root)) {
    return { control, read: () => (isSent() ? JSON.stringify(control.value.split("\n").filter(Boolean)) : undefined), kind: "list, one on each line" };
  }
  const placeholder = { object: '{"name": "value"}', array: "[]" }[schema.type];
  return { ...jsonBox({ rows: 2, placeholder }, value?.source), kind: `${schema.type ?? "any value"}, as JSON` };
}

function isListOfLines(schema, root) {
  const items = resolve(schema.items, root);
  return schema.type === "array" && items.type === "string" && !valuesOf(items);
}

/** A part that a person adds has room of its own, since only parts that unfold by themselves can run away. */
const withRoom = ({ root }) => ({ root, room: MAX_FIELDS });

function members(schema, value, depth, context) {
  const properties = Object.entries(schema.properties ?? {});
  if (properties.length === 0 || properties.length > context.room) return null;
  context.room -= properties.length;
  const fields = properties.map(([name, property]) =>
    ({ name, ...field(name, property, schema.required?.includes(name), member(value, name), depth, context) }));
  const read = () => {
    const pairs = fields.map(({ name, read }) => [JSON.stringify(name), read()]).filter(([, json]) => json !== undefined);
    return `{${pairs.map((pair) => pair.join(": ")).join(", ")}}`;
  };
  return { elements: fields.map(({ element }) => element), read, isFilled: () => fields.some(({ isFilled }) => isFilled()) };
}

function list(name, schema, isRequired, value, depth, context) {
  if (schema.type !== "array" || !schema.items || schema.prefixItems || isListOfLines(schema, context.root)) return null;
  const [items, rows] = [new Set(), el("div", { class: "stack items" })];
  function add(start, room) {
    const item = field(`${name} item`, schema.items, true, start, depth, room);
    const row = el("div", { class: "item" }, item.element, el("button", { type: "button", class: "small", onclick }, "Remove"));
    function onclick() {
      items.delete(item);
      row.remove();
      more.focus();
    }
    items.add(item);
    rows.append(row);
    return row;
  }
  const onclick = () => add(undefined, withRoom(context)).querySelector("input, select, textarea, button").focus();
  const more = el("button", { type: "button", class: "small", onclick }, `Add to ${name}`);
  for (const start of value?.items ?? []) add(start, withRoom(context));
  if (!value && isRequired) add(undefined, context);
  const read = () => `[${[...items].map((item) => item.read()).filter((json) => json !== undefined).join(", ")}]`;
  return { elements: [rows, more], read, isFilled: () => items.size > 0 };
}

/** Each variant's fields are made when it is first chosen, and keep what was typed while another is shown. */
function variants(name, schema, value, depth, context) {
  if (!schema.variants) return null;
  const [made, body] = [[], el("div")];
  const make = (index, start) => field(name, schema.variants[index], true, start, depth, withRoom(context));
  const options = schema.variants.map((variant, index) => option(index, variantName(resolve(variant, context.root))));
  const onchange = () => fill(body, picker.value && (made[picker.value] ??= make(picker.value)).element);
  const picker = el("select", { "aria-label": `Kind of ${name}`, onchange }, option("", "–"), options);
  const fitting = value ? schema.variants.findIndex((_, index) => holds(make(index, value).read(), value)) : -1;
  if (fitting >= 0) {
    made[fitting] = make(fitting, value);
    picker.value = fitting;
    onchange();
  }
  return { elements: [picker, body], read: () => made[picker.value]?.read(), isFilled: () => picker.value !== "" };
}

function field(name, written, isRequired, value, depth, context) {
  const schema = resolve(written, context.root);
  const help = typeof schema.description === "string" && el("p", { class: "muted description" }, schema.description);
  const nested = [value, depth + 1, context];
  const group = depth < MAX_DEPTH && (members(schema, ...nested) ?? list(name, schema, isRequired, ...nested) ?? variants(name, schema, ...nested));
  if (group) {
    const read = () => (isRequired || group.isFilled() ? group.read() : undefined);
    return { element: el("fieldset", {}, el("legend", {}, name), help, group.elements), read, isFilled: group.isFilled };
  }
  const { control, read, kind = schema.type } = input(schema, isRequired, value, context.root);
  control.id = `field-${++lastId}`;
  if (schema.default !== undefined && schema.default !== null) control.setAttribute("placeholder", JSON.stringify(schema.default));
  const note = muted([kind, isRequired && "required"].filter(Boolean).join(", "));
  const element = el("div", { class: "field" }, el("div", {}, el("label", { for: control.id }, name), note), control, help);
  // A required field with one choice is set from the start, which must not make its optional parent count as filled.
  const isPreset = !value && control.value !== "";
  return { element, read, isFilled: () => !isPreset && control.value !== "" };
}

/** `{elements, read, isFilled}`, or null if the schema lists no properties or too many. */
export const fieldsFor = (schema, value) => members(resolve(schema, schema), value, 0, withRoom({ root: schema }));
