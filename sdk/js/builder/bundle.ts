/** Makes one script of the plugin, the SDK and the dependencies, and finds what it asks of the host. */

import { isBuiltin } from "node:module";
import { join } from "node:path";
import * as esbuild from "esbuild";

import { BuildError } from "./failure.mjs";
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
}

type Folders = Pick<Places, "sdk" | "project">;

const HOST_INTERFACE = /^(wasi:|toolcell:host\/)/;

/** Each import slows every call, so a plugin gets only what is left after unused code is dropped. */
export async function bundle(places: Folders, entryPoint: (preludes: string[]) => string): Promise<Script> {
  // With its own names shortened, what the script still mentions is a global or a property.
  const names = namesIn((await run(places, entryPoint([]), { minify: true })).code);
  const usesFetch = names.has("fetch");
  const usesTimers = ["setTimeout", "setInterval", "queueMicrotask"].some((name) => names.has(name));
  const preludes = [...(usesFetch ? ["http/install.ts"] : []), ...(usesTimers ? ["timers.ts"] : [])];
  const { code, imports, exports } = await run(places, entryPoint(preludes), {});
  const usesHttp = usesFetch || ["Headers", "Request", "Response"].some((name) => names.has(name));
  return { code: expandUnicodeProperties(code), imports, exports, usesHttp };
}

async function run(
  places: Folders,
  contents: string,
  options: esbuild.BuildOptions,
): Promise<Omit<Script, "usesHttp">> {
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
      define: { global: "globalThis", "process.env.NODE_ENV": '"production"' },
      legalComments: "eof",
      logLevel: "silent",
      plugins: [resolver(places.sdk)],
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

function explain({ text, location }: esbuild.Message): string {
  const place = location ? `${location.file}:${location.line}:${location.column + 1}: ` : "";
  const missing = /^Could not resolve "(.*)"$/.exec(text)?.[1];
  if (missing === undefined || missing.startsWith(".")) return place + text;
  if (!isBuiltin(missing)) return `${place}"${missing}" is not installed. Add it with \`npm install\`.`;
  const dependency = /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(location?.file ?? "")?.[1];
  const advice = dependency
    ? `Replace the package "${dependency}" with one that runs in a browser.`
    : 'Use `fs`, `env` and `kv` from "toolcell", and `fetch` and `crypto`.';
  return `${place}"${missing}" is part of Node, and a plugin does not run on Node. ${advice}`;
}
