// Each bridged server: whether it answers, and how it differs from what was pinned.

import { get, post } from "../api.js";
import { code, el, empty, facts, fill, heading, keyedList, literal, markEscapes, muted, notice, onChange, part, pill } from "../dom.js";
import { clock } from "../format.js";
import { changedLines, colouredLines } from "../parts/diff.js";

const CHECK_MS = 300_000;
const STATES = { checking: ["plain", "checking"], current: ["good", "current"], changed: ["warn", "change held"], unreachable: ["bad", "unreachable"] };
const CHANGE_TONES = { added: "good", removed: "bad", changed: "warn" };
const KINDS = { mcp: "MCP server", openapi: "OpenAPI service" };

const linesOf = (text) => (text ? text.split("\n") : []);

const toolChange = ({ tool, change, fields }) =>
  el("li", { class: "change" },
    el("p", {}, pill(CHANGE_TONES[change], change), " ", literal(tool)),
    fields.map(({ name, before, after }) => part(name, colouredLines(changedLines(linesOf(before), linesOf(after)), markEscapes))));

function details({ name, server, is_pinned, tools, checked_at, error, changes }) {
  const update = code(`toolcell update ${name}`);
  return [
    facts([
      ["Server", literal(server)],
      ["Tools", tools],
      ["Pinned", is_pinned ? "Yes" : ["No. Each load takes the server's tools as they are then. To pin them, run ", update, "."]],
      ["Checked", checked_at ? clock(checked_at) : "Not yet"],
    ]),
    error && notice("bad", "The check failed", markEscapes(error)),
    changes.length > 0 && [
      notice("warn", "The server's tools have changed", "Models still get the earlier definitions. To accept the change, run ", update, "."),
      el("ul", { class: "stack" }, changes.map(toolChange)),
    ],
  ];
}

function card({ name, kind }, refresh) {
  const [state, body, failure] = [el("span", { role: "status" }), el("div", { class: "stack" }), el("p", { class: "error", hidden: true })];
  async function onclick() {
    // The host answers when the check has ended, and the polls show its state until then.
    const error = await post(`bridges/${name}/check`, undefined, AbortSignal.timeout(CHECK_MS)).then(() => null, (error) => error);
    fill(failure, error?.message).hidden = !error;
    refresh();
  }
  const element = el("article", { class: "card stack bridge", "aria-label": `Bridge ${name}` },
    el("div", { class: "title" }, el("h2", {}, name, " ", muted(KINDS[kind] ?? kind)), el("div", { class: "actions" }, state, el("button", { onclick }, "Check now"))),
    failure,
    body);
  const draw = onChange((bridge) => {
    fill(state, pill(...STATES[bridge.state]));
    fill(body, details(bridge));
  });
  return { element, draw };
}

export function bridgesView(refresh) {
  const list = el("div", { class: "stack" });
  const nothing = el("div", { class: "card", hidden: true }, empty("No bridged servers", "Add an MCP server with ", code("toolcell add mcp:URL"), "."));
  const draw = keyedList(list, ({ name }) => name, (bridge) => card(bridge, refresh));
  async function update() {
    const { bridges } = await get("bridges");
    draw(bridges);
    nothing.hidden = bridges.length > 0;
  }
  return { element: el("section", {}, heading("Bridges"), list, nothing), update };
}
