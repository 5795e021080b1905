// The only way that the views make elements. A string always becomes a text node.

const isPresent = (child) => child !== null && child !== undefined && child !== false && child !== "";

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export const el = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces the children. Lists are flattened, and absent ones left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(isPresent)) element.append(child);
  return element;
}

/** Calls `draw` only when its data has changed, so that a poll takes no focus or selection away. */
export function onChange(draw) {
  let drawn;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) draw(data);
    drawn = text;
  };
}

/**
 * Makes a function that shows a list in `parent`. `create` gives an item's `{element, draw}`.
 * Items that stay are left in place, so that one which has the focus keeps it.
 */
export function keyedList(parent, keyOf, create) {
  const shown = new Map();
  return (items) => {
    const keys = new Set(items.map(keyOf));
    for (const [key, { element }] of shown) if (!keys.has(key) && shown.delete(key)) element.remove();
    items.forEach((item, index) => {
      if (!shown.has(keyOf(item))) shown.set(keyOf(item), create(item));
      const { element, draw } = shown.get(keyOf(item));
      if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
      draw(item);
    });
  };
}

/** An item for `keyedList`, whose children are made again when its data changes. */
export const redrawn = (element, children) => ({ element, draw: onChange((data) => fill(element, children(data))) });

/** Scrolls to `element`, unless enough of its start is in view to read. */
export function reveal(element) {
  const { top, height } = element.getBoundingClientRect();
  const isInView = top >= document.querySelector("header").offsetHeight && top + Math.min(height, 240) <= innerHeight;
  if (height > 0 && !isInView) element.scrollIntoView();
}

export const heading = (title, ...more) => el("div", { class: "heading" }, el("h1", {}, title), more);

export const part = (title, ...content) => el("section", { class: "part" }, el("h3", {}, title), content);

export const notice = (tone, title, ...text) => el("div", { class: `notice ${tone}` }, el("strong", {}, title), el("p", {}, text));

export const muted = (...text) => el("span", { class: "muted" }, text);

export const code = (text) => isPresent(text) && el("code", {}, text);

export const pill = (tone, text) => el("span", { class: `pill ${tone}` }, text);

export const empty = (title, ...advice) => el("div", { class: "empty" }, el("strong", {}, title), el("p", {}, advice));

export const option = (value, label = value) => el("option", { value }, label);

/** A list of names and values, without those that have no value. */
export function facts(entries) {
  const rows = entries.filter(([, value]) => isPresent(value));
  return el("dl", {}, rows.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));
}

export const hiddenMark = (escapes) => el("mark", { title: "Hidden characters" }, escapes);

/** `text` in pieces, with a mark around each match of `pattern` that has its first group. */
function marked(text, pattern, show = (hidden) => hidden) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    if (!match[1]) continue;
    parts.push(text.slice(end, match.index), hiddenMark(show(match[1])));
    end = match.index + match[1].length;
  }
  return [parts, text.slice(end)];
}

/** JSON text, whole, with the escapes of hidden characters marked. */
// Other escapes are matched too, or the second half of `\\` could pass for the start of one.
export const exact = (text) => el("pre", {}, marked(text, /((?:\\u[0-9a-f]{4}){1,1000})|\\./g));

/** Text in which the host has escaped the hidden characters, with those escapes marked. */
export const markEscapes = (text) => marked(text, /((?:\\u\{[0-9A-F]+\}){1,1000})/g);

export const plainText = (text) => el("pre", {}, markEscapes(text));

const escapeBreaks = (text) => text.replace(/[\n\r\t]/g, (character) => JSON.stringify(character).slice(1, -1));

/** Like `plainText`, for a name, a path or a URL. It stays on one line, so that it cannot pass for more of the page. */
export const literal = (text) =>
  isPresent(text) && el("code", { class: "literal" }, marked(text, /((?:\\u\{[0-9A-F]+\}|[\n\r\t]){1,1000})/g, escapeBreaks));
