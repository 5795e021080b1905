/** What to use in place of packages and globals that a plugin cannot have. */

const NATIVE = "needs native code";
const SOCKETS = "opens its own connections, and a plugin has only `fetch`";
const NODE = "needs Node";

/** No release of these can work. */
const NEVER: [names: string, why: string, instead: string][] = [
  ["got undici request", SOCKETS, "Use `fetch`, ky or axios."],
  ["pg mysql mysql2 mongodb mongoose redis ioredis", SOCKETS, 'Use the database\'s HTTP API, or `kv` from "toolcell".'],
  ["ws nodemailer ssh2 @grpc/grpc-js", SOCKETS, "Use the service's HTTP API."],
  ["sqlite3 better-sqlite3", NATIVE, 'Use `kv` or `fs` from "toolcell".'],
  ["sharp", NATIVE, "Use fast-png or jpeg-js, or write SVG as text."],
  ["bcrypt argon2", NATIVE, "Use @noble/hashes or bcryptjs."],
  ["puppeteer playwright", "needs a browser, and a plugin can start no process", "Use `fetch` and cheerio."],
  ["jsdom", NODE, "Use cheerio."],
  ["fs-extra", NODE, 'Use `fs` from "toolcell".'],
  ["dotenv", NODE, 'Use `env` from "toolcell", with `Need.env`.'],
  ["jsonwebtoken", NODE, "Use jose."],
  ["luxon", "needs `Intl`, which the engine lacks", "Use date-fns."],
];

/** These fail only in some releases, or from some entry points. */
const INSTEAD: Record<string, string> = {
  "node-fetch": "Use the global `fetch`.",
  "csv-parse": 'Import "csv-parse/browser/esm/sync", or use papaparse.',
  xml2js: "Use fast-xml-parser.",
  "rss-parser": "Use `fetch` and fast-xml-parser.",
};

/** What Node or a browser has and the engine lacks. */
export const MISSING_GLOBALS = ["Buffer", "Intl", "WebAssembly", "WebSocket", "XMLHttpRequest", "document", "process"];

/** Why the package that `specifier` imports from can never run, if that is known. */
export function whyNot(specifier: string): string | undefined {
  const name = /^(?:@[^/]+\/)?[^/]*/.exec(specifier)![0];
  const [, why, instead] = NEVER.find(([names]) => names.split(" ").includes(name)) ?? [];
  return why && `The package "${name}" cannot run in a plugin: it ${why}. ${instead}`;
}

export function replace(name: string): string {
  return `Replace the package "${name}" with one that runs in a browser. ${INSTEAD[name] ?? ""}`.trimEnd();
}

/** The innermost package in a path. */
export function packageOf(path: string): string | undefined {
  return /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1];
}
