// The pane that shows the chosen call's record.

import { linkTo, linkWith } from "../address.js";
import { find } from "../api.js";
import { code, el, empty, facts, fill, literal, markEscapes, notice, onChange, part, reveal } from "../dom.js";
import { callerName, clock, marks, outcome } from "../format.js";
import { inputPart } from "./readable.js";
import { receiptParts } from "./receipt.js";

const linkToCall = (call) => linkWith({ call });

function details(call) {
  if (!call) return empty("Not in the audit", "Old records are removed, and a call that still runs may have none yet.");
  const story = linkTo(`conversation/${call.id}`, { call: call.call_id });
  return [
    el("div", { class: "title" }, el("h2", {}, literal(call.tool)), outcome(call.outcome)),
    call.error && notice("bad", "Error", markEscapes(call.error)),
    call.receipt ? receiptParts(call.receipt, linkToCall) : el("p", { class: "muted" }, "It is still running, or the host stopped before it ended."),
    call.input && inputPart("Input", call.input),
    part("Record", facts([
      ["Caller", callerName(call.caller)],
      ["User", literal(call.user)],
      ["Conversation", call.conversation && el("a", { href: story }, literal(call.conversation))],
      ["Marks", marks(call.marks)],
      ["Began", clock(call.time)],
      ["Call", code(call.call_id)],
      ["Called by", call.parent_id && el("a", { href: linkToCall(call.parent_id) }, literal(call.parent_id))],
      ["Approval", code(call.approval)],
      ["Plugin", code(call.digest)],
      ["Input", code(call.input_digest)],
    ])),
  ];
}

/** The advice in a refusal or a hold follows the config, so such a record can change after its call has ended. */
const canChange = (call) => !call?.receipt || call.receipt.refusals.length > 0 || call.receipt.holds?.length > 0;

export function recordPane() {
  let chosen, isFinal, isNew;
  const element = el("aside", { class: "card receipt", "aria-label": "Receipt" });
  const nothing = () => empty("No call chosen", "Choose one to see what it used, did and was refused.");
  const draw = onChange(({ id, call }) => fill(element, id ? details(call) : nothing()));

  /** `id` is a record's number or a call's id, or undefined for none. */
  function choose(id) {
    isNew = id !== chosen;
    isFinal = false;
    chosen = id;
    if (!id) draw({});
  }

  async function update() {
    const id = chosen;
    if (!id || isFinal) return;
    const call = await find(`calls/${encodeURIComponent(id)}`);
    if (id !== chosen) return;
    isFinal = !canChange(call);
    // The address is among the data because the pane's links are made from it.
    draw({ id, call, address: location.hash });
    if (isNew) reveal(element);
    isNew = false;
  }

  return { element, choose, update };
}
