// Numbers, times and outcomes as people read them.

import { pill } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => compact.format(number);

export const whole = (number) => number.toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms === null) return "–";
  if (ms < 1000) return `${Number(ms.toPrecision(ms < 10 ? 2 : 3))} ms`;
  return ms < 120_000 ? `${count(ms / 1000)} s` : `${count(ms / 60_000)} min`;
}

export const bytes = (size) => (size < 2 ** 20 ? `${Math.round(size / 2 ** 10)} KiB` : `${(size / 2 ** 20).toFixed(1)} MiB`);

/** In the browser's time zone, with the date unless it is today's. */
export function clock(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? {} : { dateStyle: "medium" };
  return date.toLocaleString(undefined, { ...day, timeStyle: "medium", hourCycle: "h23" });
}

export const callerName = (name) => name || "(local)";

export const marks = (names) => names.length > 0 && names.map((name) => pill("info", name));

export const OUTCOMES = {
  ok: "good",
  started: "plain",
  cancelled: "plain",
  deferred: "plain",
  approval_required: "warn",
  denied: "warn",
  invalid_input: "warn",
  rate_limited: "warn",
  overloaded: "warn",
  tool_error: "bad",
  timeout: "bad",
  out_of_fuel: "bad",
  out_of_memory: "bad",
  crashed: "bad",
  invalid_output: "bad",
};

export const outcome = (code) => pill(OUTCOMES[code] ?? "bad", code);
