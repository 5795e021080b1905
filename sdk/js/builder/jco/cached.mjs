// Runs jco, and keeps the engine with its bindings from one build to the next. Making that takes half of jco's time,
// and does not depend on the plugin's code. Usage: node cached.mjs TOOLCHAIN CACHE_FILE JCO_ARGUMENTS…

import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { deserialize, serialize } from "node:v8";

const [toolchain, cache] = process.argv.splice(2, 2);
/** @param {string} path */
const load = (path) => import(pathToFileURL(join(toolchain, "node_modules/@bytecodealliance", path)).href);

// The lock file pins this package, so its inner module stays where it is.
const { splicer } = await load("componentize-js/lib/spidermonkey-embedding-splicer.js");
const { spliceBindings } = splicer;
splicer.spliceBindings = (/** @type {unknown[]} */ ...args) => {
  if (existsSync(cache)) return deserialize(readFileSync(cache));
  const spliced = spliceBindings(...args);
  rmSync(dirname(cache), { recursive: true, force: true });
  mkdirSync(dirname(cache));
  writeFileSync(`${cache}.part`, serialize(spliced));
  renameSync(`${cache}.part`, cache);
  return spliced;
};

await load("jco/dist/jco.js");
