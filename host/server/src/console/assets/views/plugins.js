// Each plugin, with what it asks for set against what it was granted.

import { code, el, empty, fill, heading, muted, notice, onChange, pill } from "../dom.js";
import { count } from "../format.js";
import { fix } from "../parts/receipt.js";

/** How many ungranted optional needs are shown unfolded. More would bury the needs that matter. */
const MAX_UNFOLDED = 3;

const isLacking = (need) => need.standing === "missing" && !need.optional;

export function faultsOf({ plugins, problems, bad_edit, needs_restart }) {
  return problems.length + (bad_edit ? 1 : 0) + (needs_restart.length > 0 ? 1 : 0) + plugins.filter((plugin) => plugin.needs.some(isLacking)).length;
}

function standing(need) {
  if (need.standing === "granted") return pill("good", "granted");
  if (need.standing === "narrowed") return pill("info", "in part");
  return pill(isLacking(need) ? "bad" : "plain", "not granted");
}

function access({ name, needs, is_plain, unused }) {
  const row = (asks, verdict, ...why) => el("tr", {}, el("td", {}, asks), el("td", {}, verdict), el("td", {}, why));
  const remedy = (need) =>
    need.fix ? fix(need, "To grant it", name) : isLacking(need) && el("p", { class: "fix" }, muted("For how to grant it, run "), el("code", {}, "toolcell check"));
  const needRow = (need) => row([need.asks, need.optional && muted(" (optional)")], standing(need), el("q", {}, need.reason), remedy(need));
  const table = (rows) => {
    const head = el("tr", {}, ["Access", "Standing", "Why"].map((title) => el("th", {}, title)));
    return rows.length > 0 && el("table", {}, el("thead", {}, head), el("tbody", {}, rows));
  };
  const spare = needs.filter((need) => need.optional && need.standing === "missing");
  const folded = spare.length > MAX_UNFOLDED ? spare : [];
  return [
    needs.length === 0 && muted(is_plain ? "A plain component cannot ask, so it has all that is granted." : "Asks for nothing."),
    table([
      ...needs.filter((need) => !folded.includes(need)).map(needRow),
      ...unused.map((grant) => row(grant, pill("warn", "unused"), muted("It does not ask for this, so the grant has no effect."))),
    ]),
    folded.length > 0 && el("details", {}, el("summary", {}, `${folded.length} optional needs that are not granted`), table(folded.map(needRow))),
  ];
}

function card(plugin) {
  const { name, version, digest, limits, tools, granted, skipped } = plugin;
  const tool = ({ name, needs_approval, read_only }) =>
    el("li", {}, el("a", { href: `#try/${name}` }, name), needs_approval && pill("warn", "approval"), read_only && pill("plain", "read-only"));
  return el("article", { class: "card plugin", "aria-label": `Plugin ${name}` },
    el("div", { class: "title" },
      el("h2", {}, name, " ", el("span", { class: "muted" }, version)),
      limits && el("span", { class: "muted" }, `${count(limits.fuel)} fuel · ${limits.memory} · ${limits.timeout}`),
      el("code", { class: "digest muted", title: digest }, digest)),
    el("ul", { class: "tools", "aria-label": "Tools" }, tools.map(tool)),
    granted.length > 0 && el("ul", { class: "grants" }, el("li", { class: "muted" }, "Granted"), granted.map((grant) => el("li", {}, grant))),
    access(plugin),
    skipped.map((line) => el("p", { class: "muted" }, `Skipped ${line}`)));
}

function cards({ plugins, problems, bad_edit, needs_restart, loading }) {
  const keys = needs_restart.map((key, index) => [index > 0 && ", ", code(key)]);
  const all = [
    ...(bad_edit ? [notice("bad", "The last edit of the config has no effect", bad_edit)] : []),
    ...(keys.length > 0 ? [notice("warn", "An edit of the config waits for a restart", "The host still runs with the earlier ", keys, ".")] : []),
    ...problems.map(({ plugin, message }) => notice("bad", `Plugin ${plugin}`, message)),
    ...loading.map((name) => notice("info", `Plugin ${name}`, "Loading…")),
    ...plugins.map(card),
  ];
  return all.length ? all : el("div", { class: "card" }, empty("No plugins", "Add one with ", el("code", {}, "toolcell add"), "."));
}

export function pluginsView() {
  const list = el("div", { class: "stack" });
  const draw = onChange((catalog) => fill(list, cards(catalog)));
  return {
    element: el("section", {}, heading("Plugins"), list),
    update: ({ catalog }) => draw(catalog),
  };
}
