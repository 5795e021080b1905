// Rate, errors and latency over time.

import { change } from "../address.js";
import { get } from "../api.js";
import { el, fill, heading, onChange, svg } from "../dom.js";
import { clock, count, duration, plural } from "../format.js";

const RANGES = { "1m": "1 min", "10m": "10 min", "1h": "1 hour", "24h": "24 hours" };
// Each point is one unit wide, and the plot is stretched to its card.
const HEIGHT = 100;

const rate = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });

/** The least round number that is at least `value`. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].map((step) => step * power).find((round) => round >= value);
}

function bars(values, tone, least) {
  const top = ceiling(Math.max(least, ...values));
  const bar = (value, x) => {
    const height = Math.max(2, (HEIGHT * value) / top);
    return value > 0 && svg("rect", { class: tone, x: x + 0.14, y: HEIGHT - height, width: 0.72, height });
  };
  return { ticks: [top, top / 2, 0].map(count), marks: values.map(bar) };
}

/** Draws latency on a log scale, since a wait for approval takes a million times as long as a quick call. */
function lines(points) {
  const values = points.flatMap((point) => (point.calls ? [point.p50_ms, point.p95_ms] : []));
  const low = values.length ? Math.floor(Math.log10(Math.min(...values))) : 0;
  const decades = 2 * Math.max(1, Math.ceil((Math.log10(Math.max(0, ...values)) - low) / 2));
  const line = (key) => {
    const step = (point, x) => {
      if (!point.calls) return "";
      const place = `${x + 0.5} ${HEIGHT * (1 - (Math.log10(point[key]) - low) / decades)}`;
      // A step of no length draws a point that has no neighbour as a dot.
      return points[x - 1]?.calls ? `L${place}` : `M${place}h0`;
    };
    return svg("path", { class: key, d: points.map(step).join("") });
  };
  const ticks = [decades, decades / 2, 0].map((decade) => duration(10 ** (low + decade)));
  return { ticks, marks: [line("p95_ms"), line("p50_ms")] };
}

function chart({ start, step, points, since, until }, { title, figure, note, plot, tell, isOfErrors = false }) {
  const rule = (y) => svg("line", { x1: 0, x2: points.length, y1: y, y2: y });
  const tip = (point, x) => {
    const [from, to] = [x, x + 1].map((index) => (start + index * step) * 1000);
    const isChosen = Boolean(since || until) && !(to <= Date.parse(since)) && !(from >= Date.parse(until));
    const text = svg("title", {}, `${clock(from)}: ${point.calls ? tell(point) : "no calls"}`);
    const span = { "data-from": from, "data-to": to, "data-errors": isOfErrors };
    return svg("rect", { class: isChosen ? "tip chosen" : "tip", x, y: 0, width: 1, height: HEIGHT, ...span }, text);
  };
  const frame = { viewBox: `0 0 ${points.length} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  return el("figure", { class: "card chart", "aria-label": title },
    el("figcaption", {}, el("h2", {}, title), el("strong", {}, figure), el("span", { class: "muted" }, note)),
    el("div", { class: "ticks y" }, plot.ticks.map((tick) => el("span", {}, tick))),
    svg("svg", { ...frame, "aria-label": `${title} over time` }, [0, HEIGHT / 2, HEIGHT].map(rule), plot.marks, points.map(tip)),
    el("div", { class: "ticks x" }, el("span", {}, clock(start * 1000)), el("span", {}, "now")));
}

function charts(series) {
  const { step, points, total } = series;
  const [unit, seconds] = step < 60 ? ["second", 1] : ["minute", 60];
  const rates = (key) => points.map((point) => (point[key] * seconds) / step);
  const mean = (key) => rate.format((total[key] * seconds) / (step * points.length));
  const key = (name, text) => el("span", { class: `key ${name}` }, text);
  return [
    {
      title: `Calls per ${unit}`,
      figure: mean("calls"),
      note: plural(total.calls, "call"),
      plot: bars(rates("calls"), "calls", seconds / step),
      tell: (point) => plural(point.calls, "call"),
    },
    {
      title: `Errors per ${unit}`,
      figure: mean("errors"),
      note: total.errors ? `${count((100 * total.errors) / total.calls)}% of calls` : "no errors",
      plot: bars(rates("errors"), "errors", seconds / step),
      tell: (point) => `${count(point.errors)} of ${plural(point.calls, "call")}`,
      isOfErrors: true,
    },
    {
      title: "Latency",
      figure: duration(total.p50_ms),
      note: [key("p50_ms", "median"), key("p95_ms", `95%: ${duration(total.p95_ms)}`)],
      plot: lines(points),
      tell: (point) => `median ${duration(point.p50_ms)}, 95% within ${duration(point.p95_ms)}`,
    },
  ].map((parts) => chart(series, parts));
}

/** A click or a drag sets the list's time range. A poll may replace the chart between press and release, so `click` would be lost. */
function chooseTimes(grid) {
  let pressed;
  grid.addEventListener("pointerdown", (event) => (pressed = event.button === 0 && event.target.closest(".tip")?.dataset));
  grid.addEventListener("pointerup", (event) => {
    const released = event.target.closest(".tip")?.dataset;
    if (pressed && released) {
      const [since, until] = [Math.min(pressed.from, released.from), Math.max(pressed.to, released.to)].map((ms) => new Date(ms).toISOString());
      change({ since, until, errors: "errors" in pressed ? "true" : null, before: null, after: null });
    }
    pressed = undefined;
  });
}

export function chartsPanel() {
  let range, since, until;
  const buttons = Object.entries(RANGES).map(([name, label]) => el("button", { value: name, onclick: () => change({ range: name }) }, label));
  const grid = el("div", { class: "charts" });
  const draw = onChange((series) => fill(grid, charts(series)));
  chooseTimes(grid);

  function enter({ params }) {
    ({ since, until } = params);
    range = Object.hasOwn(RANGES, params.range) ? params.range : "10m";
    for (const button of buttons) button.ariaPressed = button.value === range;
  }

  const ranges = el("div", { class: "segments", role: "group", "aria-label": "Range" }, buttons);
  return {
    element: el("div", {}, heading("Activity", ranges), grid),
    enter,
    update: async () => draw({ ...(await get(`series?range=${range}`)), since, until }),
  };
}
