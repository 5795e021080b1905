// What a flow rule holds, and what raised a conversation's marks.

import { el, literal, part, pill, plainText } from "../dom.js";

/** What raised a mark. A door raises one without any call, and then `reads` says why. */
export function causeOfMark(mark, { tool, reads }) {
  const said = tool ? [literal(tool), reads?.length > 0 ? " read" : " gave its result"] : !reads?.length && "Its cause is no longer kept.";
  return el("li", { class: "cause" }, el("p", {}, pill("info", mark), " ", said), (reads ?? []).map((read) => el("p", {}, literal(read))));
}

const heldRequest = ({ method, url, headers, body, is_body_cut }) =>
  part("Exact request",
    el("div", { class: "request" },
      el("p", {}, el("strong", {}, literal(`${method} ${url}`))),
      el("ul", {}, headers.map(([name, value]) => el("li", { class: "muted" }, literal(`${name}: ${value}`))))),
    body && plainText(body),
    is_body_cut && el("p", { class: "error" }, "The body is longer. Only its start is shown."));

export const heldAccess = ({ request, write }) => [request && heldRequest(request), write && part("Exact write", el("p", {}, literal(write)))];

export const whyHeld = ({ flow }) => (flow?.reason ? `Held because ${flow.reason}.` : "Held because each call of this tool needs approval.");
