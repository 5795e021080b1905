// The latest calls, and the receipt of the chosen one.

import { find, get } from "../api.js";
import { el, empty, exact, facts, fill, literal, onChange, option, pill } from "../dom.js";
import { OUTCOMES, callerName, clock, duration, marks, outcome, plural } from "../format.js";
import { part, receiptParts } from "../receipt.js";

// The value of a filter that is not set. It cannot be empty, since that is the local caller's name.
const ANY = "*";

function filter(name, onchange) {
  const select = el("select", { name, "aria-label": `Filter by ${name}`, onchange }, option(ANY, `Any ${name}`));
  const offer = onChange((values) => {
    const chosen = select.value;
    const options = [...new Set([ANY, ...values, chosen])];
    fill(select, options.map((value) => option(value, value === ANY ? `Any ${name}` : callerName(value))));
    select.value = chosen;
  });
  return { select, offer };
}

function details(call) {
  if (!call) return empty("No longer in the audit", "Old records are removed.");
  const code = (text) => text && el("code", {}, text);
  const digest = (text) => text && el("code", { class: "digest", title: text }, text);
  return [
    el("div", { class: "title" }, el("h2", {}, code(call.tool)), outcome(call.outcome)),
    call.error && part("Error", el("p", {}, call.error)),
    call.receipt ? receiptParts(call.receipt) : el("p", { class: "muted" }, "It is still running, or the host stopped before it ended."),
    call.input && part("Input", exact(call.input)),
    part("Record", facts([
      ["Caller", callerName(call.caller)],
      ["User", literal(call.user)],
      ["Conversation", literal(call.conversation)],
      ["Marks", marks(call.marks)],
      ["Began", clock(call.time)],
      ["Call", code(call.call_id)],
      ["Called by", literal(call.parent_id)],
      ["Approval", code(call.approval)],
      ["Plugin", digest(call.digest)],
      ["Input", digest(call.input_digest)],
    ])),
  ];
}

function row(id, choose) {
  const [button, ...cells] = [el("button", { class: "link" }), ...["", "", "", "", "number"].map((name) => el("td", { class: name }))];
  const element = el("tr", { onclick: () => choose(id) }, cells[0], el("td", {}, button), cells.slice(1));
  const draw = onChange((call) => {
    const access = [
      call.holds > 0 && pill("warn", `${call.holds} held`),
      call.refusals > 0 && pill("warn", `${call.refusals} refused`),
      call.requests > 0 && pill("plain", plural(call.requests, "request")),
    ];
    const contents = [clock(call.time), [callerName(call.caller), literal(call.user)], outcome(call.outcome), access, duration(call.duration_ms)];
    cells.forEach((cell, index) => fill(cell, contents[index]));
    fill(button, call.tool);
  });
  return { element, draw };
}

export function callsPanel(refresh) {
  const rows = new Map();
  let before = null, next = null, chosen = null;
  let isPaused = false, isDrawn = false, isChosenFinal = false;

  const turnTo = (id) => {
    before = id;
    isDrawn = false;
    refresh();
  };
  const choose = (id) => {
    chosen = id;
    isChosenFinal = false;
    markChosen();
    refresh();
  };
  const markChosen = () => rows.forEach(({ element }, id) => (element.ariaCurrent = id === chosen ? "true" : null));
  const togglePause = () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    refresh();
  };

  const filters = ["caller", "plugin", "tool", "outcome"].map((name) => filter(name, () => turnTo(null)));
  // There are too many users and conversations to choose from a list.
  const typed = ["user", "conversation"].map((name) =>
    el("input", { type: "search", name, placeholder: `Any ${name}`, "aria-label": `Filter by ${name}`, maxlength: 256, oninput: () => turnTo(null) }));
  const refusals = el("input", { type: "checkbox", onchange: () => turnTo(null) });
  const pause = el("button", { class: "pause", onclick: togglePause }, "Pause");
  const newest = el("button", { onclick: () => turnTo(null) }, "Newest");
  const older = el("button", { onclick: () => turnTo(next) }, "Older");
  const [body, nothing] = [el("tbody"), el("div")];
  const aside = el("aside", { class: "card receipt", "aria-label": "Receipt" },
    empty("No call chosen", "Choose one to see what it used, did and was refused."));
  const drawDetails = onChange((call) => fill(aside, details(call)));
  const drawNothing = onChange((texts) => fill(nothing, texts && empty(...texts)));

  /** Rows that stay are left in place, so that one which has the focus keeps it. */
  function drawRows(calls) {
    const ids = new Set(calls.map((call) => call.id));
    for (const [id, { element }] of rows) if (!ids.has(id) && rows.delete(id)) element.remove();
    calls.forEach((call, index) => {
      if (!rows.has(call.id)) {
        rows.set(call.id, row(call.id, choose));
        body.insertBefore(rows.get(call.id).element, body.children[index] ?? null);
      }
      rows.get(call.id).draw(call);
    });
    markChosen();
  }

  async function updateList() {
    const set = filters.map(({ select }) => [select.name, select.value]).filter(([, value]) => value !== ANY);
    const query = new URLSearchParams(set);
    for (const { name, value } of typed) if (value) query.set(name, value);
    if (refusals.checked) query.set("refusals", "true");
    if (before !== null) query.set("before", before);
    isDrawn = true;
    const page = await get(`calls?${query}`);
    next = page.next;
    newest.disabled = before === null;
    older.disabled = next === null;
    drawRows(page.calls);
    const advice = next === null ? "Try fewer filters." : "There may be older ones.";
    const texts = query.size ? ["No call matches", advice] : ["No calls yet", "Each call appears here, whichever door it came through."];
    drawNothing(page.calls.length === 0 && texts);
  }

  async function update({ catalog: { callers, plugins } }) {
    const names = (items) => items.map((item) => item.name);
    const choices = [["", ...callers], names(plugins), names(plugins.flatMap((plugin) => plugin.tools)), Object.keys(OUTCOMES)];
    filters.forEach(({ offer }, index) => offer(choices[index]));
    if (chosen !== null && !isChosenFinal) {
      const id = chosen;
      const call = await find(`calls/${id}`);
      isChosenFinal = id === chosen && call?.outcome !== "started";
      drawDetails(call);
    }
    if (!isPaused || !isDrawn) await updateList();
  }

  const titles = ["Time", "Tool", "Caller", "Outcome", "Access", "Duration"];
  const head = el("tr", {}, titles.map((title) => el("th", { class: title === "Duration" && "number" }, title)));
  const list = el("div", { class: "card list" },
    el("div", { class: "toolbar" }, filters.map(({ select }) => select), typed, el("label", {}, refusals, "Refusals"), pause),
    el("div", { class: "scroll" }, el("table", { "aria-label": "Calls" }, el("thead", {}, head), body), nothing),
    el("div", { class: "toolbar" }, newest, older));
  return { element: el("div", { class: "calls" }, list, aside), update };
}
