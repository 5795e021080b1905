// Installs the toolchain and the project's dependencies, unless they are current.

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { BuildError } from "./failure.mjs";

const MANIFESTS = ["package.json", "package-lock.json"];
// No package needs its install script: the toolchain ships binaries, and a plugin cannot use native code.
const NPM_FLAGS = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"];
const OFFLINE = /ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENETUNREACH|ENOTCACHED/;

/** @param {string} version */
export function requireNode(version) {
  const [major, minor] = version.split(".").map(Number);
  if (major > 22 || (major === 22 && minor >= 12) || (major === 20 && minor >= 19)) return;
  throw new BuildError(
    `This is Node ${version}; the build needs 20.19, or 22.12 or later. Get it from https://nodejs.org.`,
  );
}

/**
 * @param {string} project
 * @returns {{ name: string, version: string, description: string }}
 */
export function readPackage(project) {
  const { name, version = "0.0.0", description = "" } = parsePackage(project);
  for (const [key, value] of Object.entries({ name, version, description })) {
    if (typeof value !== "string") throw new BuildError(`package.json: give "${key}" as a string.`);
  }
  if (!existsSync(join(project, "plugin.ts"))) {
    throw new BuildError("This folder has no plugin.ts. Write the plugin's tools there, as exported functions.");
  }
  return { name, version, description };
}

/**
 * @param {string} sdk
 * @param {string} toolchain
 */
export function installToolchain(sdk, toolchain) {
  unlessCurrent(sdk, toolchain, join(toolchain, "installed"), () => {
    console.error("Installing the toolchain (once for this folder)");
    mkdirSync(toolchain, { recursive: true });
    for (const name of MANIFESTS) copyFileSync(join(sdk, name), join(toolchain, name));
    npm(toolchain, ["ci", "--omit=dev", "--include=optional", "--prefer-offline", "--engine-strict=false"]);
  });
}

/**
 * @param {string} project
 * @param {string} work
 */
export function installDependencies(project, work) {
  const { dependencies, devDependencies } = parsePackage(project);
  if (Object.keys({ ...dependencies, ...devDependencies }).length === 0) return;
  unlessCurrent(project, project, join(work, "dependencies"), () => {
    console.error("Installing dependencies");
    // `npm ci` would refuse a dependency that was added to package.json by hand. Development dependencies hold the
    // types.
    npm(project, ["install", "--include=dev", "--omit-lockfile-registry-resolved"]);
  });
}

/** @param {string} project */
function parsePackage(project) {
  const path = join(project, "package.json");
  if (!existsSync(path)) throw new BuildError("This folder has no package.json. Run the build in the plugin's folder.");
  try {
    return { ...JSON.parse(readFileSync(path, "utf8").replace(/^\uFEFF/, "")) };
  } catch (error) {
    throw new BuildError(`package.json is not valid JSON: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * @param {string} source Where the manifests are.
 * @param {string} target Where `node_modules` goes.
 * @param {string} stamp
 * @param {() => void} install
 */
function unlessCurrent(source, target, stamp, install) {
  const digest = () => {
    const hash = createHash("sha256").update(`${process.platform} ${process.arch}`);
    for (const path of MANIFESTS.map((name) => join(source, name)).filter(existsSync)) hash.update(readFileSync(path));
    return hash.digest("hex");
  };
  if (existsSync(join(target, "node_modules")) && existsSync(stamp) && readFileSync(stamp, "utf8") === digest()) return;
  rmSync(stamp, { force: true });
  install();
  writeFileSync(stamp, digest());
}

/**
 * @param {string} cwd
 * @param {string[]} args
 */
function npm(cwd, args) {
  // On Windows npm is a batch file, which only a shell can run.
  const shell = process.platform === "win32";
  const { error, status, stderr } = spawnSync("npm", [...args, ...NPM_FLAGS], { cwd, shell, encoding: "utf8" });
  if (error) {
    throw new BuildError(
      `Cannot run npm (${error.message}). It comes with Node, from https://nodejs.org; put it on the PATH.`,
    );
  }
  if (status === 0) return;
  const summary = OFFLINE.test(stderr)
    ? "npm cannot reach its registry. Check the network, the proxy and `npm config get registry`, then build again."
    : `\`npm ${args[0]}\` failed.`;
  throw new BuildError(`${summary}\n${stderr.trimEnd()}`);
}
