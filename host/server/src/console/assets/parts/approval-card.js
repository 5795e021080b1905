// One call that waits for a decision. The card's size does not change with its state.

import { linkTo } from "../address.js";
import { find, post } from "../api.js";
import { code, el, facts, fill, literal, onChange, part, pill } from "../dom.js";
import { callerName, clock } from "../format.js";
import { causeOfMark, heldAccess, whyHeld } from "./flow.js";
import { inputPart } from "./readable.js";
import { fix } from "./receipt.js";

/** A card that has just appeared or moved cannot be approved by a click that was meant for something else. */
const ARMING_MS = 600;
/** When to look whether a waiting call has taken its approval. The call itself looks five times a second. */
const LOOKS_MS = [250, 250, 500, 1000];

function asker({ caller, user, conversation, conversation_key }) {
  const href = conversation_key === null ? linkTo("conversations", { caller, conversation }) : linkTo(`conversation/${conversation_key}`);
  return facts([["Caller", callerName(caller)], ["User", literal(user)], ["Conversation", conversation && el("a", { href }, literal(conversation))]]);
}

function context({ id, expires_at, digest, flow }) {
  const causes = Object.entries(flow?.marks ?? {}).filter(([, cause]) => cause);
  return [
    causes.length > 0 && part("What the conversation has read", el("ul", {}, causes.map(([mark, cause]) => causeOfMark(mark, cause)))),
    facts([["Open until", clock(expires_at)], ["Approval", el("a", { href: linkTo(`approvals/${id}`) }, code(id))], ["Plugin", code(digest)]]),
  ];
}

/** The line is built from today's config, so it is fetched when it is unfolded, and again while it stays so. */
function advice(id, refresh) {
  const line = el("div");
  const element = el("details", { ontoggle: refresh }, el("summary", {}, "Let it pass without asking"), line);
  const draw = onChange((flow) => fill(line, (flow && fix(flow, "To do so")) || el("p", { class: "muted" }, "There is no config line to suggest.")));
  return { element, update: async () => element.open && draw((await find(`approvals/${id}`))?.flow ?? null) };
}

/** A box that scrolls, so that the buttons stay near. It says so while some of its content is below. */
function scrolling(...content) {
  const more = el("span", { class: "more", hidden: true }, "Scroll for the rest ↓");
  const onscroll = () => (more.hidden = box.scrollHeight - box.scrollTop - box.clientHeight < 16);
  const inner = el("div", { class: "columns" }, content);
  const box = el("div", { class: "body", tabindex: 0, role: "group", "aria-label": "The call", onscroll }, inner);
  const observer = new ResizeObserver(onscroll);
  for (const element of [box, inner]) observer.observe(element);
  return el("div", { class: "scrolling" }, box, more);
}

export function approvalCard(approval, onSettled, refresh) {
  let timer, isAwaited, hasFailed, isKept;
  const { id, flow } = approval;
  const status = el("span", { class: "status", role: "status" });
  const until = clock(approval.expires_at);
  // All the notes are laid out on top of each other, so that the room for them never changes.
  const notes = {
    awaited: el("p", {}, "The call goes on as soon as you approve."),
    abandoned: el("p", {}, `Approving runs nothing now. It lets the same call run once, if its client sends it again before ${until}.`),
    kept: el("p", {}, `The same call will run once, if its client sends it again before ${until}. `, el("button", { type: "button", class: "small", onclick: withdraw }, "Withdraw")),
  };
  const reason = el("input", { maxlength: 1000, placeholder: "Reason to refuse, for the model", "aria-label": "Reason" });
  const approve = el("button", { type: "button", class: "primary", onclick: () => decide("approve") }, "Approve");
  const controls = el("fieldset", {}, reason, el("button", { class: "danger" }, "Refuse"), approve);
  const onsubmit = (event) => {
    event.preventDefault();
    decide("refuse", JSON.stringify({ reason: reason.value }));
  };
  const passing = flow?.reason && advice(id, refresh);
  const element = el("article", { class: "card approval", tabindex: -1, "aria-label": `Approval ${id}` },
    el("div", { class: "title" }, el("h2", {}, code(approval.tool)), el("span", { class: "muted" }, `Asked at ${clock(approval.asked_at)}`)),
    scrolling(
      el("div", { class: "asker" }, asker(approval), el("p", { class: "notice warn" }, whyHeld(approval))),
      el("div", { class: "stack subject" },
        flow && heldAccess(flow),
        inputPart("Input", approval.input),
        approval.parameters && inputPart("The caller's parameters", approval.parameters)),
      el("div", { class: "stack context" }, context(approval), passing?.element)),
    el("form", { onsubmit }, status, el("div", { class: "notes" }, Object.values(notes)), controls));
  const self = { element, isSettled: false, arm, markGone, update };

  const show = onChange(([tone, text, note]) => {
    fill(status, pill(tone, text));
    for (const [name, paragraph] of Object.entries(notes)) paragraph.classList.toggle("shown", name === note);
  });

  function settle(...state) {
    self.isSettled = controls.disabled = true;
    element.classList.add("settled");
    show(state);
    onSettled();
  }

  /** While this card is sending a decision, the answer to that request says what happened, and not the poll. */
  async function markGone() {
    if (controls.disabled && !(isKept && !(await find(`approvals/${id}`)) && isKept)) return;
    isKept = false;
    settle("plain", "No longer waiting");
  }

  /** The last poll is no proof that a client still waits, so the host is asked whether the approval was used. */
  async function followApproval() {
    settle("plain", "Sent");
    for (const wait of isAwaited ? LOOKS_MS : [0]) {
      await new Promise((resolve) => setTimeout(resolve, wait));
      if ((await find(`approvals/${id}`).catch(() => true)) === null) return show(["good", "Approved"]);
    }
    isKept = true;
    show(["info", "Approved, not run", "kept"]);
  }

  async function withdraw() {
    const failure = await post(`approvals/${id}/withdraw`).then(() => null, (error) => error);
    isKept = failure !== null;
    show(failure ? ["bad", "Not withdrawn", "kept"] : ["plain", "Withdrawn"]);
  }

  function showAwaited(isSo) {
    isAwaited = isSo;
    const [tone, text, note] = isAwaited ? ["warn", "Waiting", "awaited"] : ["info", "Nobody waits", "abandoned"];
    show(hasFailed ? ["bad", "Not confirmed: try again", note] : [tone, text, note]);
  }

  async function update(isStillAwaited) {
    if (controls.disabled) return;
    showAwaited(isStillAwaited);
    await passing?.update();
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
      await post(`approvals/${id}/${action}`, body);
      if (action === "refuse") settle("bad", "Refused");
      else await followApproval();
    } catch (error) {
      controls.disabled = false;
      hasFailed = true;
      if (error.status === 404) markGone();
      else showAwaited(isAwaited);
    }
  }

  showAwaited(approval.is_awaited);
  arm();
  return self;
}
