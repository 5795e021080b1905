// The model tokens that each caller and its users have spent, against their budgets.

import { linkTo } from "../address.js";
import { seldom } from "../api.js";
import { code, el, facts, heading, keyedList, literal, muted, part, pill, redrawn } from "../dom.js";
import { callerName, clock, whole } from "../format.js";

/** The host adds up the database's counts for each answer. */
const POLL_MS = 5000;
const NEARLY_SPENT = 0.8;
const PERIODS = { hour: "this hour", day: "today", week: "this week", month: "this month" };

function gauge(label, spent, tokens) {
  const tone = spent >= tokens ? "bad" : spent >= NEARLY_SPENT * tokens ? "warn" : "good";
  return el("div", { class: `gauge ${tone}` },
    el("p", {}, label, " ", spent >= tokens && pill("bad", "spent")),
    el("p", { class: "number" }, whole(spent), muted(` of ${whole(tokens)}`)),
    el("progress", { value: Math.min(spent, tokens), max: tokens, "aria-label": "Share of the budget that is spent" }));
}

const resets = ({ resets_at }) => el("p", { class: "muted" }, `Starts again: ${clock(resets_at)}`);

function userRow({ user, spent }, budget) {
  const label = user === null ? muted("Requests with no user") : literal(user);
  return el("li", {}, budget ? gauge(label, spent, budget.tokens) : el("div", { class: "gauge" }, el("p", {}, label), el("p", { class: "number" }, whole(spent))));
}

function card({ name, is_configured, budget, user_budget, today, users }) {
  const period = PERIODS[user_budget?.period ?? "day"];
  return [
    el("div", { class: "title" },
      el("h2", {}, callerName(name), " ", name && !is_configured && pill("plain", "removed")),
      el("a", { href: linkTo("conversations", { caller: name }) }, "Conversations")),
    el("div", { class: "figures" }, facts([["Today", whole(today.input + today.output)], ["Input", whole(today.input)], ["Output", whole(today.output)]])),
    part("Budget", budget ? [gauge(`Tokens ${PERIODS[budget.period]}`, budget.spent, budget.tokens), resets(budget)] : el("p", { class: "muted" }, "None.")),
    (users.length > 0 || user_budget) && part(`Users who spent most ${period}`,
      users.length > 0 ? el("ul", {}, users.map((user) => userRow(user, user_budget))) : el("p", { class: "muted" }, `None yet. Each may spend ${whole(user_budget.tokens)}.`),
      user_budget && resets(user_budget)),
  ];
}

export function spendingView() {
  const [list, getCallers] = [el("div", { class: "tiles" }), seldom("callers", POLL_MS)];
  const draw = keyedList(list, ({ name }) => name, ({ name }) => redrawn(el("article", { class: "card stack", "aria-label": `Caller ${callerName(name)}` }), card));
  const lead = el("p", { class: "lead" }, "Model tokens, against each caller's ", code("budget"), " and ", code("user_budget"), ". A day begins at midnight UTC.");
  // The local caller has no budget, so it goes last.
  const update = async () => draw((await getCallers()).callers.toSorted((one, other) => Number(!one.name) - Number(!other.name)));
  return { element: el("section", {}, heading("Spending"), lead, list), update };
}
