/** Makes one script of the plugin, the SDK and the dependencies, and finds what it asks of the host. */

import { readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join } from "node:path";
import * as esbuild from "esbuild";

import { BuildError } from "./failure.mjs";
import { MISSING_GLOBALS, packageOf, replace } from "./libraries/advice.ts";
import type { ZodUse } from "./libraries/zod.ts";
import type { Places } from "./places.ts";
import { expandUnicodeProperties, namesIn } from "./syntax.ts";

export interface Script {
  code: string;
  /** The WIT interfaces that the script imports. */
  imports: string[];
  /** The names that the script exports. */
  exports: string[];
  /** Whether the script needs `wasi:http`, on which the engine builds `Headers`, `Request` and `Response`. */
  usesHttp: boolean;
  warnings: string[];
}

type Folders = Pick<Places, "sdk" | "project">;

const HOST_INTERFACE = /^(wasi:|toolcell:host\/)/;
const MISSING = "__toolcellMissing";

/** Each import slows every call, so a plugin gets only what is left after unused code is dropped. */
export async function bundle(
  places: Folders,
  entryPoint: (preludes: string[]) => string,
  zodUses: ZodUse[],
): Promise<Script> {
  const build = (preludes: string[], options: esbuild.BuildOptions): ReturnType<typeof run> =>
    run(places, entryPoint(preludes), zodUses, options);
  // With its own names shortened, what the script still mentions is a global or a property.
  const define = Object.fromEntries(MISSING_GLOBALS.map((name) => [name, `${MISSING}${name}`]));
  const shortened = (await build([], { minifyIdentifiers: true, minifySyntax: true, define })).code;
  const names = namesIn(shortened);
  const usesFetch = names.has("fetch");
  const usesTimers = ["setTimeout", "setInterval", "queueMicrotask"].some((name) => names.has(name));
  const preludes = [...(usesFetch ? ["http/install.ts"] : []), ...(usesTimers ? ["timers.ts"] : [])];
  const { code, imports, exports } = await build(preludes, {});
  const usesHttp = usesFetch || ["Headers", "Request", "Response"].some((name) => names.has(name));
  return { code: expandUnicodeProperties(code), imports, exports, usesHttp, warnings: missingGlobals(shortened) };
}

/** A package that tests for a global has a fallback. One that does not may still never reach it, so this only warns. */
function missingGlobals(code: string): string[] {
  const owners = new Map<string, string>();
  // The bundler starts each module with a comment that names it.
  for (const [, path, body] of code.matchAll(/^\/\/ (\S+\.\w+)$([^]*?)(?=^\/\/ \S+\.\w+$|(?![^]))/gm)) {
    const owner = packageOf(path) ? `The package "${packageOf(path)}"` : path;
    owners.set(owner, (owners.get(owner) ?? "") + body);
  }
  return [...owners].flatMap(([owner, text]) => {
    const used = MISSING_GLOBALS.filter(
      (name) => text.includes(MISSING + name) && !text.includes(`typeof ${MISSING}${name}`),
    );
    const listed = used.map((name) => `\`${name}\``).join(" and ");
    return listed ? `${owner} uses ${listed}, which a plugin lacks. A call that reaches that code fails.` : [];
  });
}

async function run(
  places: Folders,
  contents: string,
  zodUses: ZodUse[],
  options: esbuild.BuildOptions,
): Promise<Omit<Script, "usesHttp" | "warnings">> {
  try {
    const { outputFiles, metafile } = await esbuild.build({
      ...options,
      stdin: { contents, resolveDir: places.project, sourcefile: "entry.js" },
      absWorkingDir: places.project,
      bundle: true,
      write: false,
      metafile: true,
      format: "esm",
      target: "es2022",
      // Packages offer their Node-free code to browsers, and their DOM-free code to workers.
      platform: "browser",
      conditions: ["worker", "module"],
      define: { ...options.define, global: "globalThis", "process.env.NODE_ENV": '"production"' },
      legalComments: "eof",
      logLevel: "silent",
      plugins: [resolver(places.sdk), zodExporter(zodUses)],
    });
    const [{ imports, exports }] = Object.values(metafile.outputs);
    const interfaces = imports.map(({ path }) => path).filter((path) => HOST_INTERFACE.test(path));
    return { code: outputFiles[0].text, imports: [...new Set(interfaces)], exports };
  } catch (error) {
    const { errors } = error as Partial<esbuild.BuildFailure>;
    throw errors ? new BuildError(errors.map(explain).join("\nerror: ")) : error;
  }
}

function resolver(sdk: string): esbuild.Plugin {
  const source = join(sdk, "src");
  return {
    name: "toolcell",
    setup(build) {
      build.onResolve({ filter: /^toolcell$/ }, () => ({ path: join(source, "index.ts"), sideEffects: false }));
      build.onResolve({ filter: HOST_INTERFACE }, ({ path }) => ({ path, external: true, sideEffects: false }));
      build.onResolve({ filter: /^\.\.?\// }, ({ path, resolveDir }) =>
        resolveDir.startsWith(source) ? { path: join(resolveDir, path), sideEffects: false } : undefined,
      );
    },
  };
}

/** Has each file export the zod schemas that its types name, which may be private to it. */
function zodExporter(uses: ZodUse[]): esbuild.Plugin {
  return {
    name: "zod",
    setup(build) {
      build.onLoad({ filter: /\.[cm]?tsx?$/ }, ({ path }) => {
        const added = uses.filter(({ file }) => file === path).map(({ code }) => code);
        if (added.length === 0) return undefined;
        return {
          contents: [readFileSync(path, "utf8"), ...added].join("\n"),
          loader: path.endsWith("x") ? "tsx" : "ts",
        };
      });
    },
  };
}

function explain({ text, location }: esbuild.Message): string {
  const place = location ? `${location.file}:${location.line}:${location.column + 1}: ` : "";
  const dependency = packageOf(location?.file ?? "");
  if (dependency && /\.node"/.test(text)) return `${place}A plugin cannot run native code. ${replace(dependency)}`;
  const missing = /^Could not resolve "(.*)"$/.exec(text)?.[1];
  if (missing === undefined || missing.startsWith(".")) return place + text;
  if (!isBuiltin(missing)) return `${place}"${missing}" is not installed. Add it with \`npm install\`.`;
  const advice = dependency
    ? replace(dependency)
    : 'Use `fs`, `env` and `kv` from "toolcell", and `fetch` and `crypto`.';
  return `${place}"${missing}" is part of Node, and a plugin does not run on Node. ${advice}`;
}
