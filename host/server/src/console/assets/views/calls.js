// The calls in the audit, and the record of the chosen one.

import { change, queryOf } from "../address.js";
import { search } from "../api.js";
import { el, empty, fill, keyedList, literal, markEscapes, onChange, pill } from "../dom.js";
import { OUTCOMES, callerName, clock, duration, outcome, plural } from "../format.js";
import { callerFilter, choiceFilter, filterBar, flagFilter, textFilter, timeFilter } from "../parts/filters.js";
import { recordPane } from "../parts/record.js";

const COLUMNS = { Time: "time", Tool: "tool", Caller: "who", Outcome: "outcome", Access: "access", Duration: "number" };

function row({ id }) {
  const button = el("button", { class: "link" });
  const [time, tool, ...cells] = Object.values(COLUMNS).map((name) => el("td", { class: name }));
  const element = el("tr", { onclick: () => change({ call: id }) }, time, fill(tool, button), cells);
  const draw = onChange((call) => {
    const access = [
      call.holds > 0 && pill("warn", `${call.holds} held`),
      call.refusals > 0 && pill("warn", `${call.refusals} refused`),
      call.requests > 0 && pill("plain", plural(call.requests, "request")),
    ];
    const contents = [[callerName(call.caller), " ", literal(call.user)], outcome(call.outcome), access, duration(call.duration_ms)];
    cells.forEach((cell, index) => fill(cell, contents[index]));
    fill(time, clock(call.time));
    fill(button, markEscapes(call.tool));
    tool.classList.toggle("nested", Boolean(call.parent_id));
    element.ariaCurrent = call.isChosen ? "true" : null;
  });
  return { element, draw };
}

function whyEmpty({ problem }, query) {
  if (problem) return ["These filters cannot be used", problem];
  if (!query) return ["No calls yet", "Each call appears here, whichever door it came through."];
  return ["No call matches", /\b(since|until)=/.test(query) ? "A call is listed under the time when it began. Try a wider range." : "Try fewer filters."];
}

export function callsPanel(refresh) {
  let query, drawnQuery, chosen;
  let page = { calls: [] };
  let isPaused = false;

  const [caller, outcomes, plugin, tool] = [callerFilter(), choiceFilter("outcome"), textFilter("plugin"), textFilter("tool")];
  outcomes.offer(Object.keys(OUTCOMES).map((name) => [name, name]));
  const pause = el("button", { class: "pause", onclick: togglePause }, "Pause");
  const filters = filterBar(
    [caller, textFilter("user"), textFilter("conversation"), textFilter("call_id", "call id"), plugin, tool, outcomes],
    [timeFilter("since", "From"), timeFilter("until", "Until"), flagFilter("errors", "Any error"), flagFilter("refusals", "Refusals")],
    pause);
  const newest = el("button", { onclick: () => change({ before: null, after: null }) }, "Newest");
  const newer = el("button", { onclick: () => change({ before: null, after: page.previous }) }, "Newer");
  const older = el("button", { onclick: () => change({ before: page.next, after: null }) }, "Older");
  const [body, nothing, record] = [el("tbody"), el("div"), recordPane()];
  const head = el("tr", {}, Object.entries(COLUMNS).map(([title, name]) => el("th", { class: name }, title)));
  const scroller = el("div", { class: "scroll" }, el("table", { class: "rows", "aria-label": "Calls" }, el("thead", {}, head), body), nothing);
  const showRows = keyedList(body, (call) => call.id, row);
  const drawRows = () => showRows(page.calls.map((call) => ({ ...call, isChosen: [String(call.id), call.call_id].includes(chosen) })));
  const drawNothing = onChange((texts) => fill(nothing, texts && empty(...texts)));

  function togglePause() {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    refresh();
  }

  function enter({ params }) {
    const { before, after } = params;
    query = queryOf({ ...filters.enter(params), before, after });
    newest.disabled = !before && !after;
    // Until the new page has come, these would turn from the old one.
    if (query !== drawnQuery) newer.disabled = older.disabled = true;
    chosen = params.call;
    record.choose(chosen);
    drawRows();
  }

  async function updateList() {
    const asked = query;
    const found = await search(`calls?${asked}`);
    if (asked !== query) return;
    if (asked !== drawnQuery) scroller.scrollTop = 0;
    [page, drawnQuery] = [{ calls: [], ...found }, asked];
    drawRows();
    drawNothing(page.calls.length === 0 && whyEmpty(page, asked));
  }

  async function update({ catalog }) {
    const names = (items) => items.map((item) => item.name);
    plugin.suggest(names(catalog.plugins));
    tool.suggest(names(catalog.plugins.flatMap(({ tools }) => tools)));
    await Promise.all([caller.update(catalog), (!isPaused || query !== drawnQuery) && updateList()]);
    if (query === drawnQuery) [newer.disabled, older.disabled] = [!page.previous, !page.next];
    await record.update();
  }

  const list = el("div", { class: "card list" }, scroller, el("div", { class: "toolbar" }, newest, newer, older));
  return { element: el("div", { class: "stack" }, filters.element, el("div", { class: "split" }, list, record.element)), enter, update };
}
