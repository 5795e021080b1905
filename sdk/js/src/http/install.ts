/** Imported first by a plugin that mentions `fetch`, so that its dependencies find ours too. */

import { fetchThrough } from "./fetch.ts";
import { send } from "./transport.ts";

globalThis.fetch = fetchThrough(send);

// The engine's own version would end the whole call instead of throwing.
AbortSignal.prototype.throwIfAborted = function (this: AbortSignal): void {
  if (this.aborted) throw this.reason;
};
