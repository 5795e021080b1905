// One conversation: its calls in order, its marks, and what is held in it now.

import { change, correct, linkTo, linkWith, queryOf } from "../address.js";
import { find } from "../api.js";
import { el, empty, facts, fill, literal, onChange, part, reveal } from "../dom.js";
import { callerName, clock, marks, whole } from "../format.js";
import { causeOfMark } from "../parts/flow.js";
import { isSameConversation, pendingApprovals } from "../parts/pending.js";
import { recordPane } from "../parts/record.js";
import { timeline } from "../parts/timeline.js";

/** How many pages are searched for the call that a link names. */
const MAX_PAGES = 50;

const isCall = (call, id) => [String(call.id), call.call_id].includes(id);

function summary({ caller, users, began, count, isWhole, marks: raised, rises }) {
  const causes = rises.filter(({ cause }) => cause);
  return [
    facts([
      ["Caller", el("a", { href: linkTo("conversations", { caller }) }, callerName(caller))],
      [users.length > 1 ? "Users" : "User", users.length > 0 && users.map((user) => el("p", {}, literal(user)))],
      [isWhole ? "Began" : "Page begins", began && clock(began)],
      ["Calls", isWhole ? whole(count) : `${whole(count)} on this page`],
      ["Marks", marks(raised) || "None"],
    ]),
    causes.length > 0 && part("What raised the marks", el("ul", {}, causes.map(({ mark, cause }) => causeOfMark(mark, cause)))),
  ];
}

export function storyView() {
  let wanted, next, isNew;
  const [getPending, record, steps] = [pendingApprovals(), recordPane(), timeline()];
  const title = el("h1");
  const about = el("div", { class: "card stack about" });
  const first = el("button", { onclick: () => change({ after: null, call: null }) }, "First calls");
  const later = el("button", { onclick: () => change({ after: next, call: null }) }, "Later calls");
  const pages = el("div", { class: "toolbar" }, first, later);
  const body = el("div", { class: "split story" }, el("div", { class: "card list" }, steps.element, pages), el("div", { class: "stack side" }, record.element, about));
  const missing = el("div", { class: "card", hidden: true }, empty("This conversation is not in the audit", "Old records are removed."));
  const drawTitle = onChange((name) => fill(title, "Conversation ", literal(name)));
  const drawAbout = onChange((data) => fill(about, summary(data)));

  function enter({ argument: key, params: { after, call } }) {
    isNew = key !== wanted?.key || after !== wanted.after;
    if (isNew) {
      body.hidden = missing.hidden = true;
      drawTitle(null);
    }
    wanted = { key, after, call, isSought: isNew && Boolean(call) && !after };
    record.choose(call);
    record.element.hidden = !call;
  }

  const getPage = (key, after) => find(`conversations/${encodeURIComponent(key)}?${queryOf({ after })}`);

  /** A link from the audit names a call and no page. Gives the `after` of that call's page. */
  async function seek({ key, call }) {
    for (let count = 0, after; count < MAX_PAGES && after !== null; count++) {
      const page = await getPage(key, after);
      if (page?.calls.some((one) => isCall(one, call))) return after && String(after);
      after = page?.next ?? null;
    }
  }

  async function update(host) {
    const asked = wanted;
    if (asked.isSought) {
      Object.assign(asked, { after: await seek(asked), isSought: false });
      if (asked === wanted && element.checkVisibility()) correct(linkWith({ after: asked.after }));
    }
    const [page, approvals] = await Promise.all([getPage(asked.key, asked.after), getPending(host)]);
    if (asked !== wanted) return;
    [body.hidden, missing.hidden] = [!page, Boolean(page)];
    if (!page) return;
    const { caller, calls, rises } = page;
    const users = [...new Set(calls.map(({ user }) => user))];
    next = page.next;
    [first.disabled, later.disabled, pages.hidden] = [!asked.after, !next, !asked.after && !next];
    drawTitle(page.conversation);
    drawAbout({ caller, users: users.filter(Boolean), began: calls[0]?.time, count: calls.length, isWhole: pages.hidden, marks: page.marks, rises });
    steps.draw({
      calls: calls.map((call) => ({ ...call, isChosen: isCall(call, asked.call), isUserShown: users.length > 1 })),
      rises,
      approvals: approvals.filter((approval) => isSameConversation(approval, page)),
    });
    await record.update();
    const chosen = isNew && steps.element.querySelector("[aria-current]");
    if (chosen) reveal(chosen);
    isNew = false;
  }

  const element = el("section", {}, el("div", { class: "heading" }, title, el("a", { href: "#conversations" }, "All conversations")), body, missing);
  return { element, enter, update };
}
