// A call's input in a form that a person can review. Every key and value of the JSON is in it.

import { el, exact, fill, hiddenMark, muted } from "../dom.js";
import { plural } from "../format.js";
import { member, parseExactly, textOf } from "../json.js";
import { changedLines, colouredLines } from "./diff.js";

/** Deeper values are shown as JSON, since more indents would leave no room for them on a phone. */
const MAX_DEPTH = 5;
/** So are the values past this count, since a row for each of 300,000 would stall the page. */
const MAX_VALUES = 5000;
/** These look like an ordinary space, and a shell or a path would take them for letters. */
const ODD_SPACES = /[^\S \n]|\u2800/g;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
const PLAIN_ESCAPES = { '\\"': '"', "\\\\": "\\", "\\/": "/", "\\t": "\t" };

/** A string's lines, still with JSON's other escapes. All escapes are matched, or the end of `\\` could start a `\n`. */
const linesOf = (string) => string.source.slice(1, -1).replace(/\\./g, (escape) => (escape === "\\n" ? "\n" : escape)).split("\n");

/** Undoes JSON's escapes. The host writes each hidden character as one, so those stay and are marked. */
function unescaped(source) {
  const parts = [""];
  source.replace(ODD_SPACES, (space) => `\\u${space.charCodeAt(0).toString(16).padStart(4, "0")}`).split(/((?:\\u[0-9a-f]{4}|\\[bfnr]){1,1000}|\\.)/).forEach((piece, index) => {
    const text = index % 2 ? PLAIN_ESCAPES[piece] : piece;
    if (text === undefined) parts.push(hiddenMark(piece), "");
    else parts[parts.length - 1] += text;
  });
  return parts;
}

const isPatch = (name, lines) => /^(diff|patch)$/i.test(name) || lines.some((line) => /^(@@( |$)|\*\*\* Begin Patch|diff --git )/.test(line));

const row = (label, content, isBlock) => el("div", { class: isBlock && "block" }, el("dt", {}, label), el("dd", {}, content));

/** On one line with others, a string that has quotes could pass for several. */
const isScalar = ({ type, source }) => type === "word" || (type === "string" && !/\\[n"]/.test(source));

/** A string is quoted by the style sheet, so that `"1"` differs from `1`, and spaces at its ends show. */
const scalar = ({ type, source }) => el("code", { class: type }, type === "string" ? unescaped(source.slice(1, -1)) : source);

/** Takes room for the children of `node`, if `room.left` is enough. */
function takeRoom(room, node) {
  const { length } = node.items ?? node.entries;
  if (length > room.left) return false;
  room.left -= length;
  return true;
}

function valueRow(label, name, node, depth, room) {
  if (node.type === "string") {
    const lines = linesOf(node);
    const counted = [label, " ", muted(plural(lines.length, "line"))];
    if (node.source !== '""' && isPatch(name, lines)) return row(counted, colouredLines(lines, unescaped), true);
    return lines.length > 1 ? row(counted, el("pre", {}, unescaped(`${lines.join("\n")}\n`)), true) : row(label, scalar(node));
  }
  if (!(node.items ?? node.entries)?.length) return row(label, scalar(node));
  if (depth >= MAX_DEPTH || !takeRoom(room, node)) return row(label, exact(node.source), true);
  if (node.items?.every(isScalar)) return row(label, ["[", node.items.map((item, index) => [index > 0 && ", ", scalar(item)]), "]"]);
  return row(label, members(node, depth + 1, room), true);
}

function members(node, depth, room) {
  if (node.items) return el("dl", {}, node.items.map((item, index) => valueRow(`[${index}]`, "", item, depth, room)));
  const [before, after] = [member(node, "old_str"), member(node, "new_str")];
  const isEdit = before?.type === "string" && after?.type === "string";
  return el("dl", {}, node.entries.map(([key, value]) => {
    if (isEdit && value === after) return null;
    if (isEdit && value === before) return row("old_str → new_str", colouredLines(changedLines(linesOf(before), linesOf(after)), unescaped), true);
    return valueRow(unescaped(key.source.slice(1, -1)), textOf(key), value, depth, room);
  }));
}

function readable(json) {
  const [root, room] = [parseExactly(json), { left: MAX_VALUES }];
  return root.entries?.length > 0 && takeRoom(room, root) ? el("div", { class: "readable" }, members(root, 0, room)) : exact(json);
}

/** A titled part that shows `json`, the host's exact text, with a switch between the two forms. */
export function inputPart(title, json) {
  const body = el("div", {}, readable(json));
  const onclick = () => {
    const isExact = toggle.ariaPressed !== "true";
    toggle.ariaPressed = isExact;
    fill(body, isExact ? el("div", { class: "in-order" }, exact(json)) : readable(json));
  };
  const toggle = el("button", { type: "button", class: "small", "aria-pressed": "false", onclick }, "Exact JSON");
  const caution = RIGHT_TO_LEFT.test(json) && el("p", { class: "notice warn" }, "Right-to-left text is drawn in another order than it is sent. Exact JSON shows the true order.");
  return el("section", { class: "part" }, el("div", { class: "title" }, el("h3", {}, title), toggle), caution, body);
}
