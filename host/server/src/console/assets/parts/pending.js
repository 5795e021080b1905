// The open approval requests, for the views that show them in their conversations.

import { find } from "../api.js";

/** An approval can be large, so a long queue is read over several polls. */
const MAX_PER_POLL = 20;

/** Makes a function that gives the approvals of a poll, without their inputs. It fetches each once. */
export function pendingApprovals() {
  const known = new Map();
  return async ({ pending, awaited }) => {
    for (const id of known.keys()) if (!pending.includes(id)) known.delete(id);
    for (const id of pending.filter((id) => !known.has(id)).slice(0, MAX_PER_POLL)) {
      const approval = await find(`approvals/${id}`);
      if (approval) known.set(id, { ...approval, input: null, parameters: null });
    }
    return [...known.values()].map((approval) => ({ ...approval, is_awaited: awaited.includes(approval.id) }));
  };
}

export const isSameConversation = (one, other) => one.caller === other.caller && one.conversation === other.conversation;
