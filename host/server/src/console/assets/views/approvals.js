// The approval queue.
//
// A click must land on the call that the person has read. So a card is only ever added at the end, keeps its
// place and size once it is settled, and goes only when the person clears it or comes back to the view.

import { find, post } from "../api.js";
import { el, empty, exact, facts, fill, literal, pill, plainText } from "../dom.js";
import { callerName, clock, plural } from "../format.js";
import { fix, part } from "../receipt.js";

const MAX_CARDS = 50;
/** A card that has just appeared or moved cannot be approved by a click that was meant for something else. */
const ARMING_MS = 600;

/** What raised one of the conversation's marks. A door raises a mark without any call. */
function cause([mark, { tool, call_id, reads }]) {
  const said = tool ? [literal(tool), " (", literal(call_id), reads?.length > 0 ? ") read" : ") gave its result"] : null;
  return el("li", { class: "hold" },
    el("p", {}, pill("info", mark), " ", said ?? (!reads?.length && "Its cause is no longer kept.")),
    (reads ?? []).map((read) => el("p", {}, literal(read))));
}

const heldRequest = ({ method, url, headers, body, is_body_cut }) =>
  part("Exact request",
    el("p", {}, literal(`${method} ${url}`)),
    el("ul", {}, headers.map(([name, value]) => el("li", {}, literal(`${name}: ${value}`)))),
    body && plainText(body),
    is_body_cut && el("p", { class: "error" }, "The body is longer. Only its start is shown."));

/** What a flow rule holds, and what raised each mark. An ordinary approval has only the marks. */
function flowParts({ reason, request, write, marks, fix: line, fix_table }) {
  const causes = Object.entries(marks ?? {}).filter(([, raised]) => raised);
  return [
    reason && el("p", { class: "notice warn" }, `Held because ${reason}.`),
    request && heldRequest(request),
    write && part("Exact write", el("p", {}, literal(write))),
    causes.length > 0 && part("What the conversation has read", el("ul", {}, causes.map(cause))),
    line && fix(line, fix_table, "To let it pass without asking"),
  ];
}

function card(approval, onSettled) {
  let timer;
  const status = el("span", { class: "status", role: "status" });
  const reason = el("input", { maxlength: 1000, placeholder: "Reason for refusing, which the model will read", "aria-label": "Reason" });
  const approve = el("button", { type: "button", class: "primary", onclick: () => decide("approve") }, "Approve");
  const controls = el("fieldset", {}, reason, el("button", { class: "danger" }, "Refuse"), approve);
  const onsubmit = (event) => {
    event.preventDefault();
    decide("refuse", JSON.stringify({ reason: reason.value }));
  };
  const element = el("article", { class: "card approval", tabindex: -1, "aria-label": `Approval ${approval.id}` },
    el("div", { class: "title" }, el("h2", {}, el("code", {}, approval.tool))),
    facts([
      ["Caller", callerName(approval.caller)],
      ["User", literal(approval.user)],
      ["Conversation", literal(approval.conversation)],
      ["Asked", clock(approval.asked_at)],
      ["Open until", clock(approval.expires_at)],
      ["Approval", el("code", {}, approval.id)],
      ["Plugin", el("code", {}, approval.digest)],
    ]),
    approval.parameters && part("The caller's parameters", exact(approval.parameters)),
    part("Exact input", exact(approval.input)),
    approval.flow && flowParts(approval.flow),
    el("form", { onsubmit }, status, controls));
  const self = { element, isSettled: false, arm, markGone };

  function settle(tone, text) {
    self.isSettled = controls.disabled = true;
    element.classList.add("settled");
    fill(status, pill(tone, text));
    onSettled();
  }

  /** While this card is sending a decision, the answer to that request says what happened, and not the poll. */
  function markGone() {
    if (!controls.disabled) settle("plain", "No longer waiting");
  }

  function arm() {
    approve.disabled = true;
    clearTimeout(timer);
    timer = setTimeout(() => (approve.disabled = false), ARMING_MS);
  }

  async function decide(action, body) {
    // A disabled button would drop the focus, and the keyboard would start again from the top.
    element.focus({ preventScroll: true });
    controls.disabled = true;
    try {
      await post(`approvals/${approval.id}/${action}`, body);
      settle(...(action === "approve" ? ["good", "Approved"] : ["bad", "Refused"]));
    } catch (error) {
      controls.disabled = false;
      if (error.status === 404) markGone();
      else fill(status, pill("bad", "Not confirmed: try again"));
    }
  }

  fill(status, pill("warn", "Waiting"));
  arm();
  return self;
}

export function approvalsView(refresh) {
  const cards = new Map();
  const [list, more] = [el("div", { class: "stack" }), el("p", { class: "muted" })];
  const nothing = el("div", { class: "card", hidden: true },
    empty("No call waits for approval", "A call waits here if a flow rule holds it, or its tool is destructive or is listed under ", el("code", {}, "approval"), "."));
  const clear = el("button", { disabled: true, onclick: clearSettled }, "Clear settled");

  function clearSettled() {
    for (const [id, { isSettled, element, arm }] of cards) {
      if (isSettled && cards.delete(id)) element.remove();
      else arm();
    }
    clear.disabled = true;
    refresh();
  }

  async function update({ pending }) {
    for (const [id, { markGone }] of cards) if (!pending.includes(id)) markGone();
    const unseen = pending.filter((id) => !cards.has(id));
    const room = MAX_CARDS - cards.size;
    for (const id of unseen.slice(0, room)) {
      const approval = await find(`approvals/${id}`);
      if (!approval) continue;
      cards.set(id, card(approval, () => (clear.disabled = false)));
      list.append(cards.get(id).element);
    }
    nothing.hidden = cards.size > 0;
    more.textContent = unseen.length > room ? `${plural(unseen.length - room, "more call")} will appear as these are settled and cleared.` : "";
  }

  const heading = el("div", { class: "heading" }, el("h1", {}, "Approvals"), clear);
  return { element: el("section", { class: "narrow" }, heading, list, nothing, more), update, enter: clearSettled };
}
