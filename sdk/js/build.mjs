// Builds the plugin in the current folder. Usage: node build.mjs OUT.wasm
// This file and install.mjs run before anything is installed, so they are plain JavaScript.

import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { BuildError } from "./builder/failure.mjs";
import { installDependencies, installToolchain, readPackage, requireNode } from "./builder/install.mjs";

async function main() {
  if (process.argv.length !== 3) throw new BuildError("Usage: node build.mjs OUT.wasm");
  requireNode(process.versions.node);
  const sdk = dirname(fileURLToPath(import.meta.url));
  const project = process.cwd();
  const work = join(project, ".toolcell-build");
  const toolchain = join(work, "toolchain");

  const about = readPackage(project);
  installToolchain(sdk, toolchain);
  installDependencies(project, work);

  // Node 20 runs no TypeScript, and only from inside the toolchain can the builder import its packages.
  const builder = join(toolchain, "builder.mjs");
  await createRequire(builder)("esbuild").build({
    entryPoints: [join(sdk, "builder/main.ts")],
    outfile: builder,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    tsconfigRaw: {},
  });
  const { build } = await import(pathToFileURL(builder).href);
  await build({ sdk, project, work, toolchain, out: resolve(process.argv[2]) }, about);
}

main().catch((error) => {
  // The error is recognised by its name, since the builder has its own copy of the class.
  const isExplained = error.name === "BuildError" || "syscall" in error;
  console.error(`error: ${isExplained ? error.message : error.stack}`);
  process.exitCode = 1;
});
