// Lines of text, coloured as added, removed or unchanged.

import { el } from "../dom.js";

/** More elements would stall the page, so the lines after them have their signs and no colour. */
const MAX_RUNS = 5000;
const TAGS = { "+": "ins", "-": "del" };

const tagOf = (line) => (/^(@@|\*\*\* )/.test(line) ? "i" : (TAGS[line[0]] ?? "span"));

/**
 * `lines` each begin with their sign, as in a patch. `show` turns text into nodes.
 * Lines of one kind in a row share an element, so that a long patch is quick to draw.
 */
export function colouredLines(lines, show) {
  const runs = [];
  for (const line of lines) {
    const tag = runs.length < MAX_RUNS ? tagOf(line) : "span";
    if (runs.at(-1)?.tag === tag) runs.at(-1).lines.push(line);
    else runs.push({ tag, lines: [line] });
  }
  // The line break goes through `show` with its line, or an empty last line would take no room.
  return el("pre", { class: "diff" }, runs.map(({ tag, lines }) => el(tag, {}, show(`${lines.join("\n")}\n`))));
}

/** Both lists of lines as one patch. The lines that they share at the start and at the end are left unchanged. */
export function changedLines(before, after) {
  const most = Math.min(before.length, after.length);
  let [start, end] = [0, 0];
  while (start < most && before[start] === after[start]) start++;
  while (start + end < most && before.at(-1 - end) === after.at(-1 - end)) end++;
  const signed = (sign, lines, from, to) => lines.slice(from, to).map((line) => sign + line);
  return [
    signed(" ", before, 0, start),
    signed("-", before, start, before.length - end),
    signed("+", after, start, after.length - end),
    signed(" ", after, after.length - end),
  ].flat();
}
