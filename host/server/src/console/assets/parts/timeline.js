// A conversation's calls as steps: what each read, sent and raised, with its nested calls beneath it.

import { change, linkTo } from "../address.js";
import { el, fill, keyedList, literal, markEscapes, muted, onChange, pill } from "../dom.js";
import { clock, duration, outcome } from "../format.js";
import { heldAccess, whyHeld } from "./flow.js";
import { HOLD_TONES, completed, statusPill } from "./receipt.js";

/** A search can read a hundred files. The rest of a longer list is folded. */
const MAX_UNFOLDED = 4;

function line(label, entries, unlisted = 0) {
  const paragraphs = entries.map((entry) => el("p", {}, entry));
  const folded = paragraphs.splice(MAX_UNFOLDED);
  return entries.length > 0 && el("div", { class: label.toLowerCase() },
    el("dt", {}, label),
    el("dd", {},
      paragraphs,
      folded.length > 0 && el("details", {}, el("summary", {}, `${folded.length} more`), folded),
      unlisted > 0 && el("p", { class: "muted" }, `And ${unlisted} that the receipt does not list.`)));
}

const place = ({ access, target }) => [literal(target), access !== "dirs" && [" ", muted(access === "kv" ? "in storage" : access)]];

const because = (reason) => el("span", { class: "muted reason" }, reason);

/** A mark that no call on the page raised. A result of the client's own tools can do that. */
function outsideRise({ mark, at, cause }) {
  const source = cause && [cause.tool && [literal(cause.tool), " "], (cause.reads ?? []).map((read) => [literal(read), " "])];
  return el("p", { class: "rise" }, pill("info", mark), " ", muted(at ? "rose before the next call" : "rose after these calls", cause && ": "), source);
}

function heldNow(approval) {
  const { id, flow, is_awaited } = approval;
  return el("div", { class: "notice warn held-now" },
    el("div", { class: "title" },
      el("strong", {}, is_awaited ? "Waiting for a decision" : "Open for a decision, though nobody waits"),
      el("a", { class: "button", href: linkTo(`approvals/${id}`) }, "Review and decide")),
    el("p", {}, whyHeld(approval)),
    flow && heldAccess(flow));
}

function deeds({ receipt, error, rises, approvals }) {
  const { reads, more_reads, writes, more_writes, requests, holds, refusals } = completed(receipt);
  const raised = rises.filter((rise) => rise.is_by_call).map(({ mark }) => pill("info", mark));
  return [
    el("dl", {},
      line("Read", reads.map(place), more_reads),
      line("Wrote", writes.map(place), more_writes),
      line("Sent", requests.map(({ method, url, status }) => [literal(`${method} ${url}`), " ", statusPill(status)])),
      line("Held", holds.map((held) => [literal(held.target), " ", pill(HOLD_TONES[held.outcome] ?? "bad", held.outcome), because(held.reason)])),
      line("Refused", refusals.map(({ target, reason }) => [literal(target), because(reason)])),
      line("Raised", raised.length > 0 ? [raised] : []),
      line("Error", error ? [markEscapes(error)] : [])),
    approvals.map(heldNow),
  ];
}

function step({ call_id }) {
  const [earlier, summary, body, nested] = [el("div"), el("span", { class: "summary" }), el("div", { class: "deeds" }), el("ol")];
  const name = el(call_id ? "button" : "code", { class: "link" });
  const head = el("div", { class: "head", onclick: call_id ? () => change({ call: call_id }) : undefined }, name, summary);
  const own = el("div", { class: "own" }, head, body);
  const element = el("li", { class: "step" }, earlier, own, nested);
  const drawNested = keyedList(nested, keyOf, step);
  const drawOwn = onChange((call) => {
    const isHeld = call.approvals.some(({ is_awaited }) => is_awaited);
    element.dataset.state = isHeld ? "held" : call.rises.some((rise) => rise.is_by_call) ? "raised" : call.error ? "failed" : "plain";
    fill(earlier, call.rises.filter((rise) => !rise.is_by_call).map(outsideRise));
    fill(name, markEscapes(call.tool));
    fill(summary,
      isHeld || !call.outcome ? pill("warn", "held") : outcome(call.outcome),
      call.isUserShown && literal(call.user),
      call.isParentElsewhere && muted("nested in a call that is not on this page"),
      el("span", { class: "muted when" }, clock(call.time), call.receipt && ` · ${duration(call.receipt.duration_ms)}`));
    fill(body, deeds(call));
  });
  function draw({ children, isChosen, ...call }) {
    own.ariaCurrent = isChosen ? "true" : null;
    drawOwn(call);
    drawNested(children);
  }
  return { element, draw };
}

const keyOf = (call) => call.id;

/** The step that an approval belongs to. A call that still waits has no receipt to name it, so it is known by what was asked. */
function ownerOf(approval, steps) {
  const { id, flow, is_awaited } = approval;
  const isSameQuestion = (call) => ["tool", "input_digest", "user"].every((field) => call[field] === approval[field]);
  // Only a flow rule holds a call that has begun. Any other has no record while it waits.
  if (is_awaited && !flow?.reason) return undefined;
  if (is_awaited) return steps.findLast((call) => call.outcome === "started" && isSameQuestion(call) && call.approvals.length === 0);
  return steps.findLast((call) => call.approval === id || call.receipt?.holds?.some((held) => held.approval === id));
}

function tree({ calls, rises, approvals }) {
  const steps = calls.map((call) => ({ ...call, rises: rises.filter(({ at }) => at === call.call_id), approvals: [], children: [] }));
  const byId = new Map(steps.map((call) => [call.call_id, call]));
  const roots = [];
  for (const call of steps) {
    const parent = call.parent_id && byId.get(call.parent_id);
    call.isParentElsewhere = Boolean(call.parent_id) && !parent;
    (parent ? parent.children : roots).push(call);
  }
  for (const approval of approvals) {
    const owner = ownerOf(approval, steps);
    if (owner) owner.approvals.push(approval);
    else roots.push({ id: `approval ${approval.id}`, tool: approval.tool, time: approval.asked_at, rises: [], approvals: [approval], children: [] });
  }
  return roots;
}

export function timeline() {
  const [list, later] = [el("ol", { "aria-label": "Calls in order" }), el("div")];
  const drawSteps = keyedList(list, keyOf, step);
  const drawLater = onChange((rises) => fill(later, rises.map(outsideRise)));
  function draw(story) {
    drawSteps(tree(story));
    drawLater(story.rises.filter(({ at }) => at === null));
  }
  return { element: el("div", { class: "timeline" }, list, later), draw };
}
