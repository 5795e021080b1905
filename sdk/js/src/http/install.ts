/** Imported first by a plugin that mentions `fetch`, so that its dependencies find ours too. */

import { fetchThrough } from "./fetch.ts";
import { send } from "./transport.ts";

globalThis.fetch = fetchThrough(send);
