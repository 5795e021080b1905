// Runs jco, and keeps from one build to the next what its two slowest steps make of the engine's code. Neither
// depends on the plugin's. Usage: node cached.mjs TOOLCHAIN CACHE_FOLDER JCO_ARGUMENTS…

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { deserialize, serialize } from "node:v8";

import { codeOf, stateOf, withStateOf } from "./sections.mjs";

const [toolchain, cache] = process.argv.splice(2, 2);
/** @param {string} path */
const load = (path) => import(pathToFileURL(join(toolchain, "node_modules/@bytecodealliance", path)).href);

/** @type {(path: string, bytes: Uint8Array) => void} */
function keep(path, bytes) {
  writeFileSync(`${path}.part`, bytes);
  renameSync(`${path}.part`, path);
}

if (!existsSync(cache)) {
  rmSync(dirname(cache), { recursive: true, force: true });
  mkdirSync(cache, { recursive: true });
}

// The lock file pins this package, so its inner module stays where it is.
const { splicer } = await load("componentize-js/lib/spidermonkey-embedding-splicer.js");
const { spliceBindings, stubWasi } = splicer;

splicer.spliceBindings = (/** @type {unknown[]} */ ...args) => {
  const kept = join(cache, "spliced");
  if (existsSync(kept)) return deserialize(readFileSync(kept));
  const spliced = spliceBindings(...args);
  keep(kept, serialize(spliced));
  return spliced;
};

splicer.stubWasi = (/** @type {Uint8Array} */ snapshot, /** @type {unknown[]} */ ...args) => {
  const code = codeOf(snapshot).reduce((hash, section) => hash.update(section), createHash("sha256"));
  const kept = join(cache, code.digest("hex"));
  if (existsSync(kept)) return withStateOf(readFileSync(kept), snapshot);
  const stubbed = stubWasi(snapshot, ...args);
  // The result serves another snapshot only if this step leaves the state alone.
  if (Buffer.concat(stateOf(stubbed)).equals(Buffer.concat(stateOf(snapshot)))) keep(kept, stubbed);
  return stubbed;
};

await load("jco/dist/jco.js");
