// The approval queue, or the one approval that the address names.
//
// A click must land on the call that the person has read. So a card is only ever added at the end, keeps its
// place and size once it is settled, and goes only when the person clears it or comes back to the view.

import { find } from "../api.js";
import { code, el, empty, fill, heading } from "../dom.js";
import { plural } from "../format.js";
import { approvalCard } from "../parts/approval-card.js";

const MAX_CARDS = 50;

export function approvalsView(refresh) {
  let only;
  const cards = new Map();
  const [list, more] = [el("div", { class: "stack" }), el("p", { class: "muted" })];
  const nothing = el("div", { class: "card", hidden: true });
  const clear = el("button", { disabled: true, onclick: clearSettled }, "Clear settled");
  const all = el("a", { href: "#approvals" }, "All approvals");

  // Unfolding something in a card moves its own buttons, and the cards below it.
  const resizes = new ResizeObserver((entries) => {
    const shown = [...cards.values()];
    const first = shown.findIndex(({ element }) => entries.some(({ target }) => target === element));
    if (first >= 0) for (const { arm } of shown.slice(first)) arm();
  });

  function remove(id) {
    resizes.unobserve(cards.get(id).element);
    cards.get(id).element.remove();
    cards.delete(id);
  }

  function clearSettled() {
    for (const [id, { isSettled, arm }] of cards) {
      if (isSettled) remove(id);
      else arm();
    }
    clear.disabled = true;
    refresh();
  }

  function enter({ argument }) {
    if (argument !== only) for (const id of cards.keys()) remove(id);
    only = argument;
    all.hidden = !only;
    nothing.hidden = true;
    fill(nothing, only
      ? empty("This call no longer waits", "It was decided, or its request has expired.")
      : empty("No call waits for approval", "A call waits here if a flow rule holds it, or its tool is destructive or is listed under ", code("approval"), "."));
    clearSettled();
  }

  async function update({ pending, awaited }) {
    const asked = only;
    for (const [id, card] of cards) {
      if (pending.includes(id)) await card.update(awaited.includes(id));
      else await card.markGone();
    }
    const unseen = pending.filter((id) => !cards.has(id) && (!asked || id === asked));
    const room = MAX_CARDS - cards.size;
    for (const id of unseen.slice(0, room)) {
      const approval = await find(`approvals/${id}`);
      if (asked !== only) return;
      if (!approval) continue;
      cards.set(id, approvalCard(approval, () => (clear.disabled = false), refresh));
      list.append(cards.get(id).element);
      resizes.observe(cards.get(id).element);
    }
    nothing.hidden = cards.size > 0;
    more.textContent = unseen.length > room ? `${plural(unseen.length - room, "more call")} will appear as these are settled and cleared.` : "";
  }

  const top = heading("Approvals", el("div", { class: "actions" }, all, clear));
  return { element: el("section", { class: "approvals" }, top, list, nothing, more), update, enter };
}
