/** Runs the script's top level in the engine, and saves the result as a component. */

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  readdirSync,
  renameSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";

import type { Script } from "../bundle.ts";
import { BuildError } from "../failure.mjs";
import type { Places } from "../places.ts";

const TOP_LEVEL =
  "The top level of each module runs once, during the build, where it cannot use `fetch`, timers, " +
  "`fs`, `kv`, `env`, `config` or `tools`. Move such calls into a tool.";

/** No two builds give the same bytes, so an unchanged script keeps its component, which the host has compiled. */
export function componentize(places: Places, script: Script): void {
  const { sdk, project, work, toolchain, out } = places;
  const stamp = join(work, "built");
  const wit = join(sdk, "../../wit");
  const contracts = readdirSync(wit, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".wit"));
  // The builder is one bundled file by now, but for the scripts that run jco.
  const builder = [import.meta.filename, ...["cached.mjs", "sections.mjs"].map((name) => join(sdk, "builder/jco", name))];
  const tools = [join(toolchain, "installed"), ...builder, ...contracts.map((name) => join(wit, name))];
  const engine = digestOf([...tools.map((path) => readFileSync(path)), world(script), String(script.usesHttp)]);
  const digest = (): string => digestOf([engine, script.code, readFileSync(out)]);
  if (existsSync(out) && existsSync(stamp) && readFileSync(stamp, "utf8") === digest()) {
    // The host compares its time with the code's, to warn of a stale build.
    utimesSync(out, new Date(), new Date());
    console.error(`${relative(project, out)} is up to date`);
    return;
  }
  console.error("Making the component");
  snapshot(places, script, join(work, "engine", engine));
  writeFileSync(stamp, digest());
}

function digestOf(parts: (string | Uint8Array)[]): string {
  return parts.reduce((hash, part) => hash.update(part).update("\0"), createHash("sha256")).digest("hex");
}

function snapshot({ sdk, project, work, toolchain, out }: Places, script: Script, engineCache: string): void {
  const jco = join(toolchain, "node_modules/@bytecodealliance/jco");
  const wit = join(work, "wit");
  rmSync(wit, { recursive: true, force: true });
  cpSync(join(sdk, "../../wit/deps"), join(wit, "deps"), { recursive: true });
  cpSync(join(jco, "lib/wit/builtin/0.2.12"), join(wit, "deps"), { recursive: true });
  cpSync(join(sdk, "../../wit/host"), join(wit, "deps/host"), { recursive: true });
  cpSync(join(sdk, "../../wit/discovery"), join(wit, "deps/discovery"), { recursive: true });
  copyFileSync(join(sdk, "../../wit/plugin.wit"), join(wit, "deps/plugin.wit"));
  writeFileSync(join(wit, "world.wit"), world(script));
  writeFileSync(join(work, "plugin.js"), script.code);

  // The engine keeps `random` and `clocks`, or every call would get the same numbers and the same time.
  const disabled = script.usesHttp ? ["fetch-event"] : ["fetch-event", "http"];
  const args = ["componentize", "plugin.js", "--wit", "wit", "--world-name", "built", "--out", "plugin.wasm"];
  const { status, signal, stdout, stderr } = spawnSync(
    process.execPath,
    [join(sdk, "builder/jco/cached.mjs"), toolchain, engineCache, ...args, "--disable", ...disabled],
    { cwd: work, encoding: "utf8", env: { ...process.env, NO_COLOR: "1" }, maxBuffer: 1 << 28 },
  );
  if (signal) throw new BuildError(`jco was stopped by ${signal}. The machine may be short of memory.`);
  if (status !== 0)
    throw new BuildError(explain(stdout + stderr, script.code, relative(project, join(work, "plugin.js"))));

  // A rename within one folder, so that a host that watches the file never reads half of it.
  mkdirSync(dirname(out), { recursive: true });
  try {
    copyFileSync(join(work, "plugin.wasm"), `${out}.part`);
    renameSync(`${out}.part`, out);
  } finally {
    rmSync(`${out}.part`, { force: true });
    rmSync(join(work, "plugin.wasm"));
  }
}

export function world({ imports, exports }: Script): string {
  const lines = [...imports.map((name) => `import ${name};`), "export toolcell:plugin/provider@1.0.0;"];
  if (exports.includes("finder")) lines.push("export toolcell:discovery/finder@1.0.0;");
  return `package toolcell:build;\n\nworld built {\n${lines.map((line) => `    ${line}\n`).join("")}}\n`;
}

/** Keeps what the engine said of the author's code, and drops jco's own stack. */
function explain(output: string, code: string, path: string): string {
  if (!output.includes("Failed to initialize component")) return `jco failed:\n${output.trim()}`;
  const noise =
    /^\s*(at |\d+: +0x|Caused by|Error: the `|\d+: error while|\(jco |Node\.js v|Stack:|Exception while evaluating|You cannot call|$)|Failed to initialize/;
  // What follows that heading only repeats the exception.
  const [report] = output.split("Additionally, some promises were rejected");
  const said = report.split("\n").filter((line) => !noise.test(line));
  const lines = code.split("\n");
  const quoted = said.map((line) =>
    line.replace(/\S*plugin\.js:(\d+):\d+/, (_, number: string) => {
      // The bundler starts each module with a comment that names it.
      const module = lines.slice(0, Number(number)).findLast((line) => /^\/\/ \S+\.\w+$/.test(line));
      return `${module?.slice(3) ?? path}: ${lines[Number(number) - 1]?.trim().slice(0, 160)}\n `;
    }),
  );
  const isTrap = /wasm trap|unknown import|during (Wizer )?init|initialization time|only be used/i.test(output);
  return ["The plugin failed as it loaded.", ...quoted.slice(0, 12), ...(isTrap ? [TOP_LEVEL] : [])].join("\n");
}
