// The controls that search the audit. Their values live in the address, under the names that the routes take.
//
// A filter has an `element`, the `name` of its parameter, and `show`, which sets it from the address.

import { change } from "../address.js";
import { seldom } from "../api.js";
import { el, fill, onChange, option } from "../dom.js";
import { callerName } from "../format.js";

// The value of a choice that is not set. It cannot be empty, since that is the local caller's name.
const ANY = "*";
const CALLERS_MS = 30_000;

let lastId = 0;

/** Another filter has other pages, so it starts from the newest. */
const set = (name, value, group) => change({ [name]: value, before: null, after: null }, group);

/** `offer` takes pairs of a value and its label. */
export function choiceFilter(name) {
  let [offered, chosen] = [[], ANY];
  const onchange = () => set(name, element.value === ANY ? null : element.value);
  const element = el("select", { "aria-label": `Filter by ${name}`, onchange });
  const drawOptions = onChange((pairs) => fill(element, pairs.map(([value, label]) => option(value, label))));
  function draw() {
    const pairs = [[ANY, `Any ${name}`], ...offered];
    drawOptions(pairs.some(([value]) => value === chosen) ? pairs : [...pairs, [chosen, callerName(chosen)]]);
    if (element.value !== chosen) element.value = chosen;
  }
  function show(value = ANY) {
    chosen = value;
    draw();
  }
  function offer(pairs) {
    offered = pairs;
    draw();
  }
  return { element, name, show, offer };
}

/** Offers the callers that have records too, since the config may have lost them. */
export function callerFilter() {
  const [filter, getCallers] = [choiceFilter("caller"), seldom("callers", CALLERS_MS)];
  async function update(catalog) {
    const names = new Set(["", ...catalog.callers, ...(await getCallers()).callers.map(({ name }) => name)]);
    filter.offer([...names].map((name) => [name, !name || catalog.callers.includes(name) ? callerName(name) : `${name} (removed)`]));
  }
  return { ...filter, update };
}

/** Takes any text, so that it finds a name which is no longer among those that `suggest` is given. */
export function textFilter(name, label = name) {
  const suggestions = el("datalist", { id: `suggestions-${++lastId}` });
  const oninput = () => set(name, input.value.trim() || null, name);
  const input = el("input", { type: "search", placeholder: `Any ${label}`, "aria-label": `Filter by ${label}`, maxlength: 256, spellcheck: "false", oninput });
  const suggest = onChange((values) => {
    input.setAttribute("list", suggestions.id);
    fill(suggestions, values.map((value) => option(value)));
  });
  function show(value = "") {
    if (input.value.trim() !== value) input.value = value;
  }
  return { element: el("span", {}, input, suggestions), name, show, suggest };
}

/** The control is in the browser's time zone. The address is in UTC, so that a link means the same everywhere. */
export function timeFilter(name, label) {
  const read = () => (Number.isNaN(Date.parse(input.value)) ? undefined : new Date(input.value).toISOString());
  const input = el("input", { type: "datetime-local", step: 1, max: "9999-12-31T23:59:59", onchange: () => set(name, read(), name) });
  function show(value) {
    if (value === read()) return;
    const time = new Date(value);
    input.value = Number.isNaN(time.getTime()) ? "" : new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  }
  return { element: el("label", { class: "time" }, el("span", {}, label), input), name, show };
}

export function flagFilter(name, label) {
  const input = el("input", { type: "checkbox", onchange: () => set(name, input.checked ? "true" : null) });
  return { element: el("label", {}, input, label), name, show: (value) => (input.checked = value === "true") };
}

/** `fields` fill the first rows, and `others` the last. `enter` shows the address's values, and returns those that are set. */
export function filterBar(fields, others, ...buttons) {
  const filters = [...fields, ...others];
  const onclick = () => change(Object.fromEntries([...filters.map(({ name }) => name), "before", "after"].map((name) => [name, null])));
  const clear = el("button", { class: "quiet", onclick }, "Clear filters");
  const elements = (some) => some.map(({ element }) => element);
  function enter(params) {
    for (const { name, show } of filters) show(params[name]);
    const entries = filters.filter(({ name }) => name in params).map(({ name }) => [name, params[name]]);
    clear.disabled = entries.length === 0;
    return Object.fromEntries(entries);
  }
  const element = el("search", {},
    el("div", { class: "fields" }, elements(fields)),
    el("div", { class: "toolbar" }, elements(others), el("div", { class: "actions" }, clear, buttons)));
  return { element, enter };
}
