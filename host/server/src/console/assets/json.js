// Reads JSON into a tree that keeps each value's own text. `JSON.parse` would round numbers and reorder keys.
//
// A node has its `type` and `source`. An object also has `entries`, which are pairs of nodes, and an array has `items`.

const SEPARATORS = /[\s,:]*/y;
const WORD = /[^\s,\]}]+/y;

/** Throws a `SyntaxError` unless `text` is JSON. */
export function parseExactly(text) {
  JSON.parse(text);
  let at = 0;

  function skip(pattern) {
    pattern.lastIndex = at;
    at += pattern.exec(text)[0].length;
  }

  function children() {
    const nodes = [];
    at++;
    for (skip(SEPARATORS); !"]}".includes(text[at]); skip(SEPARATORS)) nodes.push(node());
    at++;
    return nodes;
  }

  function content() {
    if (text[at] === "[") return { type: "array", items: children() };
    if (text[at] === "{") {
      const nodes = children();
      return { type: "object", entries: nodes.flatMap((key, index) => (index % 2 ? [] : [[key, nodes[index + 1]]])) };
    }
    if (text[at] !== '"') {
      skip(WORD);
      return { type: "word" };
    }
    for (at++; text[at] !== '"'; ) at += text[at] === "\\" ? 2 : 1;
    at++;
    return { type: "string" };
  }

  function node() {
    const start = at;
    return { ...content(), source: text.slice(start, at) };
  }

  skip(SEPARATORS);
  return node();
}

export const textOf = (string) => JSON.parse(string.source);

export const member = (node, name) => node?.entries?.find(([key]) => textOf(key) === name)?.[1];

/** Whether `whole` has every value of `part`, in the same place. */
export function includes(whole, part) {
  if (whole?.type !== part.type) return false;
  if (part.entries) return part.entries.every(([key, value]) => includes(member(whole, textOf(key)), value));
  if (part.items) return whole.items.length === part.items.length && part.items.every((item, index) => includes(whole.items[index], item));
  return part.type === "string" ? textOf(whole) === textOf(part) : whole.source === part.source;
}
