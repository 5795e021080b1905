// What one call used, did and was refused.

import { el, facts, literal, pill } from "./dom.js";
import { bytes, count, duration, marks, outcome as outcomePill } from "./format.js";

export const part = (title, ...content) => el("section", { class: "part" }, el("h3", {}, title), content);

/** `table` is where the line goes, if that is not the plugin's table. */
export const fix = (line, table, lead = "To grant it") =>
  el("p", { class: "fix" }, el("span", { class: "muted" }, table ? `${lead}, under [${table}]: ` : `${lead}: `), literal(line));

const refusal = ({ access, target, reason, fix: line, fix_table }) =>
  el("li", { class: "refusal" },
    el("p", {}, pill("warn", access), " ", literal(target)),
    el("p", {}, reason),
    line && fix(line, fix_table));

const HOLD_TONES = { approved: "good", refused: "bad", undecided: "warn", reported: "plain" };

const hold = ({ target, reason, fix: line, fix_table, outcome, approval }) =>
  el("li", { class: "hold" },
    el("p", {}, pill(HOLD_TONES[outcome] ?? "bad", outcome), " ", literal(target)),
    el("p", {}, reason),
    approval && el("p", {}, el("span", { class: "muted" }, "Approval: "), literal(approval)),
    line && fix(line, fix_table, "To let it pass"));

const accesses = (title, listed, more) =>
  listed.length > 0 && part(title,
    el("ul", {}, listed.map(({ access, target }) => el("li", {}, pill("plain", access), " ", literal(target)))),
    more > 0 && el("p", { class: "muted" }, `And ${more} more.`));

const request = ({ method, url, status }) =>
  el("li", {}, pill(status && status < 400 ? "good" : "bad", status ?? "no reply"), " ", el("code", {}, `${method} ${url}`));

const nestedCall = ({ call_id, tool, outcome }) =>
  el("li", {}, outcomePill(outcome), " ", literal(tool), " ", literal(call_id));

export function receiptParts(receipt) {
  // The audit keeps receipts from before there were reads, writes, marks and holds.
  const { duration_ms, fuel_used, peak_memory, requests, usage, reads = [], writes = [], holds = [], marks: raised = [] } = receipt;
  const calls = receipt.calls ?? [];
  // A hold that did not pass is among the refusals too.
  const refusals = receipt.refusals.filter(({ target, reason }) => !holds.some((held) => held.target === target && held.reason === reason));
  const used = [["Time", duration(duration_ms)], ["Fuel", count(fuel_used)], ["Memory", bytes(peak_memory)]];
  const counters = Object.entries(usage);
  return [
    el("div", { class: "figures" }, facts(used)),
    holds.length > 0 && part("Held by the flow rules", el("ul", {}, holds.map(hold))),
    refusals.length > 0 && part("Refused access", el("ul", {}, refusals.map(refusal))),
    requests.length > 0 && part("Requests", el("ul", {}, requests.map(request))),
    calls.length > 0 && part("Calls that it made", el("ul", {}, calls.map(nestedCall))),
    accesses("Read", reads, receipt.more_reads),
    accesses("Wrote", writes, receipt.more_writes),
    raised.length > 0 && part("Its reads raise", el("p", {}, marks(raised))),
    counters.length > 0 && part("The tool's own counters", facts(counters)),
  ];
}
