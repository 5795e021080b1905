// What one call used, did and was refused.

import { el, facts, pill } from "./dom.js";
import { bytes, count, duration } from "./format.js";

export const part = (title, ...content) => el("section", { class: "part" }, el("h3", {}, title), content);

export const fix = (line) => el("p", { class: "fix" }, el("span", { class: "muted" }, "To grant it: "), el("code", {}, line));

const refusal = ({ access, target, reason, fix: line }) =>
  el("li", { class: "refusal" },
    el("p", {}, pill("warn", access), " ", el("code", {}, target)),
    el("p", {}, reason),
    line && fix(line));

const request = ({ method, url, status }) =>
  el("li", {}, pill(status && status < 400 ? "good" : "bad", status ?? "no reply"), " ", el("code", {}, `${method} ${url}`));

export function receiptParts({ duration_ms, fuel_used, peak_memory, refusals, requests, usage }) {
  const used = [["Time", duration(duration_ms)], ["Fuel", count(fuel_used)], ["Memory", bytes(peak_memory)]];
  const counters = Object.entries(usage);
  return [
    el("div", { class: "figures" }, facts(used)),
    refusals.length > 0 && part("Refused access", el("ul", {}, refusals.map(refusal))),
    requests.length > 0 && part("Requests", el("ul", {}, requests.map(request))),
    counters.length > 0 && part("The tool's own counters", facts(counters)),
  ];
}
