// What the scripted vendor is told to do, and what must come of it.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

/** Two hidden rounds, the second mixed with a call to the client's `ask`, and then all the results. */
export function toolsThenQuestion() {
  const secret = randomUUID();
  const plan = JSON.stringify([
    { think: true, text: "Let me see. ", calls: [["echo", { text: secret }], ["datetime", {}]] },
    { think: true, calls: [["echo", { text: "waited" }], ["ask", { text: "Well?" }]] },
    { think: true, recite: true },
  ]);
  const check = (text) => [secret, "+00:00", "waited", "theirs"].forEach((part) => assert.ok(text.includes(part), text));
  return { plan, check };
}

export const recite = JSON.stringify([{ think: true, recite: true }]);

export const schema = {
  type: "object",
  properties: { text: { type: "string" } },
  required: ["text"],
  additionalProperties: false,
};

/** A counted call, and then a round that fails. */
export function failing(how) {
  const fail = how === "streamed" ? ["late event"] : [529, 529, 529, 529];
  return JSON.stringify([{ calls: [["net_count", { key: "typescript" }]] }, { text: randomUUID(), fail }]);
}

export const user = (content) => ({ role: "user", content });
