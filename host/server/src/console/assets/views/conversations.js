// The search for a conversation.

import { change, linkTo, queryOf } from "../address.js";
import { search } from "../api.js";
import { el, empty, fill, heading, keyedList, literal, muted, onChange, pill, redrawn } from "../dom.js";
import { callerName, clock, marks, plural } from "../format.js";
import { callerFilter, filterBar, textFilter, timeFilter } from "../parts/filters.js";
import { isSameConversation, pendingApprovals } from "../parts/pending.js";

const COLUMNS = { "Last call": "time", Conversation: "tool", Caller: "who", "Last tool": "last", Marks: "marks", Calls: "access" };
/** The parameters that can leave out some of a conversation's calls. */
const NARROWING = ["user", "call_id", "since", "until", "before"];

function cells({ href, last_time, conversation, caller, user, last_tool, marks: raised, calls, errors, holds, waiting }) {
  const counts = [
    calls > 0 && pill("plain", plural(calls, "call")),
    errors > 0 && pill("bad", plural(errors, "error")),
    holds > 0 && pill("warn", `${holds} held`),
    waiting > 0 && pill("warn", `${waiting} held now`),
  ];
  const contents = [clock(last_time), el("a", { href }, literal(conversation)), [callerName(caller), " ", literal(user)], literal(last_tool), marks(raised), counts];
  return Object.values(COLUMNS).map((name, index) => el("td", { class: name }, contents[index]));
}

function row() {
  const onclick = ({ target, currentTarget }) => target.closest("a") || currentTarget.querySelector("a").click();
  return redrawn(el("tr", { onclick }), cells);
}

/** A conversation whose first call waits has no record, so the audit cannot find it. Its row leads to the approval. */
function unrecorded(approvals, found, { since, until, before, call_id, ...names }) {
  if (before || call_id) return [];
  const isInRange = ({ asked_at }) => !(Date.parse(asked_at) < Date.parse(since)) && !(Date.parse(asked_at) >= Date.parse(until));
  return approvals
    .filter((approval) => approval.conversation_key === null && isInRange(approval))
    .filter((approval) => Object.entries(names).every(([name, value]) => approval[name] === value))
    .filter((approval, index, all) => ![...found, ...all.slice(0, index)].some((other) => isSameConversation(approval, other)))
    .map(({ id, caller, conversation, user, tool, asked_at }) =>
      ({ href: linkTo(`approvals/${id}`), caller, conversation, user, last_tool: tool, last_time: asked_at, marks: [] }));
}

export function conversationsView() {
  let wanted, next;
  const [caller, getPending] = [callerFilter(), pendingApprovals()];
  const filters = filterBar(
    [caller, textFilter("user"), textFilter("conversation"), textFilter("call_id", "call id")],
    [timeFilter("since", "From"), timeFilter("until", "Until")]);
  const newest = el("button", { onclick: () => change({ before: null }) }, "Newest");
  const older = el("button", { onclick: () => change({ before: next }) }, "Older");
  const partial = muted("Marks and counts are of the calls that this page found. Open a conversation for all of them.");
  const [body, nothing] = [el("tbody"), el("div")];
  const showRows = keyedList(body, ({ href, caller, conversation }) => JSON.stringify([caller, conversation ?? href]), row);
  const drawNothing = onChange((texts) => fill(nothing, texts && empty(...texts)));

  function enter({ params }) {
    wanted = { ...filters.enter(params), before: params.before };
    newest.disabled = !params.before;
    older.disabled = partial.hidden = true;
  }

  function whyEmpty(problem) {
    if (problem) return ["These filters cannot be used", problem];
    return queryOf(wanted) ? ["No conversation matches", "Try fewer filters."] : ["No conversations yet", "Each appears here with its first call."];
  }

  async function update(host) {
    const asked = wanted;
    const [page, approvals] = await Promise.all([search(`conversations?${queryOf(asked)}`), getPending(host), caller.update(host.catalog)]);
    if (asked !== wanted) return;
    const found = (page.conversations ?? []).map((one) => ({ ...one, href: linkTo(`conversation/${one.key}`, { call: asked.call_id }) }));
    const rows = [...unrecorded(approvals, found, asked), ...found];
    showRows(rows.map((one) => ({ ...one, waiting: approvals.filter((approval) => isSameConversation(approval, one)).length })));
    drawNothing(rows.length === 0 && whyEmpty(page.problem));
    next = page.next;
    older.disabled = !next;
    partial.hidden = rows.length === 0 || !(next || NARROWING.some((name) => asked[name]));
  }

  const head = el("tr", {}, Object.keys(COLUMNS).map((title) => el("th", {}, title)));
  const list = el("div", { class: "card list" },
    el("table", { class: "rows", "aria-label": "Conversations" }, el("thead", {}, head), body),
    nothing,
    el("div", { class: "toolbar" }, newest, older, partial));
  return { element: el("section", {}, heading("Conversations"), el("div", { class: "stack" }, filters.element, list)), enter, update };
}
