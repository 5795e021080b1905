// What one call used, did and was refused.

import { linkTo } from "../address.js";
import { code, el, facts, literal, markEscapes, muted, part, pill } from "../dom.js";
import { bytes, count, duration, marks, outcome as outcomePill, whole } from "../format.js";

function placeOfFix(table, replaces) {
  const inTable = ["in ", code(`[${table}]`)];
  if (replaces) return ["replace the ", code(replaces), " line ", inTable, " with:"];
  // Only a line that is built from today's config says whether the table has its key.
  return replaces === null ? ["add this ", inTable, ":"] : ["set this ", inTable, ":"];
}

/** The config line that would allow an access, and where it goes. With no table of its own, it goes in that of `plugin`. */
export function fix({ fix: line, fix_table, fix_replaces, is_allowed_now }, lead, plugin) {
  if (is_allowed_now) return el("p", { class: "fix" }, pill("good", "allowed now"), " ", muted("Today's config allows this."));
  return line && el("div", { class: "fix" },
    el("p", { class: "muted" }, `${lead}, `, placeOfFix(fix_table ?? `plugins.${plugin}`, fix_replaces)),
    el("pre", {}, markEscapes(line)));
}

export const HOLD_TONES = { approved: "good", refused: "bad", undecided: "warn", reported: "plain" };

export const statusPill = (status) => pill(status && status < 400 ? "good" : "bad", status ?? "no reply");

/** A receipt with all of its lists. The audit keeps receipts from before there were reads, writes, marks and holds. */
export function completed(receipt) {
  const all = { requests: [], calls: [], reads: [], writes: [], holds: [], marks: [], refusals: [], ...receipt };
  // A hold that did not pass is among the refusals too.
  const isHold = ({ target, reason }) => all.holds.some((held) => held.target === target && held.reason === reason);
  return { ...all, refusals: all.refusals.filter((refusal) => !isHold(refusal)) };
}

const refusal = (refused, plugin) =>
  el("li", { class: "refusal" },
    el("p", {}, pill("warn", refused.access), " ", literal(refused.target)),
    el("p", {}, refused.reason),
    fix(refused, "To grant it", plugin));

const hold = (held, plugin) =>
  el("li", { class: "hold" },
    el("p", {}, pill(HOLD_TONES[held.outcome] ?? "bad", held.outcome), " ", literal(held.target)),
    el("p", {}, held.reason),
    held.approval && el("p", {}, muted("Approval: "), literal(held.approval)),
    fix(held, "To let it pass", plugin));

const accesses = (title, listed, more) =>
  listed.length > 0 && part(title,
    el("ul", {}, listed.map(({ access, target }) => el("li", {}, pill("plain", access), " ", literal(target)))),
    more > 0 && el("p", { class: "muted" }, `And ${more} more.`));

const request = ({ method, url, status }) => el("li", {}, statusPill(status), " ", literal(`${method} ${url}`));

/** `linkToCall` gives the link that opens another call's record. */
export function receiptParts(receipt, linkToCall = (call) => linkTo("activity", { call })) {
  const { plugin, duration_ms, fuel_used, peak_memory, model_tokens, usage, ...lists } = completed(receipt);
  const { holds, refusals, requests, calls, reads, writes, marks: raised } = lists;
  const used = [["Time", duration(duration_ms)], ["Fuel", count(fuel_used)], ["Memory", bytes(peak_memory)]];
  const counters = Object.entries(usage);
  const nestedCall = ({ call_id, tool, outcome }) => el("li", {}, outcomePill(outcome), " ", el("a", { href: linkToCall(call_id) }, literal(tool)));
  return [
    el("div", { class: "figures" }, facts(used)),
    holds.length > 0 && part("Held by the flow rules", el("ul", {}, holds.map((held) => hold(held, plugin)))),
    refusals.length > 0 && part("Refused access", el("ul", {}, refusals.map((refused) => refusal(refused, plugin)))),
    requests.length > 0 && part("Requests", el("ul", {}, requests.map(request))),
    calls.length > 0 && part("Calls that it made", el("ul", {}, calls.map(nestedCall))),
    accesses("Read", reads, receipt.more_reads),
    accesses("Wrote", writes, receipt.more_writes),
    raised.length > 0 && part("Its reads raise", el("p", {}, marks(raised))),
    model_tokens && part("Model tokens", el("p", {}, `${whole(model_tokens.input)} in, ${whole(model_tokens.output)} out`)),
    counters.length > 0 && part("The tool's own counters", facts(counters)),
  ];
}
